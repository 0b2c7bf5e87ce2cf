/* When each block dies, once the chosen layers no longer save it on its device. */
#include "analyze/predict/checkpoint/internal.h"

static void die_by(struct rewrite *rewrite, uint32_t block, uint32_t place) {
    rewrite->deaths[block] = MINIMUM(rewrite->deaths[block], place);
}

static void infer_saved(struct rewrite *rewrite, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call *layer = &script->calls.items[index];
    for (uint32_t place = layer->enter; place < layer->exit; place++) {
        uint32_t born = script_born_at(script, place);
        const struct script_block *block = &script->blocks.items[born];
        if (!born || !lifetime_is_saved(script, layer, block)) continue;
        if (!rewrite->recompute && lifetime_is_cached_key(script, block)) continue;
        /* An output stays for whatever took it, whose backward pass comes just before the layer's. */
        bool stays_inside = block->holder && script_within(script, block->holder, index);
        die_by(rewrite, born, stays_inside ? lifetime_unsaved(script, block) : layer->backward_begin);
    }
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
static void infer_inputs(struct rewrite *rewrite) {
    const struct script *script = rewrite->script;
    bool *taken = find_taken_elsewhere(rewrite), *in_layer = memory_zeroed(script->actions.count + 1, sizeof *in_layer);
    for (uint32_t call = 1; call < script->calls.count; call++) {
        const struct script_call *layer = &script->calls.items[call];
        if (is_chosen(rewrite, call) && !saves_cover(&rewrite->saves, layer))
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

/* Where the block would go if autograd did not hold it, or NEVER if that is not before its recorded death. */
static uint32_t unsaved_death(const struct rewrite *rewrite, uint32_t layer, uint32_t index) {
    const struct script *script = rewrite->script;
    const struct script_call *call = &script->calls.items[layer];
    const struct script_block *block = &script->blocks.items[index];
    uint32_t let_go = rewrite->saves.let_go[index];
    bool stays_inside = block->holder && script_within(script, block->holder, layer);
    if (!stays_inside || let_go <= call->exit) return let_go;
    bool is_cached = lifetime_is_cached_key(script, block);
    bool is_inferred = is_cached ? rewrite->recompute : let_go == NEVER && lifetime_is_saved(script, call, block);
    return is_inferred ? lifetime_unsaved(script, block) : let_go;
}

/* A block goes when Python and the last node outside the chosen layers are both done with it. */
static void release_recorded(struct rewrite *rewrite) {
    const struct script *script = rewrite->script;
    const struct saves *saves = &rewrite->saves;
    uint32_t *ends = memory_zeroed(rewrite->block_count, sizeof *ends);
    bool *is_gone = memory_zeroed(saves->used.count + 1, sizeof *is_gone);
    for (uint32_t call = 1; call < rewrite->call_count; call++) {
        const struct script_call *layer = &script->calls.items[call];
        if (!is_chosen(rewrite, call) || !saves_cover(saves, layer)) continue;
        struct save_range made = saves_made_by(saves, layer), used = saves_used_by(saves, layer);
        array_each (save, &made)
            ends[save->block] = MAXIMUM(ends[save->block], unsaved_death(rewrite, call, save->block));
        array_each (use, &used) is_gone[use - saves->used.items] = true;
    }
    array_each (use, &saves->used) {
        if (ends[use->block] && !is_gone[use - saves->used.items])
            ends[use->block] = MAXIMUM(ends[use->block], use->released);
    }
    for (uint32_t block = 1; block < rewrite->block_count; block++)
        if (ends[block]) die_by(rewrite, block, ends[block]);
    free(ends);
    free(is_gone);
}

static void hold_inputs(struct rewrite *rewrite, uint32_t index) {
    const struct script_call *layer = &rewrite->script->calls.items[index];
    uint32_t end = recompute_end(rewrite, layer);
    for (const struct action *input = first_input(rewrite->script, layer); input; input = next_input(input + 1)) {
        if (!is_offloaded(rewrite, input) && rewrite->deaths[input->block] < end) rewrite->deaths[input->block] = end;
    }
}

void release_blocks(struct rewrite *rewrite) {
    release_recorded(rewrite);
    for (uint32_t call = 1; call < rewrite->call_count; call++)
        if (is_chosen(rewrite, call) && !saves_cover(&rewrite->saves, &rewrite->script->calls.items[call]))
            infer_saved(rewrite, call);
    if (rewrite->offload) infer_inputs(rewrite);
    for (uint32_t call = 1; rewrite->recompute && call < rewrite->call_count; call++)
        if (is_chosen(rewrite, call)) hold_inputs(rewrite, call);
}
