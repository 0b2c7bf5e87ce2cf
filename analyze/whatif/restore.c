/* Undoes recorded checkpointing: what a recomputation keeps, its forward pass would have kept. */
#include "analyze/whatif/checkpoint.h"
#include "analyze/whatif/edit.h"
#include "analyze/whatif/lifetime.h"

#include "formats/base/text.h"

enum { LOOK_AHEAD = 64 }; /* allocations, for the forward twin of a recomputed one */

#define GRAPH_FILE "torch/autograd/graph.py"

struct restorer {
    struct edit edit;
    struct script *script;
    uint32_t *deaths; /* each block's new one */
    uint32_t *twins;  /* each recomputed block's, in the forward pass */
    bool *paired;
    uint32_t last_use; /* the place up to which the trace shows what autograd saved */
};

/* A recomputed tensor goes as its node returns, and one that autograd saved only when the node drops it. */
static uint32_t release_after(const struct script *script, uint32_t first) {
    for (uint32_t place = first; place < script->actions.count; place++) {
        enum event_kind kind = script->actions.items[place].event.kind;
        if (kind == EVENT_NODE_RELEASE) return place + 1;
        if (kind == EVENT_UNPACK || kind == EVENT_BACKWARD_MARKER || kind == EVENT_BACKWARD_END) break;
    }
    return first;
}

/* Checkpointing's own saving of a layer's inputs, and its use of them. */
static bool is_checkpoints_own(const struct script *script, const struct event *event) {
    return (event->kind == EVENT_SAVE || event->kind == EVENT_UNPACK) &&
           text_ends_with(catalog_string(script->catalog, catalog_frame(script->catalog, event->stack)->file),
                          CHECKPOINT_FILE);
}

static bool same_site(const struct script *script, const struct script_block *a, const struct script_block *b) {
    const struct frame *left = catalog_frame(script->catalog, a->stack),
                       *right = catalog_frame(script->catalog, b->stack);
    return a->size == b->size && a->device == b->device && left->file == right->file && left->line == right->line;
}

static uint32_t find_twin(struct restorer *restorer, const struct script_block *block, uint32_t *cursor) {
    const struct script *script = restorer->script;
    const struct script_call *call = &script->calls.items[block->holder ? block->call : 0];
    uint32_t end = call->origin ? script->calls.items[call->origin].exit : (uint32_t)script->actions.count;
    for (uint32_t place = *cursor, seen = 0; place < end && seen < LOOK_AHEAD; place++) {
        const struct action *action = &script->actions.items[place];
        if (action->phase != PHASE_FORWARD) break;
        if (action->event.kind != EVENT_ALLOCATE || restorer->paired[action->block]) continue;
        seen++;
        if (!same_site(script, block, &script->blocks.items[action->block])) continue;
        restorer->paired[action->block] = true;
        *cursor = place + 1;
        return action->block;
    }
    return 0;
}

struct rerun {
    uint32_t first, end; /* its places */
    uint32_t origin;     /* of its first call */
    uint32_t nested_end; /* of the backward pass that a reentrant one starts, or 0 */
};

static void restore_block(struct restorer *restorer, const struct rerun *rerun, uint32_t index, uint32_t *cursor) {
    struct script *script = restorer->script;
    struct script_block block = script->blocks.items[index];
    if (block.flags & SCRIPT_ROLE) return;
    uint32_t twin = find_twin(restorer, &block, cursor);
    /* A reentrant recomputation's results are held through the backward pass that it starts, saved or not. */
    bool saved = block.death >= rerun->end && !(rerun->nested_end && block.death > rerun->nested_end);
    edit_drop_block(&restorer->edit, index);
    if (!saved) return;
    block.flags &= ~SCRIPT_RECOMPUTED;
    block.category = CATEGORY_ACTIVATION;
    uint32_t death = block.death < restorer->last_use ? release_after(script, block.death) : block.death;
    if (!twin) {
        edit_free(&restorer->edit, death, edit_allocate(&restorer->edit, *cursor, block, 0));
        return;
    }
    restorer->twins[index] = twin;
    if (block.death < restorer->last_use && script->blocks.items[twin].death < rerun->first)
        edit_insert(&restorer->edit, script->blocks.items[twin].death, (struct action){{EVENT_LET_GO}, twin});
    restorer->deaths[twin] = MAXIMUM(restorer->deaths[twin], death);
    script->blocks.items[twin].category = CATEGORY_ACTIVATION;
}

