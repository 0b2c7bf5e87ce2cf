#include "formats/state/segments.h"

#include "formats/base/limits.h"

static uint64_t end_of(const struct segment *segment) { return segment->address + segment->size; }

/* The first segment that ends after `address`, or that is on a later device. */
static size_t first_reaching(const struct segment_set *set, unsigned device, uint64_t address) {
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct segment *segment = &set->items[middle];
        if (segment->device < device || (segment->device == device && end_of(segment) <= address))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct segment *segment_set_find(const struct segment_set *set, unsigned device, uint64_t address) {
    size_t index = first_reaching(set, device, address);
    if (index == set->count) return NULL;
    const struct segment *segment = &set->items[index];
    return segment->device == device && segment->address <= address ? segment : NULL;
}

static uint64_t remove_range(struct segment_set *set, unsigned device, uint64_t start, uint64_t end) {
    uint64_t removed = 0;
    size_t i = first_reaching(set, device, start);
    while (start < end && i < set->count && set->items[i].device == device && set->items[i].address < end) {
        struct segment left = set->items[i], right = left;
        removed += MINIMUM(end, end_of(&left)) - MAXIMUM(start, left.address);
        array_remove(set, i, 1);
        if (end_of(&right) > end) {
            right.size = end_of(&right) - end;
            right.address = end;
            *array_insert(set, i) = right;
        }
        if (left.address < start) {
            left.size = start - left.address;
            *array_insert(set, i) = left;
            i++;
        }
    }
    return removed;
}

static void merge_with_next(struct segment_set *set, size_t index) {
    if (index + 1 >= set->count) return;
    struct segment *left = &set->items[index], *right = left + 1;
    if (!(left->flags & right->flags & MEMORY_EXPANDABLE) || left->device != right->device ||
        end_of(left) != right->address || left->stream != right->stream || left->pool != right->pool)
        return;
    left->size += right->size;
    array_remove(set, index + 1, 1);
}

uint64_t segment_set_apply(struct segment_set *set, const struct event *event) {
    uint64_t end = event->address + MINIMUM(event->size, UINT64_MAX - event->address);
    if (event->kind == EVENT_SEGMENT_REMOVE && !event->size) {
        const struct segment *whole = segment_set_find(set, event->device, event->address);
        if (whole) end = end_of(whole);
    }
    if (set->count >= LIMIT_SEGMENTS) return 0;
    uint64_t removed = remove_range(set, event->device, event->address, end);
    if (event->kind == EVENT_SEGMENT_REMOVE || end == event->address) return 0 - removed;

    size_t index = first_reaching(set, event->device, event->address);
    *array_insert(set, index) = (struct segment){.address = event->address,
                                                 .size = end - event->address,
                                                 .pool = event->segment.pool,
                                                 .stream = event->stream,
                                                 .flags = event->flags,
                                                 .device = event->device};
    merge_with_next(set, index);
    if (index) merge_with_next(set, index - 1);
    return end - event->address - removed;
}
