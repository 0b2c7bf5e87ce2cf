#include "analyze/predict/checkpoint/checkpoint.h"

#include "analyze/predict/checkpoint/internal.h"

/* Last, since the other steps read the recorded frees; and first at their places, since they make room. */
static void move_deaths(struct rewrite *rewrite) {
    size_t later = rewrite->edit.insertions.count;
    for (uint32_t block = 1; block < rewrite->block_count; block++) {
        const struct script_block *old = &rewrite->script->blocks.items[block];
        if (rewrite->deaths[block] != old->death && (rewrite->recompute || device_is_accelerator(old->device)))
            edit_free(&rewrite->edit, rewrite->deaths[block], block);
    }
    edit_put_first(&rewrite->edit, later);
}

bool checkpoint_apply(struct script *script, const bool *chosen, bool recompute, bool offload) {
    struct rewrite rewrite = {{script},           script, {{0}}, chosen, recompute, offload, script->blocks.count,
                              script->calls.count};
    saves_lift(&rewrite.saves, script);
    rewrite.deaths = memory_zeroed(rewrite.block_count, sizeof *rewrite.deaths);
    rewrite.twins = memory_zeroed(rewrite.block_count, sizeof *rewrite.twins);
    rewrite.repeats = memory_zeroed(rewrite.call_count, sizeof *rewrite.repeats);
    for (size_t i = 0; i < rewrite.block_count; i++) rewrite.deaths[i] = script->blocks.items[i].death;

    release_blocks(&rewrite);
    bool all_recorded = true;
    for (uint32_t call = 1; call < rewrite.call_count; call++) {
        if (!is_chosen(&rewrite, call)) continue;
        all_recorded &= saves_cover(&rewrite.saves, &script->calls.items[call]);
        (recompute ? recompute_write : offload_write)(&rewrite, call);
    }
    move_deaths(&rewrite);
    edit_apply(&rewrite.edit);
    saves_clear(&rewrite.saves);
    free(rewrite.deaths);
    free(rewrite.twins);
    free(rewrite.repeats);
    return all_recorded;
}
