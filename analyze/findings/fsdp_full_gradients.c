/* Gradients that are accumulated whole. */
#include "analyze/findings/internal.h"

static void find(struct adviser *adviser) {
    uint64_t kept = adviser->sharding->gradients_kept;
    if (!kept || adviser->sharding->total.shards == 1) return;
    struct finding *finding = adviser_bound(adviser, kept);
    finding->title = text_format("%s of full gradients stay after a backward pass that does not reduce them",
                                 size_text(kept, adviser->unit).text);
    finding->change = memory_string(
        "Accumulate without no_sync() or set_requires_gradient_sync(False): each pass then adds to the shards, "
        "for one more reduce-scatter a unit.");
}

const struct waste fsdp_full_gradients_waste = {"fsdp_full_gradients", find, EVIDENCE_SHARDING};
