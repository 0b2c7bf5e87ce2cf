/* A block, with the conclusions drawn about it: whose bytes it holds, and of what category. */
#pragma once

#include "analyze/replay/tree.h"
#include "formats/state/block.h"

struct share {
    uint64_t bytes;
    uint32_t node;  /* its owner */
    uint32_t label; /* the role's string, or 0 */
    enum category category;
};

struct holding {
    struct block block;
    /* They sum to the block's size. Most blocks have one; flat parameters and DDP's buckets have many. */
    struct share *shares;
    uint32_t share_count;

    /* Replay's own. */
    bool counted;
    struct share only_share;
    struct holding *previous, *next;
};

/* Its size without the allocator's rounding, where that is known. */
static inline uint64_t block_asked_for(const struct block *block) {
    return block->requested ? block->requested : block->size;
}

/* Draws the conclusions from the block's marks and roles as they stand. */
void holding_resolve(struct holding *holding, const struct tree *tree);
void holding_forget(struct holding *holding);

/* The largest, for where one owner and category must stand for the block. */
const struct share *holding_main_share(const struct holding *holding);
