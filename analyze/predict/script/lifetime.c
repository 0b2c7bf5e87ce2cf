#include "analyze/predict/script/lifetime.h"

#define CACHE_FILE "transformers/cache_utils.py"

enum { MOST_FUNCTION_ACTIONS = 1 << 10 };

uint32_t script_born_at(const struct script *script, uint32_t place) {
    const struct action *action = &script->actions.items[place];
    return action->event.kind == EVENT_ALLOCATE ? action->block : 0;
}

bool lifetime_is_cached_key(const struct script *script, const struct script_block *block) {
    return script_stack_has(script, block->stack, CACHE_FILE, NULL);
}

bool checkpoint_meets_cache(const struct script *script) {
    array_each (block, &script->blocks) {
        if (block->call && lifetime_is_cached_key(script, block)) return true;
    }
    return false;
}

bool lifetime_is_saved(const struct script *script, const struct script_call *layer, const struct script_block *block) {
    return !(block->flags & SCRIPT_ROLE) &&
           (call_in_backward(layer, block->death) ||
            (block->death >= layer->backward_end && lifetime_is_cached_key(script, block)));
}

static uint32_t end_of_forward(const struct script *script, uint32_t call) {
    while (script->calls.items[call].parent) call = script->calls.items[call].parent;
    uint32_t place = script->calls.items[call].exit;
    while (place < script->actions.count && script->actions.items[place].phase == PHASE_FORWARD &&
           script->actions.items[place].event.kind != EVENT_MICROBATCH_END)
        place++;
    return place;
}

static uint32_t function_of(const struct script *script, const struct script_block *block) {
    return catalog_frame(script->catalog, block->stack)->function;
}

/* In a chain of operators on one line, each result replaces the one before. Gives the birth of this one's successor,
 * or 0 if it is in no such chain. */
static uint32_t next_in_expression(const struct script *script, const struct script_block *block) {
    const struct action *after = &script->actions.items[block->birth + 1];
    if (!block->stack || after->event.kind != EVENT_FREE || script->blocks.items[after->block].stack != block->stack ||
        script->blocks.items[after->block].size != block->size)
        return 0;
    return after[1].event.kind == EVENT_ALLOCATE && after[1].event.stack == block->stack ? block->birth + 2 : 0;
}

static uint32_t after_call(const struct script_call *call) { return call->exit + (call->exit != NEVER); }

uint32_t lifetime_unsaved(const struct script *script, const struct script_block *block) {
    const struct script_call *calls = script->calls.items;
    if (block->flags & SCRIPT_CACHED) return end_of_forward(script, block->call);
    if (block->consumer && block->call != block->holder) return after_call(&calls[block->consumer]);
    uint32_t end = block->holder ? calls[block->holder].exit : NEVER;
    if (block->holder != block->call || !block->holder) return end;
    uint32_t consumed = next_in_expression(script, block);
    if (consumed) return consumed + 1;
    /* A function that the module calls, as attention is, keeps nothing but the result that the next module takes. */
    uint32_t place = block->birth, function = function_of(script, block);
    bool hands_on = false;
    for (; event_is(&script->actions.items[place].event, EVENTS_EMPTY | EVENTS_OF_MEMORY); place++) {
        if (place - block->birth > MOST_FUNCTION_ACTIONS) return end;
        const struct script_block *other = &script->blocks.items[script_born_at(script, place)];
        if (other->birth == place && function_of(script, other) != function) break;
        hands_on |= other->birth == place && other->consumer;
    }
    if (!hands_on || !function || !strcmp(catalog_string(script->catalog, function), "forward")) return end;
    return block->consumer ? after_call(&calls[block->consumer]) : place;
}

uint32_t lifetime_of_checkpoint(const struct script *script, const struct script_call *layer) {
    for (uint32_t place = layer->backward_end; place-- > layer->backward_begin;) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind == EVENT_FREE && script->blocks.items[action->block].birth < layer->exit &&
            script->blocks.items[action->block].category == CATEGORY_ACTIVATION)
            return place + 1;
    }
    return layer->backward_end;
}

bool script_has_weights(const struct script *script, uint32_t call) {
    const struct weight *end, *first = weights_of(script, script->calls.items[call].node, &end);
    return call && first != end;
}

