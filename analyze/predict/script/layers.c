#include "analyze/predict/script/layers.h"

#include "formats/base/text.h"

static bool is_whole_forward(const struct script_call *call) {
    return call->enter != NEVER && call->exit != NEVER && !call->recomputed;
}

bool call_is_outermost_of_node(const struct script *script, const struct script_call *call) {
    return is_whole_forward(call) && (!call->parent || script->calls.items[call->parent].node != call->node);
}

static uint64_t nodes_made(const struct script *script, const struct script_call *call) {
    return script->actions.items[call->exit].event.call.sequence -
           script->actions.items[call->enter].event.call.sequence;
}

static void find_chains(struct node_use *uses, const struct script *script) {
    const struct node *nodes = script->tree->nodes.items;
    struct map returners = {0}; /* by block: the outermost node to have returned it */
    array_each (action, &script->actions) {
        uint32_t node = script->calls.items[action->call].node;
        if (!action->block || !node) continue;
        if (action->event.kind == EVENT_CALL_OUTPUT) map_put(&returners, action->block, node);
        if (action->event.kind != EVENT_CALL_INPUT) continue;
        uint32_t from = (uint32_t)map_get(&returners, action->block);
        uses[node].chained |=
            from != node && nodes[from].kind == nodes[node].kind && nodes[from].parent == nodes[node].parent;
    }
    map_clear(&returners);
}

/* One for each node. The caller frees them. */
static struct node_use *find_uses(const struct script *script) {
    struct node_use *uses = memory_zeroed(script->tree->nodes.count + 1, sizeof *uses);
    uint64_t *made_by_children = memory_zeroed(script->calls.count, sizeof *made_by_children);
    for (uint32_t index = (uint32_t)script->calls.count; --index;) {
        const struct script_call *call = &script->calls.items[index];
        if (!is_whole_forward(call)) continue;
        uint32_t caller = script->calls.items[call->parent].node;
        made_by_children[call->parent] += nodes_made(script, call);
        uses[call->node].computes |= nodes_made(script, call) > made_by_children[index];
        uses[call->node].called = true;
        uses[caller].calls_others |= caller != call->node;
    }
    free(made_by_children);
    array_each (block, &script->blocks) {
        if (block->category == CATEGORY_ACTIVATION) uses[script->calls.items[block->call].node].computes = true;
    }
    array_each (weight, &script->weights) {
        for (uint32_t node = weight->node; node; node = script->tree->nodes.items[node].parent)
            uses[node].weights += weight->bytes;
    }
    find_chains(uses, script);
    return uses;
}

static bool explain_none(const struct tree *tree, const struct node_use *uses, const char *pattern,
                         struct error *error) {
    if (!pattern)
        return error_set(error, "the model has no repeated blocks; name its layers with --layers, as a class or a "
                                "pattern such as '*.mlp' (`memreport modules --depth all` lists the modules)");
    ARRAY(const char *) classes = {0};
    for (uint32_t node = 1; node < tree->nodes.count; node++)
        if (uses[node].called) *array_push(&classes) = tree->nodes.items[node].class_name;
    const char *nearest = text_nearest(pattern, classes.items, classes.count);
    if (nearest)
        error_set(error, "no module that ran matches --layers '%s'; did you mean '%s'?", pattern, nearest);
    else
        error_set(error, "no module that ran matches --layers '%s'; `memreport modules --depth all` lists them",
                  pattern);
    array_clear(&classes);
    return false;
}

uint32_t *layers_by_node(const struct layers *layers, const struct script *script) {
    uint32_t *indices = memory_zeroed(script->tree->nodes.count + 1, sizeof *indices);
    for (size_t i = 0; i < layers->count; i++) indices[layers->items[i].node] = (uint32_t)i + 1;
    return indices;
}

static void weigh(struct layers *layers, const struct script *script) {
    uint32_t *indices = layers_by_node(layers, script);
    array_each (call, &script->calls) {
        if (!indices[call->node] || !call_is_outermost_of_node(script, call) || call->backward_begin == NEVER ||
            script->actions.items[call->enter].iteration != script->last_iteration)
            continue;
        struct layer *layer = &layers->items[indices[call->node] - 1];
        layer->time += script_time(script, call->enter + 1, call->exit + 1);
        for (uint32_t place = call->enter; place < call->exit; place++) {
            const struct script_block *block = &script->blocks.items[script->actions.items[place].block];
            if (block->birth == place && call_in_backward(call, block->death)) layer->saved += block->size;
        }
    }
    free(indices);
    const struct node *nodes = script->tree->nodes.items;
    /* Equal layers take equal time, and only noise tells them apart. */
    array_each (layer, layers) {
        array_each (other, layers) {
            if (other->saved == layer->saved && nodes[other->node].kind == nodes[layer->node].kind)
                layer->time = MINIMUM(layer->time, other->time);
        }
    }
}

bool layers_find(struct layers *layers, const struct script *script, const char *pattern, struct error *error) {
    struct node_use *uses = find_uses(script);
    bool *is_layer = memory_zeroed(script->tree->nodes.count + 1, sizeof *is_layer);
    bool found =
        tree_find_layers(script->tree, uses, pattern, is_layer) || explain_none(script->tree, uses, pattern, error);
    *layers = (struct layers){0};
    array_each (call, &script->calls) {
        if (!is_layer[call->node] || !is_whole_forward(call)) continue;
        *array_push(layers) = (struct layer){call->node};
        is_layer[call->node] = false;
    }
    weigh(layers, script);
    free(is_layer);
    free(uses);
    return found;
}

static double worth(const struct layer *layer) { return (double)layer->saved / (double)(layer->time + 1); }

/* Among equals the earlier comes first, since its activations are held the longest. */
size_t *layers_rank(const struct layers *layers) {
    size_t *order = memory_zeroed(layers->count + 1, sizeof *order);
    for (size_t i = 0; i < layers->count; i++) {
        size_t place = i;
        for (; place && worth(&layers->items[order[place - 1]]) < worth(&layers->items[i]); place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
    return order;
}
