/* How the size of each block follows the batch. */
#pragma once

#include "analyze/predict/batch/kernel_scratch.h"
#include "analyze/predict/recorded_run.h"

/* Its size is fixed + linear * batch + square * batch * batch, unless it is the scratch of a `sum`. */
struct batch_growth {
    double fixed, linear, square;
    struct column_sum sum;
};

/* The first dimension of the root's input, or 0 if the trace does not tell. */
uint64_t batch_recorded(const struct script *script);
/* The same from one event, or 0 if it is no such input. */
uint64_t batch_of_input(const struct catalog *catalog, const struct event *event);
/* The other run's batch size, by how the sizes of the two inputs compare; 0 if they do not tell. */
uint64_t batch_by_comparison(const struct script *script, uint64_t recorded, const struct script *other);
/* From one run: a block either stays as it is or is in proportion, as its origin suggests. */
void batch_estimate(struct batch_fit *fit, const struct script *script, uint64_t recorded);
/* pairing.c: improves an estimate by a run at another size. Returns the share of the growing bytes that it paired. */
double batch_pair(struct batch_fit *fit, const struct script *script, uint64_t recorded, const struct script *other,
                  uint64_t other_recorded);
/* `script` is the one that was fitted, or an unchanged copy. */
void batch_apply(struct script *script, const struct batch_fit *fit, uint64_t recorded, uint64_t batch);
