/* A model that FSDP gathers all at once. */
#include "analyze/findings/internal.h"

enum { ONE_UNIT_PERCENT = 80 };

/* The unsharded parameters of the model that the unit is in. */
static uint64_t model_bytes(const struct tree *tree, const struct sharding *sharding, const struct sharded_unit *unit) {
    uint32_t root = tree_ancestor(tree, unit->node, 1);
    uint64_t bytes = 0;
    array_each (other, &sharding->units) bytes += tree_contains(tree, root, other->node) ? other->parameter_bytes : 0;
    return bytes;
}

static void find(struct adviser *adviser) {
    const struct sharding *sharding = adviser->sharding;
    const struct tree *tree = &adviser->process->tree;
    const struct sharded_unit *unit = sharding_largest(sharding);
    if (!unit || sharding->total.shards == 1) return;
    if (tree->nodes.items[unit->node].end == unit->node + 1) return; /* a leaf cannot be split */
    /* With its blocks sharded already, what is left is a large embedding or head. */
    if (unit != array_last(&sharding->units) && tree_contains(tree, unit->node, unit[1].node)) return;
    double share = 100.0 * (double)unit->parameter_bytes / (double)MAXIMUM(model_bytes(tree, sharding, unit), 1);
    if (share < ONE_UNIT_PERCENT) return;
    struct finding *finding = adviser_bound(adviser, sharding_unsharded_at_peak(adviser->scope));
    finding->title = text_format(
        "One unit, %s, has %.0f%% of the model's parameters, so every rank gathers %s at once and holds their full "
        "gradients: sharding does little for the peak",
        tree->nodes.items[unit->node].name, share,
        size_text(unit->traffic[COLLECTIVE_ALL_GATHER].largest, adviser->unit).text);
    finding->change = memory_string(
        "Make each block a unit: call fully_shard() on each before the root, or give the wrapper an auto_wrap_policy.");
}

const struct waste fsdp_one_unit_waste = {"fsdp_one_unit", find, EVIDENCE_SHARDING};
