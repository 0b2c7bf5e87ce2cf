#include "analyze/predict/pipeline/pipeline.h"

#include "formats/event/facts.h"

#include <math.h>

enum { FIRST_LAZY_MINOR = 15 }; /* from PyTorch 2.15, a receive buffer is only allocated when it is needed */

bool pipeline_is_of_old_release(const struct catalog *catalog) {
    const char *version = catalog_fact(catalog, FACT_TORCH_VERSION);
    char *rest;
    if (!version || strtol(version, &rest, 10) > 2) return false;
    return *rest != '.' || strtol(rest + 1, NULL, 10) < FIRST_LAZY_MINOR;
}

static struct step_scratch measure_scratch(const struct script *script) {
    uint64_t trained = 0, largest = 0, live = 0, peak = 0;
    size_t weights = 0, blocks = 0, peak_blocks = 0;
    uint8_t device = DEVICE_CPU;
    array_each (weight, &script->weights) {
        if (!weight->trained || weight->tied) continue;
        trained += weight->bytes;
        largest = MAXIMUM(largest, weight->bytes);
        device = weight->device;
        weights++;
    }
    uint32_t first, end;
    script_iteration(script, script->last_iteration, &first, &end);
    for (uint32_t place = first; place < end; place++) {
        const struct script_block *block = &script->blocks.items[script->actions.items[place].block];
        if (block->birth == NEVER || block->birth < first || block->flags & SCRIPT_ROLE || block->device != device ||
            script->actions.items[block->birth].phase != PHASE_OPTIMIZER)
            continue;
        if (place == block->birth) live += block->size, blocks++;
        if (place == block->death) live -= block->size, blocks--;
        if (live > peak) peak = live, peak_blocks = blocks;
    }
    if (!trained) return (struct step_scratch){0};
    bool all_at_once = peak_blocks * 2 > weights && peak * 2 > trained;
    /* Small blocks are rounded up, and a few bytes too many would move a large one to another pool. */
    double ratio = (double)peak / (double)(all_at_once ? trained : largest), whole = round(ratio);
    return (struct step_scratch){fabs(ratio - whole) < 0.01 ? whole : ratio, all_at_once};
}

struct pipeline_behaviour pipeline_behaviour_of(const struct script *script) {
    return (struct pipeline_behaviour){measure_scratch(script), pipeline_is_of_old_release(script->catalog), true};
}
