/* The settings of sharding. */
#pragma once

/* clang-format off */
#define SHARD_KEYS(KEY) \
    KEY(uint64_t, shards, key_count, "shard", \
        "shard", 0, "N", "Shard over N ranks, as fully_shard on each layer and the root does")
/* clang-format on */
