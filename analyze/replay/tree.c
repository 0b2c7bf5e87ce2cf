#include "analyze/replay/tree.h"

#include "formats/base/buffer.h"
#include "formats/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

enum { DEEPEST = 64, LONGEST_LABEL = 256, MOST_LISTED = 8 };

/* The libraries' wrappers, by the attribute under which each holds the real module; with its class, where users' own
 * modules have such an attribute too. */
static const struct {
    const char *attribute, *class_name;
} wrappers[] = {
    {"module", "DataParallel"},     {"module", "DistributedDataParallel"}, {"_fsdp_wrapped_module"}, {"_orig_mod"},
    {"_checkpoint_wrapped_module"}, {"_forward_module", "_FabricModule"},
};

struct links {
    uint32_t first_child, next_sibling;
};

struct builder {
    struct tree *tree;
    const struct catalog *catalog;
    struct links *links;
    struct map kinds;    /* by a hash of the class name */
    struct map siblings; /* by parent and kind: the latest; or of roots, how many */
    bool fully_sharded;
};

static const char *class_of(const struct catalog *catalog, uint32_t module) {
    return catalog_string(catalog, catalog_module(catalog, module)->class_name);
}

static const char *attribute_of(const struct catalog *catalog, uint32_t module) {
    return catalog_string(catalog, catalog_module(catalog, module)->name);
}

static bool is_wrapped(const struct catalog *catalog, uint32_t module) {
    uint32_t parent = catalog_module(catalog, module)->parent;
    if (catalog_module(catalog, parent)->flags & MODULE_PARALLEL)
        return !strcmp(attribute_of(catalog, module), "module");
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (!strcmp(attribute_of(catalog, module), wrappers[i].attribute) &&
            (!wrappers[i].class_name || !strcmp(class_of(catalog, parent), wrappers[i].class_name)))
            return true;
    return false;
}

static uint32_t wrapped_by(const struct builder *builder, uint32_t module) {
    uint32_t child = builder->links[module].first_child;
    while (child && !is_wrapped(builder->catalog, child)) child = builder->links[child].next_sibling;
    return child;
}

/* A root that has no parameters of its own is sharded too, and is no unit. */
static bool holds_unit(const struct builder *builder, uint32_t module, unsigned depth) {
    if (catalog_module(builder->catalog, module)->flags & MODULE_FSDP_UNIT) return true;
    for (uint32_t child = builder->links[module].first_child; child && depth < DEEPEST;
         child = builder->links[child].next_sibling)
        if (holds_unit(builder, child, depth + 1)) return true;
    return false;
}

static char *plain_class(const struct builder *builder, uint32_t module) {
    for (uint32_t inner, depth = 0; depth < DEEPEST && (inner = wrapped_by(builder, module)); depth++) module = inner;
    const char *name = class_of(builder->catalog, module);
    /* fully_shard() gives a module a new class, named FSDP + the old one. */
    bool renamed =
        builder->fully_sharded && text_starts_with(name, "FSDP") && name[4] && holds_unit(builder, module, 0);
    return text_format("%.*s", LONGEST_LABEL, *name ? name + (renamed ? 4 : 0) : "?");
}

static uint32_t add_node(struct builder *builder, uint32_t module, uint32_t parent) {
    struct tree *tree = builder->tree;
    struct node node = {.class_name = plain_class(builder, module), .parent = parent, .depth = 1};
    uint64_t class_key = map_hash(node.class_name, strlen(node.class_name));
    if (!map_get(&builder->kinds, class_key)) map_put(&builder->kinds, class_key, tree->nodes.count);
    node.kind = (uint32_t)map_get(&builder->kinds, class_key);
    uint64_t key = (uint64_t)parent << 32 | node.kind, earlier = map_get(&builder->siblings, key);
    map_put(&builder->siblings, key, parent ? tree->nodes.count : earlier + 1);
    if (parent) {
        if (earlier) node.repeated = tree->nodes.items[earlier].repeated = true;
        const struct node *above = &tree->nodes.items[parent];
        node.name = text_format("%s.%.*s", above->name, LONGEST_LABEL, attribute_of(builder->catalog, module));
        node.label = node.name + strlen(above->name) + 1;
        node.depth = above->depth + 1;
    } else {
        node.name =
            earlier ? text_format("%s#%u", node.class_name, (unsigned)earlier + 1) : memory_string(node.class_name);
        node.label = node.name;
    }
    *array_push(&tree->nodes) = node;
    return (uint32_t)tree->nodes.count - 1;
}