/* The first of the layer's innermost modules to take the block, or 0. */
static uint32_t leaf_taking(const struct script *script, const struct script_call *layer, uint32_t block) {
    for (uint32_t place = layer->enter; place < layer->exit; place++) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind == EVENT_CALL_INPUT && action->block == block &&
            script->calls.items[action->call].is_leaf)
            return action->call;
    }
    return 0;
}

/* Whether the first module to take the input does not save it: it saves a copy, in another type or, for a matrix
 * product, another layout; or its matrix is frozen. */
static bool is_passed_over(const struct restorer *restorer, const struct script_call *layer, uint32_t input) {
    const struct script *script = restorer->script;
    uint32_t taker = leaf_taking(script, layer, input);
    if (!taker) return false;
    const struct script_call *call = &script->calls.items[taker];
    const struct weight *matrix = weights_matrix(script, call->node);
    uint64_t size = script->blocks.items[input].size;
    for (uint32_t place = call->enter; place < call->exit; place++) {
        uint32_t born = script_born_at(script, place);
        const struct script_block *block = &script->blocks.items[born];
        if (block->holder != taker || block->flags & SCRIPT_CAST) continue;
        bool is_cast = block->size == size * 2 || block->size * 2 == size;
        if (restorer->deaths[born] > layer->exit && (is_cast || (matrix && block->size == size))) return true;
    }
    return matrix && !matrix->trained;
}

/* A checkpoint holds its input, which the layer alone may not. */
static void restore_input(struct restorer *restorer, const struct rerun *rerun) {
    const struct script *script = restorer->script;
    const struct script_call *layer = &script->calls.items[rerun->origin];
    uint32_t input = checkpoint_first_input(script, layer);
    const struct script_block *block = &script->blocks.items[input];
    if (input && block->category == CATEGORY_ACTIVATION && block->consumer && block->death != NEVER &&
        restorer->deaths[input] == block->death && block->death <= layer->backward_end &&
        is_passed_over(restorer, layer, input))
        restorer->deaths[input] = script->calls.items[block->consumer].exit + 1;
}

/* A further input that is trained, and that none of the layer's modules takes, is a bias: adding saves nothing. */
static void restore_biases(struct restorer *restorer, const struct script_call *layer) {
    const struct script *script = restorer->script;
    for (uint32_t place = layer->enter + 2; place < layer->exit; place++) {
        const struct action *action = &script->actions.items[place];
        const struct script_block *block = &script->blocks.items[action->block];
        if (action->event.kind != EVENT_CALL_INPUT) break;
        if (action->event.flags & TENSOR_HAS_GRAPH && block->holder && block->death != NEVER && !layer->is_leaf &&
            restorer->deaths[action->block] == block->death &&
            script->actions.items[block->death].phase == PHASE_BACKWARD && !leaf_taking(script, layer, action->block))
            restorer->deaths[action->block] = script->calls.items[block->holder].exit;
    }
}

static uint32_t end_of_node(const struct script *script, uint32_t use) {
    uint32_t place = use;
    while (place < script->actions.count && script->actions.items[place].event.kind != EVENT_NODE_RETURN) place++;
    return release_after(script, place);
}

/* Where the trace shows the saves, nothing need be inferred: an input that only a checkpoint held goes when Python and
 * the last node to use it are both done with it. */
