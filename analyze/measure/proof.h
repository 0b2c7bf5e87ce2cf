/* Whether an input is enough to prove that a run kept to a budget. */
#pragma once

#include "analyze/measure/blind_spot.h"

enum gap_kind {
    GAP_NONE,
    /* The input cannot tell. */
    GAP_DAMAGED,
    GAP_CUT_SHORT,
    GAP_NO_PROCESS,
    GAP_MISSING_RANKS,
    GAP_NO_ENDING,
    GAP_UNKNOWN_OUTCOME, /* of a failed allocation */
    GAP_LOST_EVENTS,
    GAP_WARNING,
    GAP_NO_TENSOR,
    GAP_BLIND_SPOT,
    /* The run itself failed. */
    GAP_FAILED,
    GAP_HELPER_FAILED,
};

/* Why it is not. Zeroed is no reason. */
struct gap {
    enum gap_kind kind;
    const struct process *process; /* the one that it is about, if any */
    const struct scope *scope;     /* for GAP_BLIND_SPOT */
    const char *text;              /* the file's path; or for GAP_WARNING, what the trace says */
};

static inline bool gap_is_failure(struct gap gap) { return gap.kind >= GAP_FAILED; }

/* A file that is damaged or unfinished; and if the whole job must be there, a rank that has no trace, or a launcher or
 * script that failed. Ask after the surveys, which find damage. */
struct gap proof_of_run(const struct run *run, bool whole_job);
/* A process that did not run to its end, or of which the input does not hold everything. */
struct gap proof_of_process(const struct process *process);
/* The same, and a dump that began too late to know its peak. */
struct gap proof_of_peak(const struct scope *scope);
