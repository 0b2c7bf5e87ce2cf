#include "formats/state/block.h"

#include "formats/base/limits.h"

/* The first role that ends after `offset`. */
static size_t first_reaching(const struct block *block, uint64_t offset) {
    size_t low = 0, high = block->roles.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct block_role *role = &block->roles.items[middle];
        if (role->offset + role->size <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool block_add_role(struct block *block, struct block_role role) {
    if (!role.size) {
        if (block->roles.count && !block->roles.items[0].size) return false;
        role.offset = 0;
        *array_insert(&block->roles, 0) = role;
        return true;
    }
    if (role.offset >= block->size) return false;
    uint64_t end = role.offset + MINIMUM(role.size, block->size - role.offset);
    size_t before = block->roles.count;
    for (size_t i = first_reaching(block, role.offset); role.offset < end && block->roles.count < LIMIT_BLOCK_ROLES;
         i++) {
        uint64_t taken_from = i < block->roles.count ? block->roles.items[i].offset : end;
        if (taken_from > role.offset) {
            role.size = MINIMUM(taken_from, end) - role.offset;
            *array_insert(&block->roles, i) = role;
        }
        role.offset = block->roles.items[i].offset + block->roles.items[i].size;
    }
    return block->roles.count != before;
}
