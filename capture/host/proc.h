/* What /proc says of a process. Every function fails, quietly, for one that has gone. Sizes are bytes. */
#pragma once

#include "formats/base/array.h"
#include "formats/base/buffer.h"

#include <sys/types.h>

/* Replaces `buffer` with a whole file, and returns it as a C string; or NULL. */
char *proc_read(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The number after `name` where that starts a line, as in "MemTotal: 4 kB" (which gives 4096) or "oom_kill 2".
 * -1 if there is none, or `text` is NULL. */
int64_t proc_field(const char *text, const char *name);

struct proc_status {
    char name[32];
    pid_t parent;
    bool is_dead;       /* and not yet waited for */
    int wait_status;    /* of a dead one, or -1 */
    int64_t touched;    /* a page for each minor fault: no less than it has allocated, or copied from its parent */
    double cpu_seconds; /* user and system, of all its threads */
    double started;     /* in seconds since boot; with the id, it tells one process from any other */
};

bool proc_status(pid_t pid, struct proc_status *status);

struct proc_sizes {
    int64_t rss, vms, shared;
};

bool proc_sizes(pid_t pid, struct proc_sizes *sizes); /* The highest RSS that it has ever had, or -1. */
int64_t proc_peak_rss(pid_t pid);

struct proc_own_sizes {
    int64_t pss, private_bytes, private_dirty;
};

/* The kernel walks all of the process's pages for these, which takes milliseconds a gigabyte. */
bool proc_own_sizes(pid_t pid, struct proc_own_sizes *sizes);

bool proc_descends_from(pid_t pid, pid_t ancestor);
/* Calls `visit` for every process. `inode` changes when an id is used again. */
void proc_each(void (*visit)(pid_t pid, uint64_t inode, void *context), void *context);