static void release_recorded_inputs(struct restorer *restorer) {
    const struct script *script = restorer->script;
    uint32_t *let_go = memory_zeroed(script->blocks.count, sizeof *let_go),
             *used = memory_zeroed(script->blocks.count, sizeof *used);
    for (uint32_t place = 0; place < script->actions.count; place++) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind == EVENT_LET_GO) let_go[action->block] = place;
        if (action->event.kind == EVENT_UNPACK && !is_checkpoints_own(script, &action->event))
            used[action->block] = place;
        if (event_is_of_saving(&action->event)) restorer->last_use = place + 1;
    }
    array_each (call, &script->calls) {
        if (!call->recomputed || !call->origin || call->parent || call->enter > restorer->last_use) continue;
        const struct script_call *layer = &script->calls.items[call->origin];
        for (uint32_t place = layer->enter + 1; place < script->actions.count && script->actions.items[place].event.kind == EVENT_CALL_INPUT; place++) {
            uint32_t index = script->actions.items[place].block;
            const struct script_block *block = &script->blocks.items[index];
            if (block->category != CATEGORY_ACTIVATION || !block->consumer || block->death == NEVER ||
                script->actions.items[block->death].phase != PHASE_BACKWARD)
                continue;
            bool is_handed_on = place == layer->enter + 1 || !block->holder;
            uint32_t end = let_go[index]  ? let_go[index]
                           : is_handed_on ? script->calls.items[block->consumer].exit + 1
                                          : script->calls.items[block->holder].exit;
            restorer->deaths[index] = MINIMUM(block->death, used[index] ? end_of_node(script, used[index]) : end);
        }
    }
    free(let_go);
    free(used);
}

/* Under save_on_cpu, a checkpoint recomputes from a copy of its input. The input itself would have stayed. */
static void restore_offloaded_input(struct restorer *restorer, const struct script_call *call) {
    const struct script *script = restorer->script;
    uint32_t copy = checkpoint_first_input(script, call),
             input = checkpoint_first_input(script, &script->calls.items[call->origin]);
    const struct script_block *block = &script->blocks.items[copy];
    if (!input || !copy || restorer->twins[copy] ||
        !script_stack_has(script, block->stack, GRAPH_FILE, "unpack_from_cpu"))
        return;
    restorer->twins[copy] = input;
    if (block->death > call->exit) {
        edit_insert(&restorer->edit, script->blocks.items[input].death, (struct action){{EVENT_LET_GO}, input});
        restorer->deaths[input] = MAXIMUM(restorer->deaths[input], release_after(script, block->death));
    }
    edit_drop_block(&restorer->edit, copy);
}

static void restore_rerun(struct restorer *restorer, const struct rerun *rerun) {
    struct script *script = restorer->script;
    uint32_t cursor = script->calls.items[rerun->origin].enter + 1;
    for (uint32_t place = rerun->first; place < rerun->end; place++) {
        struct action *action = &script->actions.items[place];
        const struct script_call *call = &script->calls.items[action->call];
        if (action->event.kind == EVENT_CALL_ENTER && call->origin) {
            cursor = script->calls.items[call->origin].enter + 1;
            if (!call->parent) restore_offloaded_input(restorer, call);
            script->actions.items[cursor - 1].event.flags |= action->event.flags & CALL_GRAD_ENABLED;
        }
        if (action->event.kind == EVENT_CALL_EXIT && call->origin) cursor = script->calls.items[call->origin].exit;
        if (action->event.kind == EVENT_ALLOCATE && script->blocks.items[action->block].flags & SCRIPT_RECOMPUTED)
            restore_block(restorer, rerun, action->block, &cursor);
        if (call->recomputed && action->event.kind != EVENT_BACKWARD_MARKER) edit_drop(&restorer->edit, place);
        if (action->event.kind == EVENT_SAVE || action->event.kind == EVENT_LET_GO) edit_drop(&restorer->edit, place);
        if (place > rerun->first) action->event.time = 0;
    }
    if (rerun->first < restorer->last_use) return;
    restore_input(restorer, rerun);
    restore_biases(restorer, &script->calls.items[rerun->origin]);
}

