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
    uint32_t kind;   /* the first node of its class */
    bool repeated;   /* a sibling is of its class */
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

/* The deepest node that contains both, or NODE_NONE. */
uint32_t tree_common(const struct tree *tree, uint32_t node, uint32_t other);
/* Its ancestor at `depth`, or itself if it is no deeper. */
uint32_t tree_ancestor(const struct tree *tree, uint32_t node, unsigned depth);
/* Takes a name with or without its root's class. The error says what there is. */
bool tree_find(const struct tree *tree, const char *name, uint32_t *node, struct error *error);
/* `patterns` are apart by commas. Each is a class, or a name with or without its root's class, in which * stands for
 * anything. Of a match and those below it, callers take only the first. `class_name` may be NULL. */
bool tree_matches(const char *name, const char *class_name, const char *patterns);

/* Whether it is one of a numbered list of modules of its class. nn.Sequential numbers unlike modules too. */
bool tree_is_listed(const struct node *node);

/* What a run shows of a node. */
struct node_use {
    uint64_t weights; /* bytes of parameters, with its children's */
    bool called, calls_others;
    bool computes; /* its own forward does more than call other modules */
    bool chained;  /* it is given what a sibling of its class has just returned */
};

/* Sets `is_layer`, by node, for the model's repeated blocks, or for the outermost called matches of `patterns`, if
 * those are not NULL. `uses` has one for each node. Returns whether there are any. */
bool tree_find_layers(const struct tree *tree, const struct node_use *uses, const char *patterns, bool *is_layer);
