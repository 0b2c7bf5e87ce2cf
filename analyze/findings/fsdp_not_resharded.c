/* Parameters that stay gathered between the two passes. */
#include "analyze/findings/internal.h"

static void find(struct adviser *adviser) {
    const struct sharding *sharding = adviser->sharding;
    /* The root unit always stays gathered, and it is no larger than the largest. */
    uint64_t largest = sharding->total.traffic[COLLECTIVE_ALL_GATHER].largest;
    if (!largest || sharding->parameters_kept <= 2 * largest || sharding->total.shards == 1) return;
    struct finding *finding = adviser_bound(adviser, sharding->parameters_kept - largest);
    finding->title = text_format("%s of gathered parameters stay from the forward pass to the backward pass",
                                 size_text(sharding->parameters_kept, adviser->unit).text);
    finding->change =
        memory_string("reshard_after_forward=True, or FULL_SHARD, frees them, for one more all-gather a unit.");
}

const struct waste fsdp_not_resharded_waste = {"fsdp_not_resharded", find, EVIDENCE_SHARDING};
