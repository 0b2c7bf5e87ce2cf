/* Whether an input is enough to prove that a run kept to a budget. */
#pragma once

#include "analyze/report/phrases.h"

/* Why it is not. Zeroed is no reason. */
struct gap {
    struct phrase reason; /* whole sentences */
    bool is_failure;      /* the run itself failed; otherwise the input only cannot tell */
};

static inline bool gap_exists(const struct gap *gap) { return *gap->reason.text; }

/* A file that is damaged or unfinished, a rank that has no trace, or a launcher or script that failed. Ask after the
 * surveys, which find damage. Only the request's rank need be there, if it names one. */
struct gap proof_of_run(const struct request *request);
/* A process that did not run to its end, or of which the input does not hold everything. */
struct gap proof_of_process(const struct process *process);
/* The same, and a dump that began too late to know its peak. */
struct gap proof_of_peak(const struct scope *scope);
