/* The life of each descendant of a process, and whether its own memory kept growing. */
#pragma once

#include "analyze/measure/host/samples.h"

enum worker_verdict {
    WORKER_UNJUDGED, /* it has too few readings, or is a training process in its own right */
    WORKER_STEADY,
    WORKER_GROWING, /* it keeps taking new memory */
    WORKER_COPYING, /* its private memory rises under a level RSS: it copies pages that it shared with its parent */
};

/* Sizes are bytes, or -1 if never read. */
struct worker_life {
    int pid;
    char name[32];
    uint64_t first_time, last_time;
    double cpu_percent; /* the mean */
    int64_t rss, pss;   /* the last */
    int64_t first_private, last_private, peak_private;
    enum worker_verdict verdict;
    double growth; /* bytes a second; 0 if steady, or if the copying has levelled off */
};

struct worker_lives {
    struct worker_life *items;
    size_t count, capacity;
};

/* Those that grow come first, and then the largest. Release the result with array_clear(). */
struct worker_lives workers_of(const struct process *process);

static inline bool worker_grows(const struct worker_life *life) { return life->verdict >= WORKER_GROWING; }
