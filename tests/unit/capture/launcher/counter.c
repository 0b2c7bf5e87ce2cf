/* A training process with no PyTorch, for tests of memcap: counter PROGRESS THREADS EVENTS NAP [close|exec|fork].
 *
 * Each thread puts EVENTS numbered events, and naps NAP microseconds after every hundred. After each, it stores how
 * many it has put in its 64-bit word of the file PROGRESS. The process then waits for the end of standard input.
 * Halfway, the first thread does what the last argument says. */
#include "capture/ring/producer.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_THREADS = 64, BATCH = 100 };

static _Atomic uint64_t *progress;
static uint64_t event_count, nap;
static char **words;

static void put(uint32_t thread, uint64_t number) {
    struct event event = {.kind = number % 2 ? EVENT_FREE : EVENT_ALLOCATE, .thread = thread, .size = number};
    event.address = (uint64_t)(thread + 1) << 20;
    ring_put_event(&event);
}

static void interrupt(const char *action) {
    if (!strcmp(action, "close")) {
        for (int descriptor = STDERR_FILENO + 1; descriptor < 64; descriptor++) close(descriptor);
        for (int i = 0; i < 8; i++) dup(STDOUT_FILENO);
    } else if (!strcmp(action, "exec")) {
        words[5] = NULL;
        execv(words[0], words);
    } else if (!fork()) {
        put(0, 0);
        _exit(ring_is_live());
    } else {
        int status;
        if (wait(&status) < 0 || status) abort();
    }
}

static void *count(void *argument) {
    uint32_t thread = (uint32_t)(uintptr_t)argument;
    for (uint64_t number = 0; number < event_count; number++) {
        if (!thread && words[5] && number == event_count / 2) interrupt(words[5]);
        put(thread, number);
        atomic_store_explicit(&progress[thread], number + 1, memory_order_release);
        if (nap && number % BATCH == BATCH - 1) usleep((useconds_t)nap);
    }
    return NULL;
}

int main(int word_count, char **given) {
    if (word_count < 5) return 2;
    words = given;
    size_t thread_count = MINIMUM(strtoul(words[2], NULL, 10), MOST_THREADS), size = MOST_THREADS * sizeof *progress;
    event_count = strtoull(words[3], NULL, 10);
    nap = strtoull(words[4], NULL, 10);
    int file = open(words[1], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, (off_t)size)) return 2;
    progress = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    const char *address = getenv("MEMCAP_SESSION"), *reason = "MEMCAP_SESSION is not set";
    if (!address || !ring_connect(address, &reason)) fprintf(stderr, "counter: %s\n", reason);
    printf("%d\n", getpid());
    fflush(stdout);

    pthread_t threads[MOST_THREADS];
    for (size_t i = 1; i < thread_count; i++) pthread_create(&threads[i], NULL, count, (void *)i);
    count(NULL);
    for (size_t i = 1; i < thread_count; i++) pthread_join(threads[i], NULL);
    while (getchar() != EOF) continue;
    return 0;
}
