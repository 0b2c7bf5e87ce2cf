/* formats/base/map.h for the agent, which must outlive a failed malloc. Read and remove with that header's functions.
 */
#pragma once

#include "formats/base/map.h"

#include <stdbool.h>

/* False, and nothing changes, if the key is new and there is no memory or the map holds `most` keys already. */
bool table_put(struct map *map, uint64_t key, uint64_t value, size_t most);

static inline uint64_t table_key(uint64_t first, uint64_t second) { return map_mix(map_mix(first) + second); }
