#include "analyze/predict/script/layers.h"

#include "formats/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

struct node_use {
    uint32_t first_call;
    bool has_weights, calls_others, computes; /* `computes`: its own forward does more than call its children */
};

struct finder {
    const struct script *script;
    const struct node *nodes;
    struct node_use *uses;
    struct map classes; /* how many called nodes each has */
};

/* From the surest sign of a repeated block to the weakest. */
enum sign { SIGN_NUMBERED, SIGN_SAME_CLASS, SIGN_LISTED, SIGN_LEAF, SIGN_COUNT };

bool call_is_outermost_of_node(const struct script *script, const struct script_call *call) {
    return call->enter != NEVER && call->exit != NEVER && !call->recomputed &&
           (!call->parent || script->calls.items[call->parent].node != call->node);
}

static uint64_t class_key(const struct node *node) { return map_hash(node->class_name, strlen(node->class_name)); }

static uint64_t nodes_made(const struct script *script, const struct script_call *call) {
    return script->actions.items[call->exit].event.call.sequence -
           script->actions.items[call->enter].event.call.sequence;
}

static void survey_nodes(struct finder *finder) {
    const struct script *script = finder->script;
    uint64_t *made_by_children = memory_zeroed(script->calls.count, sizeof *made_by_children);
    for (uint32_t index = (uint32_t)script->calls.count; --index;) {
        const struct script_call *call = &script->calls.items[index];
        if (call->enter == NEVER || call->exit == NEVER || call->recomputed) continue;
        struct node_use *use = &finder->uses[call->node];
        made_by_children[call->parent] += nodes_made(script, call);
        use->computes |= nodes_made(script, call) > made_by_children[index];
        if (script->calls.items[call->parent].node != call->node)
            finder->uses[script->calls.items[call->parent].node].calls_others = true;
        use->first_call = index;
    }
    free(made_by_children);
    array_each (block, &script->blocks) {
        if (block->category == CATEGORY_ACTIVATION) finder->uses[script->calls.items[block->call].node].computes = true;
    }
    array_each (weight, &script->weights) {
        for (uint32_t node = weight->node; node; node = finder->nodes[node].parent)
            finder->uses[node].has_weights = true;
    }
    for (uint32_t node = 1; node < script->tree->nodes.count; node++) {
        uint64_t key = class_key(&finder->nodes[node]);
        if (finder->uses[node].first_call) map_put(&finder->classes, key, map_get(&finder->classes, key) + 1);
    }
}

static bool shows(const struct finder *finder, uint32_t index, enum sign sign) {
    const struct node *node = &finder->nodes[index];
    const struct node_use *use = &finder->uses[index];
    if (!use->first_call || !node->parent || !use->has_weights) return false;
    bool repeats = map_get(&finder->classes, class_key(node)) > 1;
    bool numbered = *node->label && isdigit((unsigned char)node->label[strlen(node->label) - 1]);
    bool composite = use->calls_others || node->end > index + 1;
    switch (sign) {
    case SIGN_NUMBERED: return composite && repeats && numbered;
    case SIGN_SAME_CLASS: return composite && repeats;
    case SIGN_LISTED: return composite && numbered;
    default: return repeats;
    }
}

/* As a ResNet's stages do: the layers are then the blocks inside. */
static bool only_groups(const struct finder *finder, uint32_t index, enum sign sign) {
    const struct node *node = &finder->nodes[index];
    if (finder->uses[index].computes && !text_ends_with(node->class_name, "Stage")) return false;
    for (uint32_t first = index + 1; first < node->end; first++) {
        if (!shows(finder, first, sign)) continue;
        if (!strcmp(node->class_name, "Sequential") || text_ends_with(node->class_name, "Stage")) return true;
        uint32_t next = finder->nodes[first].end;
        if (next < node->end && finder->nodes[next].parent == finder->nodes[first].parent &&
            !strcmp(finder->nodes[next].class_name, finder->nodes[first].class_name))
            return true;
    }
    return false;
}

static bool matches(const struct node *node, const char *patterns) {
    char *copy = memory_string(patterns), *rest;
    const char *path = strchr(node->name, '.');
    bool found = false;
    for (char *pattern = strtok_r(copy, ", ", &rest); pattern && !found; pattern = strtok_r(NULL, ", ", &rest))
        found = !strcmp(pattern, node->class_name) || !fnmatch(pattern, node->name, 0) ||
                (path && !fnmatch(pattern, path + 1, 0));
    free(copy);
    return found;
}

static void collect(const struct finder *finder, struct layers *layers, const char *pattern, enum sign sign) {
    for (uint32_t node = 1; node < finder->script->tree->nodes.count;) {
        bool is_layer = pattern ? finder->uses[node].first_call && matches(&finder->nodes[node], pattern)
                                : shows(finder, node, sign) && !only_groups(finder, node, sign);
        if (is_layer) {
            size_t place = layers->count;
            while (place && finder->uses[layers->items[place - 1].node].first_call > finder->uses[node].first_call)
                place--;
            *array_insert(layers, place) = (struct layer){node};
        }
        node = is_layer ? finder->nodes[node].end : node + 1;
    }
}

/* A head can be of a class that also occurs inside the layers, as Sequential does. */
static void drop_loners(const struct finder *finder, struct layers *layers) {
    struct map counts = {0};
    array_each (layer, layers) {
        uint64_t key = class_key(&finder->nodes[layer->node]);
        map_put(&counts, key, map_get(&counts, key) + 1);
    }
    size_t kept = 0;
    array_each (layer, layers) {
        if (counts.count == layers->count || map_get(&counts, class_key(&finder->nodes[layer->node])) > 1)
            layers->items[kept++] = *layer;
    }
    layers->count = kept;
    map_clear(&counts);
}

static bool explain_none(const struct finder *finder, const char *pattern, struct error *error) {
    if (!pattern)
        return error_set(error, "the model has no repeated blocks; name its layers with --layers, as a class or a "
                                "pattern such as '*.mlp' (`memreport modules --depth all` lists the modules)");
    ARRAY(const char *) classes = {0};
    for (uint32_t node = 1; node < finder->script->tree->nodes.count; node++)
        if (finder->uses[node].first_call) *array_push(&classes) = finder->nodes[node].class_name;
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
    /* Equal layers take equal time, and only noise tells them apart. */
    array_each (layer, layers) {
        array_each (other, layers) {
            if (other->saved == layer->saved && !strcmp(script->tree->nodes.items[other->node].class_name,
                                                        script->tree->nodes.items[layer->node].class_name))
                layer->time = MINIMUM(layer->time, other->time);
        }
    }
}

bool layers_find(struct layers *layers, const struct script *script, const char *pattern, struct error *error) {
    struct finder finder = {script, script->tree->nodes.items};
    finder.uses = memory_zeroed(script->tree->nodes.count + 1, sizeof *finder.uses);
    survey_nodes(&finder);
    *layers = (struct layers){0};
    for (enum sign sign = 0; sign < (pattern ? 1 : SIGN_COUNT) && !layers->count; sign++)
        collect(&finder, layers, pattern, sign);
    if (!pattern) drop_loners(&finder, layers);
    bool found = layers->count || explain_none(&finder, pattern, error);
    weigh(layers, script);
    free(finder.uses);
    map_clear(&finder.classes);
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
