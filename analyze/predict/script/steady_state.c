#include "analyze/predict/script/steady_state.h"

struct steady_state steady_state_find(const struct script *script, unsigned device) {
    struct steady_state steady = {0};
    script_iteration(script, script->last_iteration, &steady.first, &steady.end);
    struct map waiting = {0}; /* by site, the newest block that the iteration frees and that has no successor yet */
    uint32_t *older = memory_zeroed(script->blocks.count, sizeof *older);
    for (uint32_t place = 0; place < steady.first; place++) {
        uint32_t index = script->actions.items[place].block;
        const struct script_block *block = &script->blocks.items[index];
        if (block->birth == place && block->device == device && block->death >= steady.first &&
            block->death < steady.end)
            older[index] = (uint32_t)map_put(&waiting, script_size_key(block->stack, block->size), index);
    }
    for (uint32_t place = steady.end; place-- > steady.first;) {
        uint32_t index = script->actions.items[place].block;
        const struct script_block *block = &script->blocks.items[index];
        if (block->birth != place || block->device != device || block->death < steady.end) continue;
        uint32_t earlier = (uint32_t)map_remove(&waiting, script_size_key(block->stack, block->size));
        if (older[earlier]) map_put(&waiting, script_size_key(block->stack, block->size), older[earlier]);
        if (earlier) *array_push(&steady.successions) = (struct succession){earlier, index};
    }
    map_clear(&waiting);
    free(older);
    return steady;
}
