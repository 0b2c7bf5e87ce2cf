/* Shorthands for replay/ending.h. */
#pragma once

#include "analyze/replay/ending.h"
#include "analyze/replay/retries.h"

static inline bool process_ran_out(const struct process *process) { return ending_of(process)->outcome; }
static inline const char *process_ended(const struct process *process) { return ending_of(process)->name; }
static inline bool failure_was_caught(const struct process *process, const struct failure *failure) {
    return ending_outcome_of(ending_of(process), failure) == OUTCOME_CAUGHT;
}
