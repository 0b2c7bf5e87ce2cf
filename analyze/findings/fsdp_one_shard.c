/* FSDP that shards nothing. */
#include "analyze/findings/internal.h"

static void find(struct adviser *adviser) {
    if (adviser->sharding->total.shards != 1) return;
    struct finding *finding = adviser_bound(adviser, adviser->sharding->total.unsharded);
    finding->title =
        memory_string("FSDP has one shard here, so the rank holds every parameter, gradient and optimizer state whole");
    finding->change = memory_string("Shard over more ranks, with a strategy other than NO_SHARD.");
}

const struct waste fsdp_one_shard_waste = {"fsdp_one_shard", find, EVIDENCE_SHARDING};
