/* A run that fully_shard had sharded, at another world size. */
#include "analyze/predict/shard/shard.h"

#include "formats/event/shape.h"

#include <math.h>

/* Each parameter's rows are padded to a multiple of the world size. */
struct padding {
    double recorded, changed; /* bytes, or rows */
};

struct resharder {
    struct script *script;
    uint32_t recorded, shards;
    struct map rows;            /* of each whole parameter, by module and name */
    struct map shard_sizes;     /* from the recorded to the new: by owner and size, and by size alone */
    bool *is_unit;              /* by node */
    struct padding *unit_bytes; /* by node */
    double *factors;            /* by block; 0 where no parameter's shape tells */
};

static uint64_t name_key(const struct script *script, const struct event *role) {
    const char *label = catalog_string(script->catalog, role->role.label);
    return map_mix(map_hash(label, strcspn(label, " "))) + role->module;
}

static struct padding padded_rows(const struct resharder *resharder, uint64_t rows) {
    return (struct padding){ceil((double)rows / resharder->recorded) * resharder->recorded,
                            ceil((double)rows / resharder->shards) * resharder->shards};
}

static uint32_t unit_of(const struct resharder *resharder, uint32_t node) {
    while (node && !resharder->is_unit[node]) node = resharder->script->tree->nodes.items[node].parent;
    return node;
}

static bool is_role(const struct action *action, enum category category) {
    return action->event.kind == EVENT_ROLE && action->block && action->event.role.category == category;
}

static void note_whole(struct resharder *resharder, const struct action *action) {
    const struct script *script = resharder->script;
    const struct script_block *block = &script->blocks.items[action->block];
    uint64_t rows = shape_parse(catalog_string(script->catalog, action->event.role.label)).rows;
    struct padding padding = padded_rows(resharder, rows);
    /* The FSDP wrapper's parameters share one flat block, whose padding is next to nothing. */
    if (!rows || action->event.role.offset || fmod((double)block->size, padding.recorded) != 0 ||
        (action->event.size && (double)action->event.size * padding.recorded != (double)block->size * (double)rows))
        return;
    double factor = resharder->factors[action->block] = padding.changed / padding.recorded;
    if (map_put(&resharder->rows, name_key(script, &action->event), rows)) return;
    struct padding *unit = &resharder->unit_bytes[unit_of(resharder, block->node)];
    unit->recorded += (double)block->size;
    unit->changed += (double)block->size * factor;
}

static void note_shard(struct resharder *resharder, const struct action *action) {
    const struct script_block *block = &resharder->script->blocks.items[action->block];
    uint64_t rows = map_get(&resharder->rows, name_key(resharder->script, &action->event));
    if (!rows) return;
    struct padding padding = padded_rows(resharder, rows);
    uint64_t size = (uint64_t)ceil((double)block->size * padding.changed * resharder->recorded / padding.recorded /
                                   resharder->shards);
    map_put(&resharder->shard_sizes, script_size_key(block->node, block->size), size);
    map_put(&resharder->shard_sizes, script_size_key(0, block->size), size);
}

/* One that is freed in set-up is the whole parameter, before it was sharded. */
static bool is_parameters_shard(const struct script *script, const struct script_block *block) {
    return block->flags & SCRIPT_ROLE && block->category == CATEGORY_PARAMETER &&
           (block->death == NEVER || script->actions.items[block->death].iteration);
}

static uint64_t new_size(const struct resharder *resharder, uint32_t index) {
    const struct script *script = resharder->script;
    const struct script_block *block = &script->blocks.items[index];
    const struct padding *unit = &resharder->unit_bytes[unit_of(resharder, block->node)];
    double size = (double)block->size, unit_factor = unit->recorded > 0 ? unit->changed / unit->recorded : 1;
    if (resharder->factors[index] > 0) return (uint64_t)llround(size * resharder->factors[index]);
    if (block->category == CATEGORY_ALL_GATHER || block->category == CATEGORY_REDUCE_SCATTER)
        return (uint64_t)llround(size * unit_factor);
    double share = size * resharder->recorded / resharder->shards;
    if (block->flags & SCRIPT_ROLE && block->category == CATEGORY_GRADIENT)
        return (uint64_t)llround(share * unit_factor);
    if (!is_parameters_shard(script, block) && !shard_belongs_to_optimizer(script, block)) return block->size;
    uint64_t known = map_get(&resharder->shard_sizes, script_size_key(block->node, block->size));
    if (!known) known = map_get(&resharder->shard_sizes, script_size_key(0, block->size));
    return known ? known : (uint64_t)ceil(share);
}

void shard_resize(struct script *script, uint32_t recorded, uint32_t shards) {
    struct resharder resharder = {script, recorded, shards};
    resharder.is_unit = memory_zeroed(script->tree->nodes.count + 1, sizeof *resharder.is_unit);
    resharder.unit_bytes = memory_zeroed(script->tree->nodes.count + 1, sizeof *resharder.unit_bytes);
    resharder.factors = memory_zeroed(script->blocks.count, sizeof *resharder.factors);
    array_each (block, &script->blocks) resharder.is_unit[block->node] |= block->category == CATEGORY_ALL_GATHER;
    array_each (action, &script->actions) {
        if (is_role(action, CATEGORY_UNSHARDED_PARAMETER)) note_whole(&resharder, action);
    }
    array_each (action, &script->actions) {
        if (is_role(action, CATEGORY_PARAMETER) && is_parameters_shard(script, &script->blocks.items[action->block]))
            note_shard(&resharder, action);
    }
    for (uint32_t index = 1; index < script->blocks.count; index++) {
        struct script_block *block = &script->blocks.items[index];
        uint64_t size = new_size(&resharder, index);
        resharder.factors[index] = block->size ? (double)size / (double)block->size : 1;
        if (size != block->size) block->address = 0;
        block->size = size;
    }
    array_each (action, &script->actions) {
        if (action->event.kind != EVENT_ROLE || !action->block) continue;
        action->event.size = (uint64_t)((double)action->event.size * resharder.factors[action->block]);
        action->event.role.offset = (uint64_t)((double)action->event.role.offset * resharder.factors[action->block]);
    }
    map_clear(&resharder.rows);
    map_clear(&resharder.shard_sizes);
    free(resharder.is_unit);
    free(resharder.unit_bytes);
    free(resharder.factors);
}
