/* Undoes recorded checkpointing: what a recomputation keeps, its forward pass would have kept. */
#include "analyze/predict/checkpoint/undo.h"

enum { LOOK_AHEAD = 64 }; /* allocations, for the forward twin of a recomputed one */

static bool same_site(const struct script *script, const struct script_block *a, const struct script_block *b) {
    const struct frame *left = catalog_frame(script->catalog, a->stack),
                       *right = catalog_frame(script->catalog, b->stack);
    return a->size == b->size && a->device == b->device && left->file == right->file && left->line == right->line;
}

static uint32_t find_twin(struct undo *undo, const struct script_block *block, uint32_t *cursor) {
    const struct script *script = undo->script;
    const struct script_call *call = &script->calls.items[block->holder ? block->call : 0];
    uint32_t end = call->origin ? script->calls.items[call->origin].exit : (uint32_t)script->actions.count;
    for (uint32_t place = *cursor, seen = 0; place < end && seen < LOOK_AHEAD; place++) {
        const struct action *action = &script->actions.items[place];
        if (action->phase != PHASE_FORWARD) break;
        if (action->event.kind != EVENT_ALLOCATE || undo->paired[action->block]) continue;
        seen++;
        if (!same_site(script, block, &script->blocks.items[action->block])) continue;
        undo->paired[action->block] = true;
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

static void restore_block(struct undo *undo, const struct rerun *rerun, uint32_t index, uint32_t *cursor) {
    struct script *script = undo->script;
    struct script_block block = script->blocks.items[index];
    if (block.flags & SCRIPT_ROLE) return;
    uint32_t twin = find_twin(undo, &block, cursor);
    /* A reentrant recomputation's results are held through the backward pass that it starts, saved or not. */
    bool saved = block.death >= rerun->end && !(rerun->nested_end && block.death > rerun->nested_end);
    edit_drop_block(&undo->edit, index);
    if (!saved) return;
    block.flags &= ~SCRIPT_RECOMPUTED;
    block.category = CATEGORY_ACTIVATION;
    uint32_t death = block.death < undo->last_use ? undo_release_after(script, block.death) : block.death;
    if (!twin) {
        edit_free(&undo->edit, death, edit_allocate(&undo->edit, *cursor, block, 0));
        return;
    }
    undo->twins[index] = twin;
    if (block.death < undo->last_use && script->blocks.items[twin].death < rerun->first)
        edit_insert(&undo->edit, script->blocks.items[twin].death, (struct action){{EVENT_LET_GO}, twin});
    undo->deaths[twin] = MAXIMUM(undo->deaths[twin], death);
    script->blocks.items[twin].category = CATEGORY_ACTIVATION;
}

static void restore_rerun(struct undo *undo, const struct rerun *rerun) {
    struct script *script = undo->script;
    uint32_t cursor = script->calls.items[rerun->origin].enter + 1;
    for (uint32_t place = rerun->first; place < rerun->end; place++) {
        struct action *action = &script->actions.items[place];
        const struct script_call *call = &script->calls.items[action->call];
        if (action->event.kind == EVENT_CALL_ENTER && call->origin) {
            cursor = script->calls.items[call->origin].enter + 1;
            if (!call->parent) undo_offloaded_input(undo, call);
            script->actions.items[cursor - 1].event.flags |= action->event.flags & CALL_GRAD_ENABLED;
        }
        if (action->event.kind == EVENT_CALL_EXIT && call->origin) cursor = script->calls.items[call->origin].exit;
        if (action->event.kind == EVENT_ALLOCATE && script->blocks.items[action->block].flags & SCRIPT_RECOMPUTED)
            restore_block(undo, rerun, action->block, &cursor);
        if (call->recomputed && action->event.kind != EVENT_BACKWARD_MARKER) edit_drop(&undo->edit, place);
        if (action->event.kind == EVENT_SAVE || action->event.kind == EVENT_LET_GO) edit_drop(&undo->edit, place);
        if (place > rerun->first) action->event.time = 0;
    }
    if (rerun->first >= undo->last_use) release_inferred_inputs(undo, rerun->origin);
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
            (kind == EVENT_ALLOCATE || event_is(&action->event, EVENTS_OF_PASS | EVENTS_OF_OPTIMIZER))) {
            if (kind == EVENT_BACKWARD_BEGIN) rerun.nested_end = script_backward_end(script, rerun.end);
            break;
        }
        open += (kind == EVENT_CALL_ENTER) - (kind == EVENT_CALL_EXIT && open);
        if (kind == EVENT_CALL_ENTER && !rerun.origin) rerun.origin = script->calls.items[action->call].origin;
    }
    return rerun;
}

/* The generators' states, the host's copies of inputs, and the nested backward passes of reentrant checkpointing. */
static void drop_machinery(struct undo *undo) {
    struct script *script = undo->script;
    unsigned depth = 0;
    for (uint32_t place = 0; place < script->actions.count; place++) {
        struct action *action = &script->actions.items[place];
        enum event_kind kind = action->event.kind;
        if ((kind == EVENT_BACKWARD_BEGIN && depth++) || (kind == EVENT_BACKWARD_END && depth && --depth))
            edit_drop(&undo->edit, place);
        if (undo_is_checkpoints_own(script, &action->event)) edit_drop(&undo->edit, place);
        if (kind == EVENT_UNPACK && undo->twins[action->block]) action->block = undo->twins[action->block];
        while (kind == EVENT_BACKWARD_MARKER && script->calls.items[action->call].recomputed) {
            const struct script_call *call = &script->calls.items[action->call];
            action->call = call->origin ? call->origin : call->parent;
        }
        if (kind == EVENT_ALLOCATE && !device_is_accelerator(script->blocks.items[action->block].device) &&
            (checkpoint_copies_generator(script, action->event.stack) ||
             script_stack_has(script, action->event.stack, GRAPH_FILE, "pack_to_cpu")) &&
            script_stack_has(script, action->event.stack, CHECKPOINT_FILE, NULL)) {
            edit_drop_block(&undo->edit, action->block);
            script->blocks.items[action->block].flags &= ~SCRIPT_RECOMPUTED;
        }
    }
}

bool checkpoint_undo(struct script *script) {
    size_t block_count = script->blocks.count;
    struct undo undo = {{script},
                        script,
                        memory_zeroed(block_count, sizeof *undo.deaths),
                        memory_zeroed(block_count, sizeof *undo.twins),
                        memory_zeroed(block_count, sizeof *undo.paired)};
    for (size_t i = 0; i < block_count; i++) undo.deaths[i] = script->blocks.items[i].death;
    release_recorded_inputs(&undo);
    bool all_recorded = true;
    for (uint32_t place = 0; place < script->actions.count; place++) {
        if (!is_recomputing(script, &script->actions.items[place])) continue;
        struct rerun rerun = rerun_from(script, place);
        if (rerun.origin) restore_rerun(&undo, &rerun);
        all_recorded &= rerun.first < undo.last_use;
        place = rerun.end - 1;
    }
    drop_machinery(&undo);
    for (uint32_t block = 1; block < block_count; block++)
        if (undo.deaths[block] != script->blocks.items[block].death) edit_free(&undo.edit, undo.deaths[block], block);
    edit_apply(&undo.edit);
    free(undo.deaths);
    free(undo.twins);
    free(undo.paired);
    return all_recorded;
}
