/* formats/base/map.h for the agent, which must outlive a failed malloc. Read and remove with that header's functions.
 */
#pragma once

#include "formats/base/map.h"

#include <stdbool.h>

/* False, and nothing changes, if the key is new and there is no memory or the map holds `most` keys already. */
bool table_put(struct map *map, uint64_t key, uint64_t value, size_t most);

/* Such a key stands for what it was made from. map_mix() would not do: nearby numbers differ in only 32 of its bits. */
static inline uint64_t table_key(uint64_t first, uint64_t second) {
    uint64_t key = (first * 0x9e3779b97f4a7c15U + second) * 0xd6e8feb86659fd93U;
    return key ^ key >> 32;
}
