/* A hash map from 64-bit keys to 64-bit values. Zeroed is empty. A value of 0 means "absent". */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key, value;
};

struct map {
    struct map_entry *entries; /* walk all `capacity` of them, skipping those whose value is 0 */
    size_t count, capacity;
};

static inline uint64_t map_mix(uint64_t key) {
    __uint128_t product = (__uint128_t)key * 0x9e3779b97f4a7c15U;
    return (uint64_t)(product >> 64) ^ ((uint64_t)product >> 32);
}

static inline uint64_t map_get(const struct map *map, uint64_t key) {
    if (!map->count) return 0;
    size_t mask = map->capacity - 1;
    for (size_t slot = map_mix(key) & mask;; slot = (slot + 1) & mask) {
        const struct map_entry *entry = &map->entries[slot];
        if (!entry->value || entry->key == key) return entry->value;
    }
}

/* Both return the value that was there. `value` must not be 0. */
uint64_t map_put(struct map *map, uint64_t key, uint64_t value);
uint64_t map_remove(struct map *map, uint64_t key);
/* map_empty keeps the memory, and map_clear releases it. */
void map_empty(struct map *map);
void map_clear(struct map *map);

/* A key for a run of bytes. Different runs can share one. */
uint64_t map_hash(const void *bytes, size_t size);
