#include "analyze/predict/script/script.h"

static int by_user(const void *a, const void *b) {
    const struct weight *left = a, *right = b;
    if (left->user != right->user) return COMPARE(left->user, right->user);
    return left->module != right->module ? COMPARE(left->module, right->module) : COMPARE(left->block, right->block);
}

const struct weight *weights_of(const struct script *script, uint32_t node, const struct weight **end) {
    size_t low = 0, high = script->weights.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (script->weights.items[middle].user < node)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < script->weights.count && script->weights.items[high].user == node) high++;
    *end = high ? &script->weights.items[high] : script->weights.items;
    return low ? &script->weights.items[low] : script->weights.items;
}

const struct weight *weights_matrix(const struct script *script, uint32_t node) {
    const struct weight *end, *weight = weights_of(script, node, &end);
    while (weight != end && weight->shape.rank != 2) weight++;
    return weight != end ? weight : NULL;
}

/* A parameter that moved, as to another device, is stated again; its latest place counts. */
static void gather(struct script *script) {
    struct map places = {0}, trained = {0}, storages = {0};
    array_each (action, &script->actions) {
        const struct event *event = &action->event;
        if (event->kind != EVENT_ROLE) continue;
        uint32_t node = tree_node_of(script->tree, event->module);
        const struct script_block *block = &script->blocks.items[action->block];
        uint64_t bytes = event->size ? event->size : block->size;
        if (event->role.category == CATEGORY_GRADIENT) map_put(&trained, script_size_key(node, bytes), 1);
        if (event->role.category != CATEGORY_PARAMETER) continue;
        uint64_t key = event->role.label ? script_size_key(event->module, event->role.label) : ~(uint64_t)action->block;
        if (!map_get(&places, key)) {
            array_resize(&script->weights, script->weights.count + 1);
            map_put(&places, key, script->weights.count);
        }
        uint64_t storage = map_mix(action->block ? action->block : event->address) + event->role.offset;
        if (!map_get(&storages, storage)) map_put(&storages, storage, map_get(&places, key));
        script->weights.items[map_get(&places, key) - 1] =
            (struct weight){bytes,
                            shape_parse(catalog_string(script->catalog, event->role.label)),
                            action->block,
                            event->module,
                            node,
                            node,
                            (uint32_t)event->role.label,
                            action->block ? block->device : event->device,
                            .tied = map_get(&storages, storage) != map_get(&places, key)};
    }
    array_each (weight, &script->weights) {
        uint32_t owner = weight->tied && weight->block ? script->blocks.items[weight->block].node : weight->node;
        weight->trained = map_get(&trained, script_size_key(owner, weight->bytes)) != 0;
    }
    map_clear(&places);
    map_clear(&trained);
    map_clear(&storages);
}

static void find_users(struct script *script) {
    bool *called = memory_zeroed(script->tree->nodes.count + 1, sizeof *called);
    array_each (call, &script->calls) called[call->node] = true;
    size_t kept = 0;
    array_each (weight, &script->weights) {
        /* One that was freed before training began was replaced by another type or a shard. */
        uint32_t death = script->blocks.items[weight->block].death;
        if (death != NEVER && !script->actions.items[death].iteration) continue;
        while (!called[weight->user]) weight->user = script->tree->nodes.items[weight->user].parent;
        script->weights.items[kept++] = *weight;
    }
    script->weights.count = kept;
    array_sort(&script->weights, by_user);
    free(called);
}

/* A call's first block of half a float32 parameter's size, unless the call returns it. */
static void mark_casts(struct script *script) {
    uint32_t *last_cast_by = memory_zeroed(script->weights.count + 1, sizeof *last_cast_by);
    array_each (block, &script->blocks) {
        if (!block->holder || block->holder != block->call || block->flags & SCRIPT_ROLE) continue;
        const struct weight *end, *weight = weights_of(script, script->calls.items[block->call].node, &end);
        for (; weight != end; weight++) {
            uint32_t *caster = &last_cast_by[weight - script->weights.items];
            const char *label = catalog_string(script->catalog, weight->label);
            if (block->size * 2 != weight->bytes || *caster == block->call || (*label && !strstr(label, " float32[")))
                continue;
            *caster = block->call;
            block->flags |= SCRIPT_CAST | (weight->trained ? SCRIPT_CACHED : 0);
            break;
        }
    }
    free(last_cast_by);
}

void weights_find(struct script *script) {
    script->weights.count = 0;
    gather(script);
    find_users(script);
    mark_casts(script);
}
