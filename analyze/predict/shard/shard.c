#include "analyze/predict/shard/shard.h"

#include "analyze/predict/script/edit.h"

enum { SMALLEST_SHARDED = 16 }; /* below this it is a scalar, such as Adam's count of steps */

uint64_t shard_bytes(const struct weight *weight, uint32_t shards) {
    uint64_t rows = weight->shape.rows;
    if (!rows || weight->bytes % rows) return DIVIDE_UP(weight->bytes, shards);
    return weight->bytes / rows * DIVIDE_UP(rows, shards);
}

static uint32_t *find_units(const struct script *script, const struct layers *layers) {
    const struct tree *tree = script->tree;
    uint32_t *units = memory_zeroed(tree->nodes.count + 1, sizeof *units);
    array_each (layer, layers) {
        uint32_t root = tree_ancestor(tree, layer->node, 1);
        units[layer->node] = layer->node;
        units[root] = root;
    }
    for (uint32_t node = 1; node < tree->nodes.count; node++)
        if (!units[node]) units[node] = units[tree->nodes.items[node].parent];
    return units;
}

bool shard_belongs_to_optimizer(const struct script *script, const struct script_block *block) {
    return block->birth != NEVER && block->size >= SMALLEST_SHARDED && block->category != CATEGORY_WORKSPACE &&
           (block->category == CATEGORY_OPTIMIZER || script->actions.items[block->birth].phase == PHASE_OPTIMIZER);
}

static void resize(struct script_block *block, uint64_t size) {
    block->size = size;
    block->address = 0;
}

static void shard_optimizer(struct script *script, const struct shard_units *units) {
    struct map sizes = {0};
    array_each (weight, &script->weights) {
        if (units->of_node[weight->node] && weight->bytes)
            map_put(&sizes, weight->bytes, shard_bytes(weight, units->shards));
    }
    array_each (block, &script->blocks) {
        if (!shard_belongs_to_optimizer(script, block) || (block->node && !units->of_node[block->node])) continue;
        uint64_t size = map_get(&sizes, block->size);
        resize(block, size ? size : DIVIDE_UP(block->size, units->shards));
    }
    map_clear(&sizes);
}

/* The model is whole until fully_shard is called, which is before the optimizer is made. */
static uint32_t sharding_place(const struct script *script) {
    uint32_t built = 0, place;
    array_each (weight, &script->weights) {
        if (weight->block) built = MAXIMUM(built, script->blocks.items[weight->block].birth);
    }
    for (place = built; place < script->actions.count; place++) {
        enum event_kind kind = script->actions.items[place].event.kind;
        if (kind == EVENT_OPTIMIZER || kind == EVENT_CALL_ENTER || kind == EVENT_MICROBATCH_BEGIN) break;
    }
    return place;
}

/* Returns the block that was the whole parameter. */
static uint32_t shard_weight(struct edit *edit, struct weight *weight, uint32_t shards, uint32_t place) {
    struct script *script = edit->script;
    struct script_block whole = script->blocks.items[weight->block];
    struct script_block part = {shard_bytes(weight, shards), .stack = whole.stack,           .node = weight->node,
                                .device = weight->device,    .category = CATEGORY_PARAMETER, .flags = SCRIPT_ROLE};
    uint32_t shard = edit_allocate(edit, place, part, weight->module);
    edit_free(edit, whole.death, shard);
    uint32_t replaced = weight->block;
    weight->block = shard;
    return replaced;
}

/* fully_shard lets go of a unit's whole parameters when it has sharded them all. */
static void shard_units_of(struct edit *edit, const struct shard_units *units, uint32_t place, bool roots) {
    struct script *script = edit->script;
    ARRAY(uint32_t) replaced = {0};
    uint32_t current = 0;
    array_each (weight, &script->weights) {
        uint32_t unit = units->of_node[weight->node];
        if (!unit || weight->tied || roots != !script->tree->nodes.items[unit].parent) continue;
        while (unit != current && replaced.count) edit_free(edit, place, replaced.items[--replaced.count]);
        current = unit;
        uint32_t whole = shard_weight(edit, weight, units->shards, place);
        *array_push(&replaced) = whole;
    }
    array_each (block, &replaced) edit_free(edit, place, *block);
    array_clear(&replaced);
}

/* The layers first, and then what is left to the roots. */
static void shard_weights(struct script *script, const struct shard_units *units) {
    struct edit edit = {script};
    uint32_t place = sharding_place(script);
    shard_units_of(&edit, units, place, false);
    shard_units_of(&edit, units, place, true);
    /* DDP's buckets go, and so do the copies that fully_shard makes on a lone rank. */
    for (uint32_t i = 1; i < script->blocks.count; i++) {
        struct script_block *block = &script->blocks.items[i];
        if (block->category == CATEGORY_UNSHARDED_GRADIENT) block->category = CATEGORY_GRADIENT;
        if (block->birth != NEVER &&
            (block->category >= CATEGORY_UNSHARDED_PARAMETER ||
             (block->category == CATEGORY_GRADIENT && script->actions.items[block->birth].phase != PHASE_BACKWARD)))
            edit_drop_block(&edit, i);
    }
    edit_apply(&edit);
}

/* The recorded ranges were those of whole tensors. */
static void widen_roles(struct script *script) {
    array_each (action, &script->actions) {
        if (action->event.kind == EVENT_ROLE && action->event.size > script->blocks.items[action->block].size &&
            action->block)
            action->event.size = action->event.role.offset = 0;
    }
}

uint64_t shard_apply(struct script *script, const struct layers *layers, uint32_t shards, bool pipelined) {
    struct shard_units units = {find_units(script, layers), shards, pipelined};
    shard_optimizer(script, &units);
    shard_weights(script, &units);
    uint64_t received = collectives_add(script, &units);
    widen_roles(script);
    free(units.of_node);
    return received;
}
