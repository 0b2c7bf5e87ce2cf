/* Counts iterations by all three rules at once, since which one applies is only known once the run is over. */
#pragma once

#include "formats/base/array.h"

#include <stdbool.h>
#include <stdint.h>

enum iteration_rule { ITERATE_BY_CALLS, ITERATE_BY_STEPS, ITERATE_BY_USER, ITERATE_RULE_COUNT };

struct optimizer_turn {
    uint32_t optimizer;
    bool expected, stepped; /* in the current cycle */
    bool fresh;             /* constructed since the last step */
};

/* Zeroed is the start of a run; release with array_clear(&counter->turns). */
struct iteration_counter {
    uint32_t current[ITERATE_RULE_COUNT];
    uint32_t opener;          /* the module whose call began the current iteration, by calls */
    uint64_t after_last_step; /* the position that follows the last optimizer step */
    ARRAY(struct optimizer_turn) turns;
};

/* A pass or a step is starting, so set-up is over. */
void iterations_work(struct iteration_counter *counter);
/* An outermost forward call in a model that has parameters. */
void iterations_call(struct iteration_counter *counter, uint32_t module, bool is_root);
void iterations_user_step(struct iteration_counter *counter);

/* These two return true where they show, late, that an iteration by steps began at `after_last_step`. */
bool iterations_optimizer(struct iteration_counter *counter, uint32_t optimizer);
bool iterations_step_begin(struct iteration_counter *counter, uint32_t optimizer);
void iterations_step_end(struct iteration_counter *counter, uint32_t optimizer, uint64_t position);
/* The optimizer stepped inside another one's step, so it takes no turn of its own. */
void iterations_inner_step(struct iteration_counter *counter, uint32_t optimizer);
