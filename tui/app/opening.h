/* Opens the run in the background and chooses what to show; under --follow, again whenever its files have grown.
 * Each time makes a run of its own, so that the one on screen is never disturbed. */
#pragma once

#include "tui/model/subject.h"

struct opening {
    struct run *run;
    const struct process *process; /* NULL where `error` says why */
    unsigned device;
    struct curve *overview; /* where it was loaded too */
    struct error error;
    const char *prediction; /* one of the paths, if it is a prediction among recordings; it is not in the run */
};

/* Makes a struct opening, from the order's request; with a `time`, it loads the whole run too. Whoever keeps the
 * run or the curve sets it to NULL here. The run's progress is the task's. */
extern const struct task_kind opening_kind;

/* Changes whenever one of the files does. */
uint64_t opening_signature(const struct request *request);
