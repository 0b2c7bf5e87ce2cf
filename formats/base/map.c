#include "formats/base/map.h"

#include "formats/base/memory.h"

#include <stdlib.h>
#include <string.h>

static size_t find_slot(const struct map *map, uint64_t key) {
    size_t mask = map->capacity - 1, slot = map_mix(key) & mask;
    while (map->entries[slot].value && map->entries[slot].key != key) slot = (slot + 1) & mask;
    return slot;
}

static void grow(struct map *map) {
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->entries = memory_zeroed(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value) map->entries[find_slot(map, old.entries[i].key)] = old.entries[i];
    free(old.entries);
}

uint64_t map_put(struct map *map, uint64_t key, uint64_t value) {
    if (map->count * 2 >= map->capacity) grow(map);
    struct map_entry *entry = &map->entries[find_slot(map, key)];
    uint64_t old = entry->value;
    map->count += !old;
    *entry = (struct map_entry){key, value};
    return old;
}

uint64_t map_remove(struct map *map, uint64_t key) {
    if (!map->count) return 0;
    size_t mask = map->capacity - 1, hole = find_slot(map, key);
    uint64_t old = map->entries[hole].value;
    if (!old) return 0;
    /* Later entries move back into the hole, so that no probe ever has to step over a dead one. */
    for (size_t slot = (hole + 1) & mask; map->entries[slot].value; slot = (slot + 1) & mask) {
        size_t home = map_mix(map->entries[slot].key) & mask;
        if (((slot - home) & mask) < ((slot - hole) & mask)) continue;
        map->entries[hole] = map->entries[slot];
        hole = slot;
    }
    map->entries[hole].value = 0;
    map->count--;
    return old;
}

void map_empty(struct map *map) {
    if (map->count) memset(map->entries, 0, map->capacity * sizeof *map->entries);
    map->count = 0;
}

void map_clear(struct map *map) {
    free(map->entries);
    *map = (struct map){0};
}

uint64_t map_hash(const void *bytes, size_t size) {
    uint64_t hash = size;
    for (size_t done = 0; done < size; done += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, MINIMUM(size - done, 8));
        hash = (hash ^ word) * 0xd6e8feb86659fd93U;
        hash ^= hash >> 32;
    }
    return hash;
}
