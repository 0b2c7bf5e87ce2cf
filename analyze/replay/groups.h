/* The blocks that are live at a moment, added up by owner or by origin. */
#pragma once

#include "analyze/replay/replay.h"

enum grouping {
    GROUP_BY_LINE, /* of the user's own code */
    GROUP_BY_CODE, /* the innermost line outside PyTorch */
    GROUP_BY_STACK,
    GROUP_BY_MODULE,
    GROUP_BY_CATEGORY,
    GROUP_BY_BLOCK,
};

#define GROUPING_CHOICES "line|code|stack|module|category|block"

struct group {
    uint64_t key; /* stack_line_key(), the stack, the node, the category or the birth */
    uint64_t bytes, blocks;
    uint64_t categories[CATEGORY_COUNT];
    /* Of its largest part. The holding is only valid while the replay stands still. */
    const struct holding *holding;
    struct share share;
    uint32_t frame;  /* the line that stands for it */
    uint32_t common; /* the deepest node that owns all of it, or NODE_NONE */
};

/* Largest first. Zeroed is empty; release with array_clear(). */
struct groups {
    struct group *items;
    size_t count, capacity;
    bool ownerless; /* set this to count only what no module owns */
    unsigned depth; /* set this to count deeper modules as their ancestors at this depth */
};

/* Only what `root` and its children own; NODE_NONE for everything. */
void groups_gather(struct groups *groups, const struct process *process, const struct moment *moment, unsigned device,
                   uint32_t root, enum grouping grouping);
enum category group_main_category(const struct group *group);
enum category category_largest(const uint64_t *categories);

/* What a module and its children own. */
struct ownership {
    uint64_t bytes, categories[CATEGORY_COUNT];
};

/* One for each node of the process's tree. The caller frees it. */
struct ownership *ownership_gather(const struct process *process, const struct moment *moment, unsigned device);
