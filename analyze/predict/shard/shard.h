/* Sharding, as fully_shard on each layer and on the root does it, with its default settings. */
#pragma once

#include "analyze/predict/script/layers.h"

/* Of a run that was not sharded. In a pipeline, gradients are only scattered after a step's last microbatch.
 * Returns the bytes that a rank receives in the last iteration. */
uint64_t shard_apply(struct script *script, const struct layers *layers, uint32_t shards, bool pipelined);
/* Of a run that was, over `recorded` ranks. */
void shard_resize(struct script *script, uint32_t recorded, uint32_t shards);

/* collectives.c: the parameters and gradients of each unit, whole while it runs. */
struct shard_units {
    uint32_t *of_node; /* the node of the unit that each belongs to, or 0 where it is not sharded */
    uint32_t shards;
    bool pipelined;
};

uint64_t collectives_add(struct script *script, const struct shard_units *units);
/* One rank's share of a parameter, whose rows are padded to a multiple of the ranks. */
uint64_t shard_bytes(const struct weight *weight, uint32_t shards);
/* The optimizer's state or one of its temporaries, which are as large as a parameter's shard. */
bool shard_belongs_to_optimizer(const struct script *script, const struct script_block *block);
