#include "formats/base/parallel.h"

#include "formats/base/memory.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { MOST_THREADS = 64 };

struct job {
    atomic_size_t next;
    size_t count, cores;
    void (*work)(size_t index, void *context);
    void *context;
};

static _Thread_local bool sharing; /* this thread is one of a set that already fills the cores */

size_t parallel_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : (size_t)CPU_COUNT(&allowed);
}

static void *drain(void *argument) {
    struct job *job = argument;
    bool was_sharing = sharing;
    sharing |= job->count >= job->cores;
    for (size_t index; (index = job->next++) < job->count;) job->work(index, job->context);
    sharing = was_sharing;
    return NULL;
}

void parallel_for(size_t count, void (*work)(size_t index, void *context), void *context) {
    struct job job = {.count = count, .cores = sharing ? 1 : parallel_cores(), .work = work, .context = context};
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < MINIMUM(MINIMUM(job.cores, count), MOST_THREADS) &&
           !pthread_create(&threads[started], NULL, drain, &job))
        started++;
    drain(&job);
    while (started) pthread_join(threads[--started], NULL);
}
