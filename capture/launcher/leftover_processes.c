#include "capture/launcher/leftover_processes.h"

#include "capture/host/proc.h"

#include <unistd.h>

enum { MOST_LOOKS = 20, NAP_MICROSECONDS = 20000 };

struct search {
    const char *entry;
    double since;
    bool found, is_unsure;
    struct buffer environment;
};

static void inspect(pid_t pid, uint64_t inode, void *context) {
    (void)inode;
    struct search *search = context;
    struct proc_status status;
    struct proc_sizes sizes;
    if (search->found || !proc_status(pid, &status) || status.started < search->since) return;
    const char *text = proc_read(&search->environment, "/proc/%d/environ", pid);
    if (!text) return;
    size_t size = search->environment.size;
    for (size_t at = 0; at < size; at += strlen(text + at) + 1) search->found |= !strcmp(text + at, search->entry);
    /* It reads as empty in the middle of exec, which is just where `python train.py &` is when its shell exits. */
    search->is_unsure |= !size && proc_sizes(pid, &sizes);
}

bool leftover_processes_exist(const char *entry, double since) {
    struct search search = {entry, since, .is_unsure = true};
    for (int look = 0; look < MOST_LOOKS && search.is_unsure && !search.found; look++) {
        if (look) usleep(NAP_MICROSECONDS);
        search.is_unsure = false;
        proc_each(inspect, &search);
    }
    buffer_clear(&search.environment);
    return search.found;
}
