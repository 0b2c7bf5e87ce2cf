/* The address ranges that the allocator holds from its devices. */
#pragma once

#include "formats/base/array.h"
#include "formats/event/event.h"

struct segment {
    uint64_t address, size, pool;
    uint32_t stream;
    uint16_t flags; /* MEMORY_EXPANDABLE, MEMORY_PREEXISTING */
    uint8_t device;
};

/* Zeroed is empty; release with array_clear(). Sorted by device, then address, with no overlap. */
struct segment_set {
    struct segment *items;
    size_t count, capacity;
};

/* Applies an EVENT_SEGMENT_ADD or _REMOVE, merging and splitting expandable ranges.
 * Returns the change in the bytes held, modulo 2^64. */
uint64_t segment_set_apply(struct segment_set *set, const struct event *event);
/* NULL if no segment holds the address. */
const struct segment *segment_set_find(const struct segment_set *set, unsigned device, uint64_t address);
