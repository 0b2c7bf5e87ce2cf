#include "analyze/whatif/checkpoint.h"

#include "analyze/whatif/edit.h"
#include "analyze/whatif/layers.h"



#define CACHE_FILE "transformers/cache_utils.py"

struct rewrite {
    struct edit edit;
    struct script *script;
    const bool *chosen;
    bool recompute, offload;
    size_t block_count;
    uint32_t *deaths;  /* each block's new one, as the place that it goes before */
    uint32_t *twins;   /* each block's copy in the recomputation that is being written */
    uint32_t *repeats; /* and each call's */
};

static struct script_block block_of(const struct rewrite *rewrite, uint32_t block) {
    return rewrite->script->blocks.items[block];
}

static bool is_chosen(const struct rewrite *rewrite, uint32_t index) {
    const struct script_call *call = &rewrite->script->calls.items[index];
    return rewrite->chosen[call->node] && call_is_outermost_of_node(rewrite->script, call) &&
           call->backward_begin != NEVER && call->backward_begin > call->exit;
}

/* The block that is born at this place, or 0. */
static uint32_t born_at(const struct script *script, uint32_t place) {
    const struct action *action = &script->actions.items[place];
    return action->event.kind == EVENT_ALLOCATE ? action->block : 0;
}

/* Transformers turns its key-value cache off under checkpointing, so only autograd then holds those tensors. */
static bool is_cached_key(const struct script *script, const struct script_call *layer,
                          const struct script_block *block) {
    return block->death >= layer->backward_end && script_stack_has(script, block->stack, CACHE_FILE, NULL);
}

bool checkpoint_meets_cache(const struct script *script) {
    array_each (block, &script->blocks) {
        if (block->call && script_stack_has(script, block->stack, CACHE_FILE, NULL)) return true;
    }
    return false;
}

/* Whether the layer's own backward pass is the last to need a block that was born in it. */
static bool is_saved(const struct script *script, const struct script_call *layer, const struct script_block *block) {
    return !(block->flags & SCRIPT_ROLE) &&
           (call_in_backward(layer, block->death) || is_cached_key(script, layer, block));
}

static uint32_t end_of_forward(const struct script *script, uint32_t call) {
    while (script->calls.items[call].parent) call = script->calls.items[call].parent;
    uint32_t place = script->calls.items[call].exit;
    while (place < script->actions.count && script->actions.items[place].phase == PHASE_FORWARD &&
           script->actions.items[place].event.kind != EVENT_MICROBATCH_END)
        place++;
    return place;
}

/* When Python would let go of a block, if autograd did not hold it. The trace cannot show that, so it is inferred:
 * one that passes from call to call goes when the last has returned, and a local variable when its function does. */
static uint32_t natural_death(const struct script *script, const struct script_block *block) {
    const struct script_call *calls = script->calls.items;
    if (block->flags & SCRIPT_CACHED) return end_of_forward(script, block->call);
    if (block->consumer && block->call != block->holder) return calls[block->consumer].exit + 1;
    return block->holder ? calls[block->holder].exit : NEVER;
}

static void die_by(struct rewrite *rewrite, uint32_t block, uint32_t place) {
    rewrite->deaths[block] = MINIMUM(rewrite->deaths[block], place);
}

static bool is_direct_input(const struct action *action) { return !(action->event.flags & TENSOR_KEYWORD); }

static void release_saved(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call *layer = &script->calls.items[index];
    for (uint32_t place = layer->enter; place < layer->exit; place++) {
        uint32_t born = born_at(script, place);
        const struct script_block *block = &script->blocks.items[born];
        if (!born || !is_saved(script, layer, block)) continue;
        /* An output stays for whatever took it, whose backward pass comes just before the layer's. */
        bool stays_inside = block->holder && script_within(script, block->holder, index);
        die_by(rewrite, born, stays_inside ? natural_death(script, block) : layer->backward_begin);
    }
}

/* The first input from there on that names a block, or NULL once the call's inputs are over. */
static const struct action *next_input(const struct action *action) {
    for (; action->event.kind == EVENT_CALL_INPUT || action->event.kind == EVENT_ROLE; action++)
        if (action->event.kind == EVENT_CALL_INPUT && action->block) return action;
    return NULL;
}

static const struct action *first_input(const struct script *script, const struct script_call *call) {
    return next_input(&script->actions.items[call->enter + 1]);
}

