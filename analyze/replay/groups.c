#include "analyze/replay/groups.h"

#include "analyze/replay/stacks.h"

static int by_bytes(const void *first, const void *second) {
    const struct group *a = first, *b = second;
    if (a->bytes != b->bytes) return COMPARE(b->bytes, a->bytes);
    uint64_t birth_a = a->holding->block.birth, birth_b = b->holding->block.birth;
    return birth_a != birth_b ? COMPARE(birth_a, birth_b) : COMPARE(a->key, b->key);
}

static uint64_t key_of(const struct process *process, const struct holding *holding, const struct share *share,
                       uint32_t frame, enum grouping grouping) {
    switch (grouping) {
    case GROUP_BY_STACK: return holding->block.stack;
    case GROUP_BY_MODULE: return share->node;
    case GROUP_BY_CATEGORY: return share->category;
    case GROUP_BY_BLOCK: return holding->block.birth;
    default: return stack_line_key(process, frame);
    }
}

static void add_share(struct group *group, const struct tree *tree, const struct holding *holding,
                      const struct share *share, uint32_t frame) {
    group->common = group->holding ? tree_common(tree, group->common, share->node) : share->node;
    if (!group->holding || share->bytes > group->share.bytes) {
        group->holding = holding;
        group->share = *share;
        group->frame = frame;
    }
    group->bytes += share->bytes;
    group->categories[share->category] += share->bytes;
}

void groups_gather(struct groups *groups, const struct process *process, const struct moment *moment, unsigned device,
                   uint32_t root, enum grouping grouping) {
    struct map places = {0}, last_counted = {0};
    groups->count = 0;
    moment_each_holding (holding, moment) {
        if (holding->block.device != device) continue;
        uint32_t frame =
            (grouping == GROUP_BY_CODE ? stack_code_frame : stack_user_frame)(process, holding->block.stack);
        for (const struct share *share = holding->shares; share < holding->shares + holding->share_count; share++) {
            if (!tree_contains(&process->tree, root, share->node) || (!share->bytes && holding->share_count > 1))
                continue;
            if (groups->ownerless && share->node != NODE_NONE) continue;
            uint64_t key = key_of(process, holding, share, frame, grouping);
            if (grouping == GROUP_BY_MODULE && groups->depth)
                key = tree_ancestor(&process->tree, share->node, groups->depth);
            uint64_t place = map_get(&places, key);
            if (!place) {
                array_push(groups)->key = key;
                map_put(&places, key, place = groups->count);
            }
            struct group *group = &groups->items[place - 1];
            add_share(group, &process->tree, holding, share, frame);
            group->blocks += map_put(&last_counted, key, (uintptr_t)holding) != (uintptr_t)holding;
        }
    }
    array_sort(groups, by_bytes);
    map_clear(&places);
    map_clear(&last_counted);
}

enum category category_largest(const uint64_t *categories) {
    enum category largest = CATEGORY_OTHER;
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (categories[category] > categories[largest]) largest = category;
    return largest;
}

enum category group_main_category(const struct group *group) { return category_largest(group->categories); }

struct ownership *ownership_gather(const struct process *process, const struct moment *moment, unsigned device) {
    struct ownership *nodes = memory_zeroed(process->tree.nodes.count, sizeof *nodes);
    moment_each_holding (holding, moment) {
        for (uint32_t i = 0; holding->block.device == device && i < holding->share_count; i++) {
            const struct share *share = &holding->shares[i];
            uint32_t node = share->node;
            do {
                nodes[node].bytes += share->bytes;
                nodes[node].categories[share->category] += share->bytes;
            } while ((node = process->tree.nodes.items[node].parent));
        }
    }
    return nodes;
}
