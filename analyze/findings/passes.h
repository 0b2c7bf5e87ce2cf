/* The forward passes, backward passes and optimizer's steps of a script, and what they did with its blocks. All moments
 * here are the script's places. */
#pragma once

#include "analyze/predict/script/saves.h"

/* An outermost forward call in a model that has parameters. */
struct forward_pass {
    uint64_t begin, end;
    uint32_t call, node, stack;
    uint32_t next;       /* the same module's next, or 0 */
    uint16_t flags;      /* CALL_* */
    bool backpropagated; /* a backward pass went through it */
    bool is_wasted;      /* it built a graph that no backward pass came for */
};

struct block_use {
    uint32_t pass;           /* the forward pass that made it, or 0 */
    uint32_t last_passed_to; /* the last one that took it as an argument, or 0 */
    uint32_t last_born;      /* the newest block when it died */
    uint32_t without_graph;  /* where it would die if autograd saved nothing; NEVER if no sooner */
};

struct passes {
    const struct script *script;
    ARRAY(struct forward_pass) forwards; /* they count from 1 */
    struct ranges backwards, steps;      /* one that was cut off ends at NEVER */
    struct block_use *uses;              /* by block */
    struct map batch_sizes;              /* the sizes of blocks that the model took or returned */
};

/* It takes autograd's saves out of the script. `ended_well`: the script reaches the end of a run that did not fail. */
void passes_find(struct passes *passes, struct script *script, const struct process *process, bool ended_well);
void passes_clear(struct passes *passes);

/* The first that begins after `place`, or NULL. */
const struct range *passes_range_after(const struct ranges *ranges, uint64_t place);
const struct forward_pass *passes_forward_after(const struct passes *passes, uint64_t place);
/* By the pass's own end, since a teacher's graph is dropped before the student's pass is over. */
bool passes_outlived_by(const struct passes *passes, const struct script_block *block);

static inline const struct block_use *passes_use(const struct passes *passes, const struct script_block *block) {
    return &passes->uses[block - passes->script->blocks.items];
}

/* The one that made the block, or an empty one. */
static inline const struct forward_pass *passes_maker(const struct passes *passes, const struct script_block *block) {
    return &passes->forwards.items[passes_use(passes, block)->pass];
}

/* PHASE_COUNT if it was not seen to die. */
static inline enum phase passes_death_phase(const struct passes *passes, const struct script_block *block) {
    return block->recorded.died_here ? passes->script->actions.items[block->death].phase : PHASE_COUNT;
}

static inline bool pass_finished(const struct forward_pass *pass) {
    return !(pass->flags & CALL_FAILED) && pass->end != NEVER;
}