/* Puts the module on `node`, and its children below it. Those nested absurdly deep are left to become roots. */
static void place(struct builder *builder, uint32_t module, uint32_t node, unsigned depth) {
    struct tree *tree = builder->tree;
    tree->of_module.items[module] = node;
    tree->nodes.items[node].flags |= catalog_module(builder->catalog, module)->flags;
    for (uint32_t child = builder->links[module].first_child; child && depth < DEEPEST;
         child = builder->links[child].next_sibling) {
        if (tree->of_module.items[child]) continue;
        place(builder, child, is_wrapped(builder->catalog, child) ? node : add_node(builder, child, node), depth + 1);
    }
    tree->nodes.items[node].end = (uint32_t)tree->nodes.count;
}

void tree_build(struct tree *tree, const struct catalog *catalog) {
    size_t count = MAXIMUM(catalog->modules.count, 1);
    *tree = (struct tree){0};
    struct builder builder = {tree, catalog, memory_zeroed(count, sizeof *builder.links)};
    const char *style = catalog_fact(catalog, "fsdp.style");
    builder.fully_sharded = style && !strcmp(style, "fully_shard");
    array_resize(&tree->of_module, count);
    char *none = memory_string("(no module)");
    *array_push(&tree->nodes) = (struct node){none, none, memory_string(""), .end = 1, .depth = 1};

    for (uint32_t module = (uint32_t)count - 1; module; module--) {
        uint32_t parent = catalog_module(catalog, module)->parent;
        if (parent >= count) parent = 0;
        builder.links[module].next_sibling = builder.links[parent].first_child;
        builder.links[parent].first_child = module;
    }
    for (int strays = 0; strays < 2; strays++) { /* the second round finds cycles, and children of lost modules */
        for (uint32_t module = 1; module < count; module++) {
            const struct module_definition *definition = catalog_module(catalog, module);
            if (!tree->of_module.items[module] && definition->class_name && (strays || !definition->parent))
                place(&builder, module, add_node(&builder, module, NODE_NONE), 1);
        }
    }
    free(builder.links);
    map_clear(&builder.kinds);
    map_clear(&builder.siblings);
}

void tree_clear(struct tree *tree) {
    array_each (node, &tree->nodes) {
        free(node->name);
        free(node->class_name);
    }
    array_clear(&tree->nodes);
    array_clear(&tree->of_module);
}

uint32_t tree_common(const struct tree *tree, uint32_t node, uint32_t other) {
    while (!tree_contains(tree, node, other)) node = tree->nodes.items[node].parent;
    return node;
}

uint32_t tree_ancestor(const struct tree *tree, uint32_t node, unsigned depth) {
    while (tree->nodes.items[node].depth > depth && tree->nodes.items[node].parent)
        node = tree->nodes.items[node].parent;
    return node;
}

static const char *without_root(const struct tree *tree, uint32_t node) {
    const char *name = tree->nodes.items[node].name;
    return tree->nodes.items[node].parent ? name + strlen(tree->nodes.items[tree_ancestor(tree, node, 1)].name) + 1
                                          : name;
}

/* The deepest node whose name, in either form, is the whole of `name` or its start up to a dot. */
static uint32_t longest_match(const struct tree *tree, const char *name, size_t *matched) {
    uint32_t best = NODE_NONE;
    *matched = 0;
    for (int form = 0; form < 2; form++) {
        for (uint32_t node = 1; node < tree->nodes.count; node++) {
            const char *candidate = form ? without_root(tree, node) : tree->nodes.items[node].name;
            size_t length = strlen(candidate);
            if (length <= *matched || !text_starts_with(name, candidate) || (name[length] && name[length] != '.'))
                continue;
            best = node;
            *matched = length;
        }
    }
    return best;
}

static void list_children(const struct tree *tree, uint32_t parent, struct buffer *list) {
    size_t listed = 0;
    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        const struct node *child = &tree->nodes.items[node];
        if (parent ? child->parent != parent : child->depth > 2) continue;
        if (listed++ < MOST_LISTED)
            buffer_print(list, "%s%s", list->size ? ", " : "", parent ? child->label : child->name);
    }
    if (listed > MOST_LISTED) buffer_print(list, " and %zu more", listed - MOST_LISTED);
}

bool tree_find(const struct tree *tree, const char *name, uint32_t *node, struct error *error) {
    size_t matched;
    uint32_t best = longest_match(tree, name, &matched);
    *node = name[matched] ? NODE_NONE : best;
    if (*node) return true;
    struct buffer list = {0};
    list_children(tree, best, &list);
    if (best)
        error_set(error, "no module '%s'; %s holds %s", name, tree->nodes.items[best].name,
                  list.size ? buffer_text(&list) : "no modules");
    else
        error_set(error, "no module '%s'; the trace has %s", name, list.size ? buffer_text(&list) : "no modules");
    buffer_clear(&list);
    return false;
}