static bool is_offloaded(const struct rewrite *rewrite, const struct action *input) {
    return rewrite->offload && (!rewrite->recompute || is_direct_input(input)) &&
           block_of(rewrite, input->block).device != DEVICE_CPU;
}

/* An input that only offloading layers save leaves the device when its last taker has returned. */
static void release_inputs(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call *layer = &script->calls.items[index];
    for (const struct action *input = first_input(script, layer); input; input = next_input(input + 1)) {
        const struct script_block *block = &script->blocks.items[input->block];
        if (!is_offloaded(rewrite, input) || block->category != CATEGORY_ACTIVATION || !block->holder ||
            !script_within(script, index, block->consumer))
            continue;
        uint32_t death = rewrite->deaths[input->block];
        if (death >= layer->backward_begin && death <= layer->backward_end)
            die_by(rewrite, input->block, script->calls.items[block->consumer].exit + 1);
    }
}

/* A checkpoint lets go of its inputs with the last tensor that it saved. */
static uint32_t end_of_checkpoint(const struct script *script, const struct script_call *layer) {
    for (uint32_t place = layer->backward_end; place-- > layer->backward_begin;) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind == EVENT_FREE && script->blocks.items[action->block].birth < layer->exit &&
            script->blocks.items[action->block].category == CATEGORY_ACTIVATION)
            return place + 1;
    }
    return layer->backward_end;
}

static void hold_inputs(struct rewrite *rewrite, uint32_t index) {
    const struct script_call *layer = &rewrite->script->calls.items[index];
    uint32_t end = end_of_checkpoint(rewrite->script, layer);
    for (const struct action *input = first_input(rewrite->script, layer); input; input = next_input(input + 1)) {
        if (!is_offloaded(rewrite, input) && rewrite->deaths[input->block] < end - 1)
            rewrite->deaths[input->block] = end;
    }
}

static bool has_weights(const struct script *script, uint32_t call) {
    const struct weight *end, *first = weights_of(script, script->calls.items[call].node, &end);
    return call && first != end;
}

/* Recomputation starts with the first node that unpacks a saved tensor. */
static uint32_t recompute_start(const struct script *script, const struct script_call *layer) {
    uint32_t marker = layer->backward_begin;
    for (uint32_t place = marker; place < layer->backward_end; place++) {
        const struct action *action = &script->actions.items[place];
        const struct script_block *block = &script->blocks.items[action->block];
        if (action->event.kind == EVENT_BACKWARD_MARKER) {
            marker = place;
            if (script->calls.items[action->call].is_leaf && has_weights(script, action->call)) break;
        }
        if (action->event.kind == EVENT_FREE && block->birth > layer->enter && block->birth < layer->exit) break;
    }
    return marker + 1;
}

/* It stops early, at the last tensor that the forward pass saved. An operator saves its inputs before it runs. */
static uint32_t recompute_stop(const struct script *script, const struct script_call *layer) {
    for (uint32_t place = layer->exit; --place > layer->enter;) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind == EVENT_CALL_ENTER && script->calls.items[action->call].is_leaf &&
            has_weights(script, action->call))
            return place + 1;
        const struct script_block *block = &script->blocks.items[born_at(script, place)];
        if (block->birth != place || !is_saved(script, layer, block)) continue;
        while (!(block->flags & SCRIPT_CAST) && born_at(script, place + 1) && block->stack &&
               script->actions.items[place + 1].event.stack == block->stack)
            place++;
        return place + 1;
    }
    return layer->enter + 1;
}

static uint32_t copy_across(struct rewrite *rewrite, uint32_t before, struct script_block block, bool to_host) {
    block.category = CATEGORY_ACTIVATION;
    block.flags = to_host ? SCRIPT_OFFLOADED : 0;
    if (to_host) block.device = DEVICE_CPU, block.stream = 0;
    uint32_t copy = edit_allocate(&rewrite->edit, before, block, 0);
    array_last(&rewrite->edit.insertions)->action.event.time = block.size / OFFLOAD_BYTES_PER_MICROSECOND;
    return copy;
}

