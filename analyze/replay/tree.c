#include "analyze/replay/tree.h"

#include "formats/base/buffer.h"
#include "formats/base/text.h"

#include <ctype.h>

enum { DEEPEST = 64, LONGEST_LABEL = 256, MOST_LISTED = 8 };

/* Each wrapper, by the attribute under which it holds the real module. */
static const struct {
    const char *attribute, *class_end;
} wrappers[] = {
    {"module", "DataParallel"},         {"_fsdp_wrapped_module", ""},         {"_orig_mod", ""},
    {"_checkpoint_wrapped_module", ""}, {"_forward_module", "_FabricModule"},
};

struct links {
    uint32_t first_child, next_sibling;
};

struct builder {
    struct tree *tree;
    const struct catalog *catalog;
    struct links *links;
    struct map root_counts; /* by a hash of the class name */
};

static const char *class_of(const struct catalog *catalog, uint32_t module) {
    return catalog_string(catalog, catalog_module(catalog, module)->class_name);
}

static const char *attribute_of(const struct catalog *catalog, uint32_t module) {
    return catalog_string(catalog, catalog_module(catalog, module)->name);
}

static bool is_wrapped(const struct catalog *catalog, uint32_t module) {
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (!strcmp(attribute_of(catalog, module), wrappers[i].attribute) &&
            text_ends_with(class_of(catalog, catalog_module(catalog, module)->parent), wrappers[i].class_end))
            return true;
    return false;
}

static uint32_t wrapped_by(const struct builder *builder, uint32_t module) {
    uint32_t child = builder->links[module].first_child;
    while (child && !is_wrapped(builder->catalog, child)) child = builder->links[child].next_sibling;
    return child;
}

static char *plain_class(const struct builder *builder, uint32_t module) {
    for (uint32_t inner, depth = 0; depth < DEEPEST && (inner = wrapped_by(builder, module)); depth++) module = inner;
    const char *name = class_of(builder->catalog, module);
    /* fully_shard() gives a module a new class, named FSDP + the old one. */
    bool renamed =
        text_starts_with(name, "FSDP") && name[4] &&
        (isupper((unsigned char)name[4]) || catalog_module(builder->catalog, module)->flags & MODULE_FSDP_UNIT);
    return text_format("%.*s", LONGEST_LABEL, *name ? name + (renamed ? 4 : 0) : "?");
}

static uint32_t add_node(struct builder *builder, uint32_t module, uint32_t parent) {
    struct tree *tree = builder->tree;
    struct node node = {.class_name = plain_class(builder, module), .parent = parent, .depth = 1};
    if (parent) {
        const struct node *above = &tree->nodes.items[parent];
        node.name = text_format("%s.%.*s", above->name, LONGEST_LABEL, attribute_of(builder->catalog, module));
        node.label = node.name + strlen(above->name) + 1;
        node.depth = above->depth + 1;
    } else {
        uint64_t key = map_hash(node.class_name, strlen(node.class_name));
        uint64_t number = map_get(&builder->root_counts, key) + 1;
        map_put(&builder->root_counts, key, number);
        node.name =
            number > 1 ? text_format("%s#%u", node.class_name, (unsigned)number) : memory_string(node.class_name);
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
    map_clear(&builder.root_counts);
}

void tree_clear(struct tree *tree) {
    array_each (node, &tree->nodes) {
        free(node->name);
        free(node->class_name);
    }
    array_clear(&tree->nodes);
    array_clear(&tree->of_module);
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
