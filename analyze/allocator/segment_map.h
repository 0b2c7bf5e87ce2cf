/* The used and free pieces of each of a device's segments, at one moment. */
#pragma once

#include "analyze/allocator/in_force.h"
#include "analyze/replay/replay.h"

enum piece_state { PIECE_USED, PIECE_FREE, PIECE_HELD /* freed, but record_stream keeps it from reuse */ };

struct piece {
    uint64_t address, size;
    enum piece_state state;
    /* The rest describes a used piece's block. */
    enum category category;
    uint64_t birth;
    uint32_t stack;
};

struct segment_usage {
    uint64_t reserved, allocated, held, largest_free;
    uint64_t releasable; /* what torch.cuda.empty_cache() would return */
};

struct mapped_segment {
    struct segment segment;
    struct segment_usage usage;
    bool small;                      /* of the pool for blocks of up to 1 MiB */
    size_t first_piece, piece_count; /* in the map's `pieces`: by address, and covering the whole segment */
};

/* Zeroed is empty. It borrows nothing from the replay. */
struct segment_map {
    ARRAY(struct mapped_segment) segments; /* by address; none on the CPU, or where the input has no segments */
    ARRAY(struct piece) pieces;
    struct segment_usage usage; /* of them all */
    uint64_t unplaced;          /* bytes of live blocks that lie in no known segment */
    bool rounded;               /* the input gives requested sizes, so the blocks' own were inferred */
    /* The settings at that moment. A build keeps them while they hold, so hand them on from one map to the next. */
    struct in_force stated;
};

/* Replaces the map's contents. */
void segment_map_build(struct segment_map *map, const struct process *process, const struct moment *moment,
                       unsigned device);
void segment_map_clear(struct segment_map *map);

/* Whether it is of the small pool. `first_block` is the size of the first one in it, or 0. */
bool segment_is_small(const struct allocator_settings *settings, const struct segment *segment, uint64_t first_block);
void segment_usage_add(struct segment_usage *total, const struct segment_usage *part);

struct segment_offer {
    uint64_t usable_free; /* the largest free block of the request's own pool and stream */
    uint64_t needed;      /* what the allocator asks its device for, if that will not do */
};

/* What the cache has for a request. */
struct segment_offer segment_map_offer(const struct segment_map *map, const struct allocator_settings *settings,
                                       uint64_t requested, uint32_t stream);
