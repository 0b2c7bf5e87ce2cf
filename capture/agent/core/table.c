#include "capture/agent/core/table.h"

#include <stdlib.h>

/* map_put() allocates, and ends the process if it cannot, only when half the slots are taken. This comes first. */
static bool make_room(struct map *map) {
    if ((map->count + 1) * 2 < map->capacity) return true;
    struct map larger = {.capacity = map->capacity ? map->capacity * 2 : 64};
    if (!(larger.entries = calloc(larger.capacity, sizeof *larger.entries))) return false;
    for (const struct map_entry *entry = map->entries; map->count > larger.count; entry++)
        if (entry->value) map_put(&larger, entry->key, entry->value);
    free(map->entries);
    *map = larger;
    return true;
}

bool table_put(struct map *map, uint64_t key, uint64_t value, size_t most) {
    if (!map_get(map, key) && (map->count >= most || !make_room(map))) return false;
    map_put(map, key, value);
    return true;
}
