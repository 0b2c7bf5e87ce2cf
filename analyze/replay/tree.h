/* A process's modules as users name them: wrappers such as DDP and _orig_mod are left out. */
#pragma once

#include "formats/base/error.h"
#include "formats/event/catalog.h"

enum { NODE_NONE = 0 }; /* "(no module)", which has depth 1 and no children */

struct node {
    char *name;        /* "LlamaForCausalLM.model.layers.0" */
    const char *label; /* the end of the name: "0" */
    char *class_name;
    uint32_t parent; /* NODE_NONE for a root */
    uint32_t end;    /* its descendants are the nodes after it and before this one */
    uint32_t depth;  /* 1 for a root */
    uint32_t flags;  /* MODULE_*, of the module and its wrappers */
};

struct tree {
    ARRAY(struct node) nodes; /* parents before children, in the order of definition */
    ARRAY(uint32_t) of_module;
};

void tree_build(struct tree *tree, const struct catalog *catalog);
void tree_clear(struct tree *tree);

static inline uint32_t tree_node_of(const struct tree *tree, uint32_t module) {
    return module < tree->of_module.count ? tree->of_module.items[module] : NODE_NONE;
}

/* Whether `node` is `root` or below it. A `root` of NODE_NONE stands for everything. */
static inline bool tree_contains(const struct tree *tree, uint32_t root, uint32_t node) {
    return root == NODE_NONE || (node >= root && node < tree->nodes.items[root].end);
}

/* Its ancestor at `depth`, or itself if it is no deeper. */
uint32_t tree_ancestor(const struct tree *tree, uint32_t node, unsigned depth);
/* Takes a name with or without its root's class. The error says what there is. */
bool tree_find(const struct tree *tree, const char *name, uint32_t *node, struct error *error);
