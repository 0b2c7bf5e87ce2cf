/* Tries a change on an excerpt. */
#include "analyze/predict/script/excerpt.h"

void relief_add(struct relief *relief, const struct life *life, uint64_t bytes, uint64_t from, uint64_t until) {
    from = MAXIMUM(from, life->first);
    until = MINIMUM(until, life->last);
    if (from >= until) return;
    *array_push(&relief->changes) = (struct level){from, bytes};
    *array_push(&relief->changes) = (struct level){until, 0 - bytes};
}

void relief_keep(struct relief *relief, uint64_t bytes, uint64_t position) {
    *array_push(&relief->changes) = (struct level){position, 0 - bytes};
    *array_push(&relief->changes) = (struct level){position + 1, bytes};
}

static int by_position(const void *a, const void *b) {
    return COMPARE(((const struct level *)a)->position, ((const struct level *)b)->position);
}

uint64_t relief_saving(struct relief *relief, const struct excerpt *excerpt, uint64_t peak) {
    if (!relief->changes.count) return 0;
    uint64_t highest = excerpt->floor, absent = 0;
    size_t next = 0;
    array_sort(&relief->changes, by_position);
    array_each (level, &excerpt->levels) {
        while (next < relief->changes.count && relief->changes.items[next].position <= level->position)
            absent += relief->changes.items[next++].allocated;
        highest = MAXIMUM(highest, level->allocated - absent); /* `absent` may be below zero, modulo 2^64 */
    }
    array_clear(&relief->changes);
    return peak - MINIMUM(peak, highest);
}

/* Both kinds of item start with the position at which they begin. */
static const void *first_after(const void *items, size_t count, size_t size, uint64_t position) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (*(const uint64_t *)((const char *)items + middle * size) > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low < count ? (const char *)items + low * size : NULL;
}

const struct range *ranges_after(const struct ranges *ranges, uint64_t position) {
    return first_after(ranges->items, ranges->count, sizeof *ranges->items, position);
}

const struct forward_pass *excerpt_pass_after(const struct excerpt *excerpt, uint64_t position) {
    return first_after(excerpt->passes.items, excerpt->passes.count, sizeof *excerpt->passes.items, position);
}
