/* A first iteration runs without the optimizer's state, so alone it understates every later one. */
#include "analyze/predict/script/script.h"

struct repeater {
    struct script *script;
    uint32_t first, end; /* the iteration that is copied */
    size_t block_count;
    uint32_t *blocks, *calls; /* each one's copy */
};

static bool is_left_over(const struct repeater *repeater, const struct script_block *block) {
    return block->birth >= repeater->first && block->birth < repeater->end && block->death == NEVER &&
           !block_is_state(block);
}

/* `only` is NULL for all. */
static void free_left_over(struct repeater *repeater, const struct map *only, enum phase phase) {
    for (uint32_t block = 1; block < repeater->block_count; block++)
        if (is_left_over(repeater, &repeater->script->blocks.items[block]) && (!only || map_get(only, block)))
            script_append(repeater->script, (struct action){{EVENT_FREE}, block, .phase = phase});
}

static void copy_action(struct repeater *repeater, struct action action) {
    struct script *script = repeater->script;
    struct script_block block = script->blocks.items[action.block];
    enum event_kind kind = action.event.kind;
    if (kind == EVENT_ALLOCATE && !block_is_state(&block))
        repeater->blocks[action.block] = script_add_block(script, block);
    if (kind == EVENT_CALL_ENTER) {
        struct script_call call = script->calls.items[action.call];
        call.origin = repeater->calls[call.origin];
        repeater->calls[action.call] = script_add_call(script, call);
    }
    if (repeater->blocks[action.block])
        action.block = repeater->blocks[action.block];
    else if (event_is(&action.event, EVENTS_EMPTY | EVENTS_OF_MEMORY) || kind == EVENT_OPTIMIZER)
        return;
    action.call = repeater->calls[action.call];
    script_append(script, action);
}

void repeat_iteration(struct script *script, const struct map *freed_early) {
    struct repeater repeater = {script, .block_count = script->blocks.count};
    script_iteration(script, script->last_iteration, &repeater.first, &repeater.end);
    repeater.blocks = memory_zeroed(script->blocks.count, sizeof *repeater.blocks);
    repeater.calls = memory_zeroed(script->calls.count, sizeof *repeater.calls);
    script->last_iteration++;
    free_left_over(&repeater, freed_early, PHASE_OTHER);
    for (uint32_t place = repeater.first; place < repeater.end; place++) {
        struct action action = script->actions.items[place];
        /* The last loss, outputs and gradients are gone at the latest when their successors are made. */
        if (action.event.kind == EVENT_BACKWARD_BEGIN) free_left_over(&repeater, NULL, PHASE_FORWARD);
        copy_action(&repeater, action);
    }
    free(repeater.blocks);
    free(repeater.calls);
    script->repeated = true;
    script_index(script);
}
