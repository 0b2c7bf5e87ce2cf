/* A model of PyTorch's CUDA caching allocator, for one device. Given the same requests in the same order, it makes
 * the same segments and blocks. It knows no private pools, and no garbage_collection_threshold. */
#pragma once

#include "formats/base/error.h"

#include <stdint.h>

enum {
    ALLOCATOR_SMALLEST_BLOCK = 512,
    ALLOCATOR_SMALL_REQUEST = 1 << 20, /* up to this, a request goes to the small pool */
    ALLOCATOR_SMALL_SEGMENT = 2 << 20,
    ALLOCATOR_DIVISION_RANGES = 16,
};

struct allocator_settings {
    uint64_t capacity; /* the most that it can reserve */
    uint64_t max_split_size, max_unsplit_rounding, large_segment_size;
    uint32_t divisions[ALLOCATOR_DIVISION_RANGES]; /* roundup_power2_divisions, for 1 MiB, 2 MiB, 4 MiB and so on */
    double fraction;                               /* per_process_memory_fraction, which the caller applies */
    bool expandable;
    bool unmodelled; /* a setting was given that changes what PyTorch does, and not what this does */
};

/* PyTorch's defaults, on a device of no limit. */
struct allocator_settings allocator_defaults(void);
/* Changes the settings that `text` names, as PYTORCH_ALLOC_CONF does. `text` may be NULL. */
bool allocator_settings_parse(struct allocator_settings *settings, const char *text, struct error *error);

/* The block that a request gets out of `room` free bytes: rounded up, with any rest that is not split off. */
uint64_t allocator_block_size(const struct allocator_settings *settings, uint64_t requested, uint64_t room);
/* What an expandable segment of that pool grows and shrinks by. */
uint64_t allocator_page_size(const struct allocator_settings *settings, bool small);
/* What the device is asked for, to serve a request: a segment, or the pages to add to an expandable one that ends in
 * `free_end` free bytes. */
uint64_t allocator_growth(const struct allocator_settings *settings, uint64_t requested, uint64_t free_end);

struct allocator_totals {
    uint64_t allocated, reserved, peak_allocated, peak_reserved;
    uint64_t segment_changes; /* how often memory has been taken from the device, or given back */
};

struct allocator_block {
    uint64_t address, size;
};

/* Told of each range as it is reserved or given back. */
struct allocator_observer {
    void (*tell)(void *owner, struct allocator_block range, uint32_t stream, bool added);
    void *owner;
};

/* `observer` may be NULL. */
struct allocator *allocator_create(const struct allocator_settings *settings,
                                   const struct allocator_observer *observer);
void allocator_destroy(struct allocator *allocator);
const struct allocator_totals *allocator_totals(const struct allocator *allocator);

/* A block of size 0 is out of memory, even after the cache was released. */
struct allocator_block allocator_allocate(struct allocator *allocator, uint64_t requested, uint32_t stream);
/* A block that is `held`, as by record_stream, is not reused before allocator_release(). */
void allocator_free(struct allocator *allocator, uint64_t address, bool held);
void allocator_release(struct allocator *allocator, uint64_t address);
void allocator_empty_cache(struct allocator *allocator);

/* For what was there before recording began. False if it overlaps what is known, or the block lies in no free part. */
bool allocator_adopt_segment(struct allocator *allocator, struct allocator_block range, uint32_t stream);
bool allocator_adopt_block(struct allocator *allocator, struct allocator_block block);
