#include "analyze/replay/holding.h"

static enum category category_without_role(const struct block *block) {
    uint16_t input = BLOCK_OUTSIDE_MODULES | BLOCK_PASSED_TO_ROOT;
    if (block->marks & BLOCK_LIKE_GRADIENT) return CATEGORY_GRADIENT;
    if ((block->marks & input) == input) return CATEGORY_INPUT;
    /* A block is still pending only when its pass is longer than replay looks ahead, and then it has lived long. */
    if (block->marks & (BLOCK_SURVIVED | BLOCK_PENDING)) return CATEGORY_ACTIVATION;
    return block->phase == PHASE_SETUP || block->phase == PHASE_OTHER ? CATEGORY_OTHER : CATEGORY_TEMPORARY;
}

static struct share share_of(const struct block *block, const struct block_role *role, const struct tree *tree) {
    /* Only a parameter's own memory belongs to a module that did not allocate it. */
    bool has_holder = role->module || role->category <= CATEGORY_OPTIMIZER;
    return (struct share){role->size, tree_node_of(tree, has_holder ? role->module : block->module), role->label,
                          role->category};
}

void holding_forget(struct holding *holding) {
    if (holding->share_count > 1) free(holding->shares);
    holding->shares = NULL;
    holding->share_count = 0;
}

void holding_resolve(struct holding *holding, const struct tree *tree) {
    const struct block *block = &holding->block;
    holding_forget(holding);
    if (!block->roles.count) {
        holding->only_share =
            (struct share){block->size, tree_node_of(tree, block->module), 0, category_without_role(block)};
        holding->shares = &holding->only_share;
        holding->share_count = 1;
        return;
    }
    holding->share_count = (uint32_t)block->roles.count;
    holding->shares = block->roles.count > 1 ? memory_resize(NULL, block->roles.count, sizeof *holding->shares)
                                             : &holding->only_share;
    uint64_t rest = block->size;
    for (size_t i = 0; i < block->roles.count; i++) {
        holding->shares[i] = share_of(block, &block->roles.items[i], tree);
        rest -= holding->shares[i].bytes;
    }
    /* Rounding and padding go to the role that asked for the rest, or else to the range that they follow. */
    holding->shares[block->roles.items[0].size ? block->roles.count - 1 : 0].bytes += rest;
}

const struct share *holding_main_share(const struct holding *holding) {
    const struct share *largest = holding->shares;
    for (uint32_t i = 1; i < holding->share_count; i++)
        if (holding->shares[i].bytes > largest->bytes) largest = &holding->shares[i];
    return largest;
}