uint32_t lifetime_recompute_start(const struct script *script, const struct script_call *layer) {
    uint32_t marker = layer->backward_begin;
    for (uint32_t place = marker; place < layer->backward_end; place++) {
        const struct action *action = &script->actions.items[place];
        const struct script_block *block = &script->blocks.items[action->block];
        if (action->event.kind == EVENT_BACKWARD_MARKER) {
            marker = place;
            if (script->calls.items[action->call].is_leaf && script_has_weights(script, action->call)) break;
        }
        if (action->event.kind == EVENT_FREE && block->birth > layer->enter && block->birth < layer->exit) break;
    }
    return marker + 1;
}

uint32_t lifetime_recompute_stop(const struct script *script, const struct script_call *layer) {
    for (uint32_t place = layer->exit; --place > layer->enter;) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind == EVENT_CALL_ENTER && script->calls.items[action->call].is_leaf &&
            script_has_weights(script, action->call))
            return place + 1;
        const struct script_block *block = &script->blocks.items[script_born_at(script, place)];
        if (block->birth != place || !lifetime_is_saved(script, layer, block)) continue;
        while (!(block->flags & SCRIPT_CAST) && script_born_at(script, place + 1) && block->stack &&
               script->actions.items[place + 1].event.stack == block->stack)
            place++;
        return place + 1;
    }
    return layer->enter + 1;
}

/* A recomputed tensor goes as its node returns. One that autograd saved stays until the node's results have been cast
 * to the types of its inputs, so this is the place before any such cast. */
static uint32_t before_casts(const struct script *script, uint32_t death) {
    const struct action *actions = script->actions.items;
    uint32_t place = death;
    while (actions[place - 1].event.kind == EVENT_FREE) place--;
    for (; place < death && script_born_at(script, place - 1) && actions[place].event.kind == EVENT_FREE; place -= 2) {
        const struct script_block *cast = &script->blocks.items[actions[place - 1].block];
        const struct script_block *source = &script->blocks.items[actions[place].block];
        if (source->call != cast->call || source->category == CATEGORY_ACTIVATION ||
            (cast->size * 2 != source->size && cast->size != source->size * 2))
            break;
        death = place - 1;
    }
    return death;
}

static bool is_bias_of_matrix(const struct script *script, const struct script_block *block) {
    const struct script_call *call = &script->calls.items[block->call];
    const struct weight *end, *weight = weights_of(script, call->node, &end);
    bool is_bias = false;
    for (; weight != end; weight++)
        is_bias |= (weight->bytes == block->size || weight->bytes == block->size * 2) && weight->shape.rank < 2;
    return is_bias && call->is_leaf && weights_matrix(script, call->node);
}

/* A matrix product's bias is broadcast, so its gradient is summed after the node has returned, too. */
static uint32_t before_bias(const struct script *script, uint32_t death) {
    for (uint32_t place = death; event_is(&script->actions.items[--place].event, EVENTS_EMPTY | EVENTS_OF_MEMORY);)
        if (script_born_at(script, place) &&
            is_bias_of_matrix(script, &script->blocks.items[script_born_at(script, place)]))
            death = place;
    return death;
}

uint32_t lifetime_recomputed(const struct script *script, const struct script_call *layer,
                             const struct script_block *block) {
    if (!lifetime_is_saved(script, layer, block)) return 0;
    if (block->death >= layer->backward_end) return layer->backward_end;
    return MINIMUM(before_casts(script, block->death), before_bias(script, block->death));
}

uint32_t lifetime_node_start(const struct script *script, const struct script_call *layer, uint32_t death) {
    bool worked = false;
    uint32_t place = death;
    for (; place > layer->backward_begin + 1; place--) {
        const struct action *action = &script->actions.items[place - 1];
        if (action->event.kind == EVENT_BACKWARD_MARKER) break;
        if (worked && action->event.kind == EVENT_FREE) {
            const struct script_block *block = &script->blocks.items[action->block];
            if (block->birth < layer->backward_begin || block->birth < place - 1) break;
        }
        worked |= action->event.kind == EVENT_ALLOCATE;
    }
    return place;
}

uint32_t lifetime_first_node_end(const struct script *script, const struct script_call *call) {
    uint32_t place = call->backward_begin;
    while (place < call->backward_end && !script_born_at(script, place)) place++;
    while (place < call->backward_end && script_born_at(script, place)) place++;
    return place;
}