static void repeat_action(struct rewrite *rewrite, uint32_t before, uint32_t place) {
    struct script *script = rewrite->script;
    struct action action = script->actions.items[place];
    struct script_block block = block_of(rewrite, action.block);
    switch (action.event.kind) {
    case EVENT_ALLOCATE:
        if (block.flags & SCRIPT_ROLE) return;
        block.flags |= SCRIPT_RECOMPUTED;
        rewrite->twins[action.block] = script_add_block(script, block);
        break;
    case EVENT_FREE:
        if (!rewrite->twins[action.block] ||
            !(block_of(rewrite, rewrite->twins[action.block]).flags & SCRIPT_RECOMPUTED))
            return;
        action.event.flags = 0;
        break;
    case EVENT_CALL_ENTER:
        rewrite->repeats[action.call] =
            script_add_call(script, (struct script_call){action.event.module, script->calls.items[action.call].node,
                                                         action.call, true});
        action.event.flags |= CALL_IN_BACKWARD;
        break;
    case EVENT_CALL_EXIT:
    case EVENT_CALL_INPUT:
    case EVENT_CALL_OUTPUT: break;
    default: return;
    }
    if (rewrite->twins[action.block]) action.block = rewrite->twins[action.block];
    action.call = rewrite->repeats[action.call];
    edit_insert(&rewrite->edit, before, action);
}

static void repeat_forward(struct rewrite *rewrite, uint32_t index, uint32_t start) {
    struct script *script = rewrite->script;
    const struct script_call layer = script->calls.items[index];
    uint32_t stop = recompute_stop(script, &layer), open = 0, thread = script->actions.items[layer.enter].event.thread;
    for (uint32_t place = layer.enter; place < stop; place++) {
        const struct action *action = &script->actions.items[place];
        if (action->event.thread != thread) continue;
        if (action->event.kind == EVENT_CALL_ENTER) open = action->call;
        if (action->event.kind == EVENT_CALL_EXIT) open = script->calls.items[action->call].parent;
        repeat_action(rewrite, start, place);
    }
    for (; open && open != layer.parent; open = script->calls.items[open].parent)
        edit_insert(&rewrite->edit, start,
                    (struct action){{EVENT_CALL_EXIT, .flags = CALL_FAILED, .module = script->calls.items[open].module},
                                    .call = rewrite->repeats[open]});
    for (uint32_t place = layer.enter; place < stop; place++) {
        uint32_t born = born_at(script, place);
        struct script_block block = block_of(rewrite, born);
        if (block.death >= stop)
            edit_free(&rewrite->edit,
                      is_saved(script, &layer, &block) ? MAXIMUM(start, MINIMUM(block.death, layer.backward_end))
                                                       : start,
                      rewrite->twins[born]);
        rewrite->twins[born] = 0;
    }
}

static void write_checkpoint(struct rewrite *rewrite, uint32_t index) {
    struct script *script = rewrite->script;
    struct edit *edit = &rewrite->edit;
    const struct script_call layer = script->calls.items[index];
    uint32_t start = recompute_start(script, &layer), end = MAXIMUM(start, end_of_checkpoint(script, &layer));
    struct script_block state = {RANDOM_STATE_BYTES, .device = DEVICE_CPU, .category = CATEGORY_ACTIVATION};
    uint32_t kept_state = edit_allocate(edit, layer.enter, state, 0);
    for (const struct action *input = first_input(script, &layer); input; input = next_input(input + 1)) {
        if (!is_offloaded(rewrite, input)) continue;
        struct script_block block = block_of(rewrite, input->block);
        edit_free(edit, end, copy_across(rewrite, layer.enter, block, true));
        rewrite->twins[input->block] = copy_across(rewrite, start, block, false);
    }
    repeat_forward(rewrite, index, start);
    for (const struct action *input = first_input(script, &layer); input; input = next_input(input + 1)) {
        uint32_t death = block_of(rewrite, input->block).death;
        edit_free(edit, death < layer.backward_begin ? start : MAXIMUM(start, MINIMUM(death, end)),
                  rewrite->twins[input->block]);
        rewrite->twins[input->block] = 0;
    }
    edit_free(edit, end, kept_state);
}

