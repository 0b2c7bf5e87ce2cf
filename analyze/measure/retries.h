/* Failed requests for scratch memory that the same operation answered by making do with less, as cuDNN does.
 * The program never sees those. Nothing here needs a survey. */
#pragma once

#include "analyze/replay/replay.h"

/* Adds the position of each to `positions`. */
void retries_find(const struct process *process, struct map *positions);
/* Whether any allocation failed but those. */
bool process_ran_out(const struct process *process);

/* Only a library's or a layer's own work counts, and not set-up's. */
static inline bool phase_is_pass(enum phase phase) { return phase == PHASE_FORWARD || phase == PHASE_BACKWARD; }
