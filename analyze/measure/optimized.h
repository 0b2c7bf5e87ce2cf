/* Which of the models' parameters the optimizers hold, and which get gradients although none does. */
#pragma once

#include "analyze/replay/scope.h"

struct optimized {
    /* False for a dump or an older trace, with no optimizer, and where an optimizer steps copies of the weights.
     * The rest is then empty. */
    bool is_known;
    struct map trained_owners,
        trained_nodes; /* the modules with a parameter that one holds; those and their ancestors */
    /* The gradients on the scope's device that none uses. */
    uint64_t unused_bytes;
    size_t unused_count;
    uint32_t largest_node, common_node;
    struct map unused, used; /* by module and size */
    struct map savers;       /* for optimized_saves_in_vain() */
};

/* As things stand at `position`, and in the backward passes soon after. */
void optimized_find(struct optimized *optimized, const struct scope *scope, uint64_t position);
void optimized_clear(struct optimized *optimized);

/* Whether a gradient of this module and size is one that no optimizer uses. */
bool optimized_leaves_out(const struct optimized *optimized, uint32_t node, uint64_t size);
/* Whether autograd saves the blocks of this stack, module and size only to compute such gradients. */
bool optimized_saves_in_vain(const struct optimized *optimized, uint32_t stack, uint32_t node, uint64_t size);
