/* When the inputs of a checkpoint that is undone would die. */
#include "analyze/predict/checkpoint/undo.h"

#include "formats/base/text.h"

uint32_t undo_release_after(const struct script *script, uint32_t first) {
    for (uint32_t place = first; place < script->actions.count; place++) {
        enum event_kind kind = script->actions.items[place].event.kind;
        if (kind == EVENT_NODE_RELEASE) return place + 1;
        if (kind == EVENT_UNPACK || kind == EVENT_BACKWARD_MARKER || kind == EVENT_BACKWARD_END) break;
    }
    return first;
}

bool undo_is_checkpoints_own(const struct script *script, const struct event *event) {
    return (event->kind == EVENT_SAVE || event->kind == EVENT_UNPACK) &&
           text_ends_with(catalog_string(script->catalog, catalog_frame(script->catalog, event->stack)->file),
                          CHECKPOINT_FILE);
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
static bool is_passed_over(const struct undo *undo, const struct script_call *layer, uint32_t input) {
    const struct script *script = undo->script;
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
        if (undo->deaths[born] > layer->exit && (is_cast || (matrix && block->size == size))) return true;
    }
    return matrix && !matrix->trained;
}

static void restore_input(struct undo *undo, const struct script_call *layer) {
    const struct script *script = undo->script;
    uint32_t input = call_first_input(script, layer);
    const struct script_block *block = &script->blocks.items[input];
    if (input && block->category == CATEGORY_ACTIVATION && block->consumer && block->death != NEVER &&
        undo->deaths[input] == block->death && block->death <= layer->backward_end &&
        is_passed_over(undo, layer, input))
        undo->deaths[input] = script->calls.items[block->consumer].exit + 1;
}

/* A further input that is trained, and that none of the layer's modules takes, is a bias: adding saves nothing. */
static void restore_biases(struct undo *undo, const struct script_call *layer) {
    const struct script *script = undo->script;
    for (uint32_t place = layer->enter + 2; place < layer->exit; place++) {
        const struct action *action = &script->actions.items[place];
        const struct script_block *block = &script->blocks.items[action->block];
        if (action->event.kind != EVENT_CALL_INPUT) break;
        if (action->event.flags & TENSOR_HAS_GRAPH && block->holder && block->death != NEVER && !layer->is_leaf &&
            undo->deaths[action->block] == block->death &&
            script->actions.items[block->death].phase == PHASE_BACKWARD && !leaf_taking(script, layer, action->block))
            undo->deaths[action->block] = script->calls.items[block->holder].exit;
    }
}

void release_inferred_inputs(struct undo *undo, uint32_t layer) {
    restore_input(undo, &undo->script->calls.items[layer]);
    restore_biases(undo, &undo->script->calls.items[layer]);
}

static uint32_t end_of_node(const struct script *script, uint32_t use) {
    uint32_t place = use;
    while (place < script->actions.count && script->actions.items[place].event.kind != EVENT_NODE_RETURN) place++;
    return undo_release_after(script, place);
}

/* An input that only a checkpoint held goes with the last node to use it, or else when Python lets go of it. That is
 * inferred for one that the checkpoint holds from Python, as it does keyword arguments. */
void release_recorded_inputs(struct undo *undo) {
    const struct script *script = undo->script;
    uint32_t *let_go = memory_zeroed(script->blocks.count, sizeof *let_go),
             *used = memory_zeroed(script->blocks.count, sizeof *used);
    for (uint32_t place = 0; place < script->actions.count; place++) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind == EVENT_LET_GO) let_go[action->block] = place;
        if (action->event.kind == EVENT_UNPACK && !undo_is_checkpoints_own(script, &action->event))
            used[action->block] = place;
        if (event_is(&action->event, EVENTS_OF_SAVING)) undo->last_use = place + 1;
    }
    array_each (call, &script->calls) {
        if (!call->recomputed || !call->origin || call->parent || call->enter > undo->last_use) continue;
        const struct script_call *layer = &script->calls.items[call->origin];
        for (uint32_t place = layer->enter + 1;
             place < script->actions.count && script->actions.items[place].event.kind == EVENT_CALL_INPUT; place++) {
            uint32_t index = script->actions.items[place].block;
            const struct script_block *block = &script->blocks.items[index];
            if (block->category != CATEGORY_ACTIVATION || !block->consumer || block->death == NEVER ||
                script->actions.items[block->death].phase != PHASE_BACKWARD)
                continue;
            bool is_handed_on = place == layer->enter + 1 || !block->holder;
            uint32_t end = let_go[index]  ? let_go[index]
                           : is_handed_on ? script->calls.items[block->consumer].exit + 1
                                          : script->calls.items[block->holder].exit;
            undo->deaths[index] = MINIMUM(block->death, used[index] ? end_of_node(script, used[index]) : end);
        }
    }
    free(let_go);
    free(used);
}

/* Under save_on_cpu, a checkpoint recomputes from a copy of its input. The input itself would have stayed. */
void undo_offloaded_input(struct undo *undo, const struct script_call *call) {
    const struct script *script = undo->script;
    uint32_t copy = call_first_input(script, call),
             input = call_first_input(script, &script->calls.items[call->origin]);
    const struct script_block *block = &script->blocks.items[copy];
    if (!input || !copy || undo->twins[copy] || !script_stack_has(script, block->stack, GRAPH_FILE, "unpack_from_cpu"))
        return;
    undo->twins[copy] = input;
    if (block->death > call->exit) {
        edit_insert(&undo->edit, script->blocks.items[input].death, (struct action){{EVENT_LET_GO}, input});
        undo->deaths[input] = MAXIMUM(undo->deaths[input], undo_release_after(script, block->death));
    }
    edit_drop_block(&undo->edit, copy);
}
