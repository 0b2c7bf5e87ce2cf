/* Writes a layer's recomputation into its backward pass. */
#include "analyze/predict/checkpoint/internal.h"

enum { RANDOM_STATE_BYTES = 5056 }; /* the CPU generator's, which every checkpoint keeps for its recomputation */

/* It starts when the first node unpacks a saved tensor. */
static uint32_t start_of(const struct rewrite *rewrite, const struct script_call *layer) {
    if (!saves_cover(&rewrite->saves, layer)) return lifetime_recompute_start(rewrite->script, layer);
    return saves_used_by(&rewrite->saves, layer).items[0].place;
}

/* It stops early, at the last tensor that the forward pass saved. */
static uint32_t stop_of(const struct rewrite *rewrite, const struct script_call *layer) {
    if (!saves_cover(&rewrite->saves, layer)) return lifetime_recompute_stop(rewrite->script, layer);
    struct save_range made = saves_made_by(&rewrite->saves, layer);
    return array_last(&made)->place;
}

uint32_t recompute_end(const struct rewrite *rewrite, const struct script_call *layer) {
    if (!saves_cover(&rewrite->saves, layer)) return lifetime_of_checkpoint(rewrite->script, layer);
    struct save_range used = saves_used_by(&rewrite->saves, layer);
    return array_last(&used)->released;
}

/* A recomputed tensor goes as the last node to use it returns; 0 is at once. */
static uint32_t death_of_twin(const struct rewrite *rewrite, const struct script_call *layer, uint32_t index) {
    const struct script_block *block = &rewrite->script->blocks.items[index];
    if (saves_cover(&rewrite->saves, layer)) {
        const struct save *use = saves_last_of(saves_used_by(&rewrite->saves, layer), index);
        if (use) return use->returned;
        return saves_last_of(saves_made_by(&rewrite->saves, layer), index) ? recompute_end(rewrite, layer) : 0;
    }
    if (block->birth > layer->enter) return lifetime_recomputed(rewrite->script, layer, block);
    return block->death < layer->backward_begin ? 0 : MINIMUM(block->death, recompute_end(rewrite, layer));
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
    uint32_t stop = stop_of(rewrite, &layer), open = 0, thread = script->actions.items[layer.enter].event.thread;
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
        if (born && block_of(rewrite, born).death >= stop)
            edit_free(&rewrite->edit, MAXIMUM(start, death_of_twin(rewrite, &layer, born)), rewrite->twins[born]);
        rewrite->twins[born] = 0;
    }
}

void recompute_write(struct rewrite *rewrite, uint32_t index) {
    struct script *script = rewrite->script;
    struct edit *edit = &rewrite->edit;
    const struct script_call layer = script->calls.items[index];
    uint32_t start = start_of(rewrite, &layer), end = MAXIMUM(start, recompute_end(rewrite, &layer));
    struct script_block state = {RANDOM_STATE_BYTES, .device = DEVICE_CPU, .category = CATEGORY_ACTIVATION};
    uint32_t kept_state = edit_allocate(edit, layer.enter, state, 0);
    for (const struct action *input = first_input(script, &layer); input; input = next_input(input + 1)) {
        if (!is_offloaded(rewrite, input)) continue;
        struct script_block block = block_of(rewrite, input->block);
        edit_free(edit, end, offload_copy(rewrite, layer.enter, block, true));
        rewrite->twins[input->block] = offload_copy(rewrite, start, block, false);
    }
    repeat_forward(rewrite, index, start);
    for (const struct action *input = first_input(script, &layer); input; input = next_input(input + 1)) {
        edit_free(edit, MAXIMUM(start, death_of_twin(rewrite, &layer, input->block)), rewrite->twins[input->block]);
        rewrite->twins[input->block] = 0;
    }
    edit_free(edit, end, kept_state);
}
