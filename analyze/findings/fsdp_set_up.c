/* A model that is built whole on the device, and only then sharded. */
#include "analyze/findings/internal.h"

enum { SET_UP_PERCENT = 10 };

static void find(struct adviser *adviser) {
    const struct scope *scope = adviser->scope;
    if (!adviser->sharding->units.count || adviser->sharding->total.shards == 1) return;
    uint64_t peak = scope->levels->peak_allocated, later = 0;
    for (size_t i = 0; i < scope->levels->iterations.count; i++)
        if (scope->survey->iterations.items[i].number)
            later = MAXIMUM(later, scope->levels->iterations.items[i].peak_allocated);
    uint64_t model = scope->levels->peak_categories[CATEGORY_PARAMETER] + sharding_unsharded_at_peak(scope);
    if (!later || (peak - later) * 100 < peak * SET_UP_PERCENT || model < peak / 2) return;
    struct finding *finding = adviser_bound(adviser, peak - later);
    finding->title = text_format("The peak comes in set-up, while the model is still whole: %s, against %s in training",
                                 size_text(peak, adviser->unit).text, size_text(later, adviser->unit).text);
    finding->change =
        memory_string("Build the model on the meta device, shard it, and only then allocate and load its weights.");
}

const struct waste fsdp_set_up_waste = {"fsdp_set_up", find, EVIDENCE_SHARDING};