bool tree_matches(const char *name, const char *class_name, const char *patterns) {
    char *copy = memory_string(patterns), *rest;
    const char *path = strchr(name, '.');
    bool found = false;
    for (char *pattern = strtok_r(copy, ",", &rest); pattern && !found; pattern = strtok_r(NULL, ",", &rest)) {
        pattern += strspn(pattern, " ");
        found = (class_name && !strcmp(pattern, class_name)) || !fnmatch(pattern, name, 0) ||
                (path && !fnmatch(pattern, path + 1, 0));
    }
    free(copy);
    return found;
}

static bool is_number(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

bool tree_is_listed(const struct node *node) { return node->repeated && is_number(node->label); }

/* From the surest sign of a repeated block to the weakest. */
enum sign { SIGN_NUMBERED, SIGN_SAME_CLASS, SIGN_LISTED, SIGN_LEAF, SIGN_COUNT };

/* What is true of any of a class's called nodes. */
struct kind {
    uint32_t called, layers;
    bool repeated, chained;
};

struct finder {
    const struct node *nodes;
    const struct node_use *uses;
    struct kind *kinds; /* by a node's `kind` */
    enum sign sign;
};

static bool is_composite(const struct finder *finder, uint32_t index) {
    return finder->uses[index].calls_others || finder->nodes[index].end > index + 1;
}

static bool shows_sign(const struct finder *finder, uint32_t index) {
    const struct node *node = &finder->nodes[index];
    if (!finder->uses[index].called || !node->parent || !finder->uses[index].weights) return false;
    bool repeats = finder->kinds[node->kind].called > 1, composite = is_composite(finder, index);
    bool numbered = *node->label && isdigit((unsigned char)node->label[strlen(node->label) - 1]);
    switch (finder->sign) {
    case SIGN_NUMBERED: return composite && repeats && numbered;
    case SIGN_SAME_CLASS: return composite && repeats;
    case SIGN_LISTED: return composite && numbered;
    default: return repeats;
    }
}

/* As a residual block does, and a mere run of a convolution, a norm and an activation does not. */
static bool works_between_calls(const struct finder *finder, uint32_t index) {
    for (uint32_t part = index; part < finder->nodes[index].end; part++)
        if (finder->uses[part].computes && is_composite(finder, part)) return true;
    return false;
}

/* A group with no work of its own is a sequence, or holds lists. One with some could be a layer, so its members must
 * run one into the next, which experts do not, and be blocks in their own right. */
static bool is_member(const struct finder *finder, uint32_t group, uint32_t index) {
    const struct node *node = &finder->nodes[index];
    if (!shows_sign(finder, index)) return false;
    if (finder->uses[group].computes) return finder->kinds[node->kind].chained && works_between_calls(finder, index);
    return finder->kinds[node->kind].repeated || (node->parent == group && is_number(node->label));
}

/* As a ResNet's stage is: the layers are then its members, which hold most of its parameters. */
static bool is_group(const struct finder *finder, uint32_t group) {
    uint64_t held = 0;
    for (uint32_t index = group + 1; index < finder->nodes[group].end; index++) {
        if (!is_member(finder, group, index)) continue;
        held += finder->uses[index].weights;
        index = finder->nodes[index].end - 1;
    }
    return held > finder->uses[group].weights / 2;
}

bool tree_find_layers(const struct tree *tree, const struct node_use *uses, const char *patterns, bool *is_layer) {
    const struct node *nodes = tree->nodes.items;
    struct finder finder = {nodes, uses, memory_zeroed(tree->nodes.count + 1, sizeof *finder.kinds)};
    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        struct kind *kind = &finder.kinds[nodes[node].kind];
        kind->called += uses[node].called;
        kind->repeated |= uses[node].called && nodes[node].repeated;
        kind->chained |= uses[node].chained;
    }
    uint32_t most_alike = 0;
    for (; finder.sign < (patterns ? 1 : SIGN_COUNT) && !most_alike; finder.sign++) {
        for (uint32_t node = 1; node < tree->nodes.count; node = is_layer[node] ? nodes[node].end : node + 1) {
            is_layer[node] = patterns
                                 ? uses[node].called && tree_matches(nodes[node].name, nodes[node].class_name, patterns)
                                 : shows_sign(&finder, node) && !is_group(&finder, node);
            finder.kinds[nodes[node].kind].layers += is_layer[node];
            most_alike = MAXIMUM(most_alike, finder.kinds[nodes[node].kind].layers);
        }
    }
    /* A head can be of a class that also occurs inside the layers, as Sequential does. */
    for (uint32_t node = 1; !patterns && most_alike > 1 && node < tree->nodes.count; node++)
        is_layer[node] &= finder.kinds[nodes[node].kind].layers > 1;
    free(finder.kinds);
    return most_alike;
}
