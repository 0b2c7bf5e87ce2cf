/* Failed requests for scratch memory that the same operation answered by making do with less, as cuDNN does.
 * The program never sees those. Nothing here needs a survey. */
#pragma once

#include "analyze/replay/survey.h"

/* Adds the position of each, from `first` on, to `retried`. Returns whether any other request failed there, and gives
 * the last of those in `last`, which may be NULL. */
bool retries_find(const struct process *process, uint64_t first, struct map *retried, struct failure *last);

/* Only a library's or a layer's own work counts, and not set-up's. */
static inline bool phase_is_pass(enum phase phase) { return phase == PHASE_FORWARD || phase == PHASE_BACKWARD; }
