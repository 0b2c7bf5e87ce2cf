#include "analyze/whatif/checkpoint.h"

#include "analyze/whatif/edit.h"
#include "analyze/whatif/layers.h"
#include "analyze/whatif/lifetime.h"

enum { RANDOM_STATE_BYTES = 5056 }; /* the CPU generator's, which every checkpoint keeps for its recomputation */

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

static void die_by(struct rewrite *rewrite, uint32_t block, uint32_t place) {
    rewrite->deaths[block] = MINIMUM(rewrite->deaths[block], place);
}

static bool is_direct_input(const struct action *action) { return !(action->event.flags & TENSOR_KEYWORD); }

static void release_saved(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call *layer = &script->calls.items[index];
    for (uint32_t place = layer->enter; place < layer->exit; place++) {
        uint32_t born = script_born_at(script, place);
        const struct script_block *block = &script->blocks.items[born];
        if (!born || !lifetime_is_saved(script, layer, block)) continue;
        /* An output stays for whatever took it, whose backward pass comes just before the layer's. */
        bool stays_inside = block->holder && script_within(script, block->holder, index);
        die_by(rewrite, born, stays_inside ? lifetime_unsaved(script, block) : layer->backward_begin);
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

/* Marks the blocks that are taken by a call that has nothing to do with the chosen layers, and so may be saved. */
static bool *find_taken_elsewhere(const struct rewrite *rewrite) {
    const struct script *script = rewrite->script;
    bool *inside = memory_zeroed(script->calls.count, sizeof *inside),
         *around = memory_zeroed(script->calls.count, sizeof *around);
    for (uint32_t call = 1; call < script->calls.count; call++) {
        uint32_t parent = script->calls.items[call].parent;
        inside[call] = inside[parent] || is_chosen(rewrite, call);
        for (; inside[call] && parent && !around[parent]; parent = script->calls.items[parent].parent)
            around[parent] = true;
    }
    bool *taken = memory_zeroed(script->blocks.count, sizeof *taken);
    array_each (action, &script->actions) {
        if (action->event.kind == EVENT_CALL_INPUT && !inside[action->call] && !around[action->call] &&
            script->calls.items[action->call].backward_begin != NEVER &&
            script->calls.items[action->call].parent == script->blocks.items[action->block].holder)
            taken[action->block] = true;
    }
    free(inside);
    free(around);
    return taken;
}

/* One that the model returns is in use until then. */
static uint32_t end_of_use(const struct script *script, const struct script_block *block, uint32_t taker) {
    while (script->calls.items[taker].parent != block->holder && script->calls.items[taker].parent)
        taker = script->calls.items[taker].parent;
    return script->calls.items[MAXIMUM(taker, block->consumer)].exit + 1;
}

/* An input that only offloading layers save leaves the device when its last taker has returned. */
static void release_inputs(struct rewrite *rewrite) {
    const struct script *script = rewrite->script;
    bool *taken = find_taken_elsewhere(rewrite), *in_layer = memory_zeroed(script->actions.count + 1, sizeof *in_layer);
    for (uint32_t call = 1; call < script->calls.count; call++) {
        const struct script_call *layer = &script->calls.items[call];
        if (is_chosen(rewrite, call))
            memset(in_layer + layer->backward_begin, true, layer->backward_end - layer->backward_begin);
    }
    array_each (input, &script->actions) {
        const struct script_block *block = &script->blocks.items[input->block];
        if (input->event.kind == EVENT_CALL_INPUT && is_chosen(rewrite, input->call) && is_offloaded(rewrite, input) &&
            block->category == CATEGORY_ACTIVATION && block->death != NEVER && in_layer[block->death] &&
            !taken[input->block])
            die_by(rewrite, input->block, end_of_use(script, block, input->call));
    }
    free(taken);
    free(in_layer);
}

static void hold_inputs(struct rewrite *rewrite, uint32_t index) {
    const struct script_call *layer = &rewrite->script->calls.items[index];
    uint32_t end = lifetime_of_checkpoint(rewrite->script, layer);
    for (const struct action *input = first_input(rewrite->script, layer); input; input = next_input(input + 1)) {
        if (!is_offloaded(rewrite, input) && rewrite->deaths[input->block] < end - 1)
            rewrite->deaths[input->block] = end;
    }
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
    uint32_t stop = lifetime_recompute_stop(script, &layer), open = 0,
             thread = script->actions.items[layer.enter].event.thread;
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
        uint32_t born = script_born_at(script, place);
        struct script_block block = block_of(rewrite, born);
        if (block.death >= stop)
            edit_free(&rewrite->edit, MAXIMUM(start, lifetime_recomputed(script, &layer, &block)),
                      rewrite->twins[born]);
        rewrite->twins[born] = 0;
    }
}

static void write_checkpoint(struct rewrite *rewrite, uint32_t index) {
    struct script *script = rewrite->script;
    struct edit *edit = &rewrite->edit;
    const struct script_call layer = script->calls.items[index];
    uint32_t start = lifetime_recompute_start(script, &layer),
             end = MAXIMUM(start, lifetime_of_checkpoint(script, &layer));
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

/* save_on_cpu copies a tensor out each time that a node saves it, and back while that node runs. */
static void round_trip(struct rewrite *rewrite, struct script_block block, uint32_t saved, uint32_t needed,
                       uint32_t done) {
    if (block.device == DEVICE_CPU) return;
    edit_free(&rewrite->edit, done, copy_across(rewrite, saved, block, true));
    edit_free(&rewrite->edit, done, copy_across(rewrite, needed, block, false));
}

/* A module with parameters saves those too, and its input, which a later node may be the last to need. */
static void offload_operands(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call call = script->calls.items[index];
    if (!call.is_leaf || call.backward_begin == NEVER || !script_has_weights(script, index)) return;
    uint32_t done = lifetime_first_node_end(script, &call);
    for (uint32_t place = call.enter; place < call.exit; place++)
        if (script_born_at(script, place) && block_of(rewrite, script_born_at(script, place)).flags & SCRIPT_CAST)
            return;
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
            round_trip(rewrite, block, MAXIMUM(block.birth, layer.enter) + 1,
                       lifetime_node_start(script, &layer, place), place);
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
    if (offload) release_inputs(&rewrite);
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
