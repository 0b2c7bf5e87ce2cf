/* Growth of the host's memory that tensors do not explain. */
#pragma once

#include "analyze/replay/survey.h"

struct host_growth {
    double rate;             /* of the process's resident memory less its CPU tensors, in bytes a second; 0 if steady */
    double per_iteration;    /* the same, for each turn of what repeats */
    const struct loop *loop; /* that, or NULL for iterations */
    size_t growing_workers;
};

struct host_growth host_growth_of(const struct process *process);
