/* What a run that an allocation stopped had yet to make. */
#pragma once

#include "analyze/replay/survey.h"

struct rest_of_run {
    uint64_t needed;           /* a lower bound on the peak that it would have reached; at least the request's */
    uint64_t activations;      /* that the layers would have added, if each keeps what those like it did */
    uint32_t layers;           /* how many had not finished */
    uint64_t gradients, state; /* not made yet */
    uint64_t parameters;       /* on the device */
    bool knows_optimizer;      /* if not, `gradients` and `state` are 0 for want of a fact */
};

/* `moment` is the failure's. */
struct rest_of_run rest_of_run_at(const struct process *process, const struct failure *failure,
                                  const struct moment *moment);
