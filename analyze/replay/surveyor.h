/* One pass over a range of events, which survey.c spreads over the cores. */
#pragma once

#include "analyze/replay/survey.h"

struct survey *surveyor_run(const struct process *process, struct range range, struct progress *progress);

/* Makes row `into` cover both rows. */
void survey_join_iterations(struct survey *survey, size_t into, size_t first, size_t second);
void survey_add_failure(struct survey *survey, struct failure failure);

static inline void raise_to(uint64_t *highest, uint64_t value) { *highest = MAXIMUM(*highest, value); }