/* Where the autograd node began that ends by freeing a saved block at `death`. */
static uint32_t start_of_node(const struct script *script, const struct script_call *layer, uint32_t death) {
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

/* save_on_cpu copies a tensor out each time that a node saves it, and back while that node runs. */
static void round_trip(struct rewrite *rewrite, struct script_block block, uint32_t saved, uint32_t needed,
                       uint32_t done) {
    if (block.device == DEVICE_CPU) return;
    edit_free(&rewrite->edit, done, copy_across(rewrite, saved, block, true));
    edit_free(&rewrite->edit, done, copy_across(rewrite, needed, block, false));
}

/* Where the first of a call's backward nodes to do any work has done it. */
static uint32_t end_of_first_node(const struct script *script, const struct script_call *call) {
    uint32_t place = call->backward_begin;
    while (place < call->backward_end && !born_at(script, place)) place++;
    while (place < call->backward_end && born_at(script, place)) place++;
    return place;
}

/* A module with parameters saves those too, and its input, which a later node may be the last to need. */
static void offload_operands(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call call = script->calls.items[index];
    if (!call.is_leaf || call.backward_begin == NEVER || !has_weights(script, index)) return;
    uint32_t done = end_of_first_node(script, &call);
    for (uint32_t place = call.enter; place < call.exit; place++)
        if (born_at(script, place) && block_of(rewrite, born_at(script, place)).flags & SCRIPT_CAST) return;
    const struct weight *end, *weight = weights_of(script, call.node, &end);
    for (bool trained = false; weight != end; weight++) {
        const char *label = catalog_string(script->catalog, weight->label);
        if (strncmp(label, "bias ", 5) != 0)
            round_trip(rewrite, (struct script_block){weight->bytes, .device = weight->device}, call.enter + 1,
                       call.backward_begin + 1, done);
        if (!weight->trained || trained) continue;
        trained = true;
        for (const struct action *input = first_input(script, &call); input; input = next_input(input + 1)) {
            struct script_block block = block_of(rewrite, input->block);
            if (block.death >= call.backward_end)
                round_trip(rewrite, block, call.enter + 1, call.backward_begin + 1, done);
        }
    }
}

static void write_offload(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call layer = script->calls.items[index];
    for (uint32_t place = layer.backward_begin; place < layer.backward_end; place++) {
        const struct action *action = &script->actions.items[place];
        struct script_block block = block_of(rewrite, action->block);
        if (action->event.kind == EVENT_FREE && block.birth < layer.exit && block.category == CATEGORY_ACTIVATION)
            round_trip(rewrite, block, MAXIMUM(block.birth, layer.enter) + 1, start_of_node(script, &layer, place),
                       place);
    }
    for (uint32_t place = layer.enter; place < layer.exit; place++)
        if (script->actions.items[place].event.kind == EVENT_CALL_ENTER)
            offload_operands(rewrite, script->actions.items[place].call);
}

static void for_chosen(struct rewrite *rewrite, size_t call_count, void (*work)(struct rewrite *, uint32_t call)) {
    for (uint32_t call = 1; call < call_count; call++)
        if (is_chosen(rewrite, call)) work(rewrite, call);
}

void checkpoint_apply(struct script *script, const bool *chosen, bool recompute, bool offload) {
    struct rewrite rewrite = {{script}, script, chosen, recompute, offload, script->blocks.count};
    size_t call_count = script->calls.count;
    rewrite.deaths = memory_zeroed(rewrite.block_count, sizeof *rewrite.deaths);
    rewrite.twins = memory_zeroed(rewrite.block_count, sizeof *rewrite.twins);
    rewrite.repeats = memory_zeroed(call_count, sizeof *rewrite.repeats);
    for (size_t i = 0; i < rewrite.block_count; i++) rewrite.deaths[i] = script->blocks.items[i].death;

    for_chosen(&rewrite, call_count, release_saved);
    if (offload) for_chosen(&rewrite, call_count, release_inputs);
    if (recompute) for_chosen(&rewrite, call_count, hold_inputs);
    for_chosen(&rewrite, call_count, recompute ? write_checkpoint : write_offload);
    /* Last, since the steps above read the recorded frees; and first at their places, since they make room. */
    size_t later = rewrite.edit.insertions.count;
    for (uint32_t block = 1; block < rewrite.block_count; block++) {
        const struct script_block *old = &script->blocks.items[block];
        if (rewrite.deaths[block] != old->death && (recompute || old->device != DEVICE_CPU))
            edit_free(&rewrite.edit, rewrite.deaths[block], block);
    }
    edit_put_first(&rewrite.edit, later);
    edit_apply(&rewrite.edit);
    free(rewrite.deaths);
    free(rewrite.twins);
    free(rewrite.repeats);
}
