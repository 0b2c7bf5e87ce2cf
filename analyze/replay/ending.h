/* How a process ended, and whether a failed allocation was the cause. Nothing here needs a survey. */
#pragma once

#include "analyze/replay/survey.h"

enum ending_kind {
    ENDING_UNKNOWN, /* a dump, a trace that was cut short, or a process that is still running */
    ENDING_STOPPED, /* it ended its own recording, and lived on */
    ENDING_EXIT,
    ENDING_SIGNAL,
};

/* What came of a failed allocation, from the lightest to the gravest. */
enum outcome {
    OUTCOME_NONE,    /* the program saw none: see retries.h */
    OUTCOME_CAUGHT,  /* the run went on */
    OUTCOME_UNKNOWN, /* nothing shows that it went on, nor that this ended it */
    OUTCOME_FATAL,
};

struct ending {
    enum ending_kind kind;
    int number;            /* the exit status, or the signal */
    const char *name;      /* "exit N", "signal N" or "unknown", for tables */
    const char *exception; /* the class of the one that nothing caught, or NULL */
    uint64_t time;         /* Unix microseconds; of the last event, if nobody saw the end */
    bool failed;           /* by a signal, a status other than 0, or an exception */
    bool killed;           /* by SIGKILL: measure/host/kill.h tells whether the host's memory was short */

    enum outcome outcome;   /* of `failure` */
    struct failure failure; /* the last that the program saw; zeroed if there is none, or damage hides it */
};

/* Made on first use, from any thread, and kept by the process. It replays only around failed allocations. */
const struct ending *ending_of(const struct process *process);
/* The same for several processes, on all cores. */
void ending_prepare(struct process *const *processes, size_t count);

/* Whether an allocation failed, and the run is not known to have gone on. */
static inline bool ending_ran_out(const struct ending *ending) { return ending->outcome >= OUTCOME_UNKNOWN; }
static inline bool ending_is_signal(const struct ending *ending, int signal) {
    return ending->kind == ENDING_SIGNAL && ending->number == signal;
}
static inline bool ending_raised(const struct ending *ending, const char *class_name) {
    return ending->exception && !strcmp(ending->exception, class_name);
}
/* `failure` may be any survey's. */
static inline enum outcome ending_outcome_of(const struct ending *ending, const struct failure *failure) {
    return failure->instant.position == ending->failure.instant.position ? ending->outcome : OUTCOME_CAUGHT;
}