static bool is_recomputing(const struct script *script, const struct action *action) {
    if (action->event.kind == EVENT_ALLOCATE) return script->blocks.items[action->block].flags & SCRIPT_RECOMPUTED;
    return action->event.kind != EVENT_BACKWARD_MARKER && script->calls.items[action->call].recomputed;
}

/* It goes on through the frees of its temporaries, up to the first work of the backward pass. */
static struct rerun rerun_from(const struct script *script, uint32_t first) {
    struct rerun rerun = {first, first};
    for (uint32_t open = 0; rerun.end < script->actions.count; rerun.end++) {
        const struct action *action = &script->actions.items[rerun.end];
        enum event_kind kind = action->event.kind;
        if (!open && !is_recomputing(script, action) &&
            (kind == EVENT_ALLOCATE || (kind >= EVENT_CALL_ENTER && kind <= EVENT_STEP_END))) {
            if (kind == EVENT_BACKWARD_BEGIN) rerun.nested_end = script_backward_end(script, rerun.end);
            break;
        }
        open += (kind == EVENT_CALL_ENTER) - (kind == EVENT_CALL_EXIT && open);
        if (kind == EVENT_CALL_ENTER && !rerun.origin) rerun.origin = script->calls.items[action->call].origin;
    }
    return rerun;
}

/* The generators' states, the host's copies of inputs, and the nested backward passes of reentrant checkpointing. */
static void drop_machinery(struct restorer *restorer) {
    struct script *script = restorer->script;
    unsigned depth = 0;
    for (uint32_t place = 0; place < script->actions.count; place++) {
        struct action *action = &script->actions.items[place];
        enum event_kind kind = action->event.kind;
        if ((kind == EVENT_BACKWARD_BEGIN && depth++) || (kind == EVENT_BACKWARD_END && depth && --depth))
            edit_drop(&restorer->edit, place);
        if (is_checkpoints_own(script, &action->event)) edit_drop(&restorer->edit, place);
        if (kind == EVENT_UNPACK && restorer->twins[action->block]) action->block = restorer->twins[action->block];
        while (kind == EVENT_BACKWARD_MARKER && script->calls.items[action->call].recomputed) {
            const struct script_call *call = &script->calls.items[action->call];
            action->call = call->origin ? call->origin : call->parent;
        }
        if (kind == EVENT_ALLOCATE && script->blocks.items[action->block].device == DEVICE_CPU &&
            (script_stack_has(script, action->event.stack, "random.py", "get_rng_state") ||
             script_stack_has(script, action->event.stack, GRAPH_FILE, "pack_to_cpu")) &&
            script_stack_has(script, action->event.stack, CHECKPOINT_FILE, NULL)) {
            edit_drop_block(&restorer->edit, action->block);
            script->blocks.items[action->block].flags &= ~SCRIPT_RECOMPUTED;
        }
    }
}

void checkpoint_undo(struct script *script) {
    size_t block_count = script->blocks.count;
    struct restorer restorer = {{script},
                                script,
                                memory_zeroed(block_count, sizeof *restorer.deaths),
                                memory_zeroed(block_count, sizeof *restorer.twins),
                                memory_zeroed(block_count, sizeof *restorer.paired)};
    for (size_t i = 0; i < block_count; i++) restorer.deaths[i] = script->blocks.items[i].death;
    release_recorded_inputs(&restorer);
    for (uint32_t place = 0; place < script->actions.count; place++) {
        if (!is_recomputing(script, &script->actions.items[place])) continue;
        struct rerun rerun = rerun_from(script, place);
        if (rerun.origin) restore_rerun(&restorer, &rerun);
        place = rerun.end - 1;
    }
    drop_machinery(&restorer);
    for (uint32_t block = 1; block < block_count; block++)
        if (restorer.deaths[block] != script->blocks.items[block].death)
            edit_free(&restorer.edit, restorer.deaths[block], block);
    edit_apply(&restorer.edit);
    free(restorer.deaths);
    free(restorer.twins);
    free(restorer.paired);
}
