/* What the parts of checkpoint_apply() share. Each works from the recorded saves where they cover a layer's call, and
 * elsewhere from what lifetime.h infers. */
#pragma once

#include "analyze/predict/script/edit.h"
#include "analyze/predict/script/layers.h"
#include "analyze/predict/script/lifetime.h"
#include "analyze/predict/script/saves.h"

struct rewrite {
    struct edit edit;
    struct script *script;
    struct saves saves;
    const bool *chosen;
    bool recompute, offload;
    size_t block_count, call_count; /* before any is added */
    uint32_t *deaths;               /* each block's new one, as the place that it goes before */
    uint32_t *twins;                /* each block's copy in the recomputation that is being written */
    uint32_t *repeats;              /* and each call's */
};

static inline struct script_block block_of(const struct rewrite *rewrite, uint32_t block) {
    return rewrite->script->blocks.items[block];
}

static inline bool is_chosen(const struct rewrite *rewrite, uint32_t index) {
    const struct script_call *call = &rewrite->script->calls.items[index];
    return rewrite->chosen[call->node] && call_is_outermost_of_node(rewrite->script, call) &&
           call->backward_begin != NEVER && call->backward_begin > call->exit;
}

/* The first input from there on that names a block, or NULL once the call's inputs are over. */
static inline const struct action *next_input(const struct action *action) {
    for (; action->event.kind == EVENT_CALL_INPUT || action->event.kind == EVENT_ROLE; action++)
        if (action->event.kind == EVENT_CALL_INPUT && action->block) return action;
    return NULL;
}

static inline const struct action *first_input(const struct script *script, const struct script_call *call) {
    return next_input(&script->actions.items[call->enter + 1]);
}

static inline bool is_offloaded(const struct rewrite *rewrite, const struct action *input) {
    return rewrite->offload && (!rewrite->recompute || !(input->event.flags & TENSOR_KEYWORD)) &&
           device_is_accelerator(block_of(rewrite, input->block).device);
}

/* release.c: works out `deaths`. */
void release_blocks(struct rewrite *rewrite);

/* recompute.c */
/* A checkpoint lets go of its inputs with the last tensor that it saved. */
uint32_t recompute_end(const struct rewrite *rewrite, const struct script_call *layer);
void recompute_write(struct rewrite *rewrite, uint32_t index);

/* offload.c */
/* Returns the block's copy on the host, or the copy of that on the block's own device. */
uint32_t offload_copy(struct rewrite *rewrite, uint32_t before, struct script_block block, bool to_host);
void offload_write(struct rewrite *rewrite, uint32_t index);
