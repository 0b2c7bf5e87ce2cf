/* Gradients that outlive their use. */
#include "analyze/findings/internal.h"

static uint64_t update_key(const struct range *backward, uint32_t node, const struct script_block *block) {
    uint64_t parts[] = {backward->first, node, block->size};
    return map_hash(parts, sizeof parts);
}

/* Backward adds into a gradient that is already there from a temporary, which would otherwise become the gradient.
 * This maps each backward pass, module and size to the place after the first such temporary's death. */
static void find_updates(struct map *updates, const struct adviser *adviser) {
    const struct passes *passes = &adviser->passes;
    array_each (block, &adviser->script.blocks) {
        if (block->recorded.phase != PHASE_BACKWARD || block->category != CATEGORY_TEMPORARY ||
            !block->recorded.died_here || block->recorded.death_node != block->node)
            continue;
        const struct range *later = passes_range_after(&passes->backwards, block->birth);
        size_t begun = later ? (size_t)(later - passes->backwards.items) : passes->backwards.count;
        if (!begun) continue;
        uint64_t key = update_key(&passes->backwards.items[begun - 1], block->node, block);
        if (!map_get(updates, key)) map_put(updates, key, block->death + 1);
    }
}

/* When the gradient would next be needed, had the step been followed by zero_grad(); or 0 if it is not stale then. */
static uint64_t stale_until(const struct passes *passes, const struct map *updates, const struct script_block *block,
                            const struct range *step) {
    const struct forward_pass *pass = passes_forward_after(passes, step->last);
    const struct range *backward = passes_range_after(&passes->backwards, step->last);
    const struct range *next_step = passes_range_after(&passes->steps, step->first);
    if (!pass || pass->begin >= block->death || (backward && backward->first < pass->begin) ||
        (next_step && next_step->last < pass->begin))
        return 0;
    if (!backward) return next_step ? next_step->first : NEVER;
    uint64_t update = map_get(updates, update_key(backward, block->node, block));
    return MINIMUM(update ? update : backward->first, next_step ? next_step->last : NEVER);
}

/* A gradient that is older than the recording was of no more use if it is freed between the first forward pass and
 * the backward pass that follows. Returns when, or else 0. */
static uint64_t older_until(const struct passes *passes, const struct script_block *block) {
    if (!block->recorded.died_here || passes->forwards.count < 2 || !passes->backwards.count) return 0;
    uint64_t first_use =
        MINIMUM(passes->backwards.items[0].first, passes->steps.count ? passes->steps.items[0].first : NEVER);
    return block->death > passes->forwards.items[1].begin && block->death < first_use ? block->death : 0;
}

static void find(struct adviser *adviser) {
    const struct optimized *optimized = &adviser->optimized;
    const struct passes *passes = &adviser->passes;
    const struct range *steps_end = passes->steps.count ? array_last(&passes->steps) + 1 : NULL;
    struct share_of_peak share = {0};
    struct map updates = {0};
    find_updates(&updates, adviser);
    array_each (block, &adviser->script.blocks) {
        if (block->category == CATEGORY_GRADIENT && block->recorded.marks & BLOCK_PREEXISTING)
            cure_remove(adviser, &share, block, 0, older_until(passes, block));
        /* An optimizer's zero_grad() does not reach the others. */
        if (block->category != CATEGORY_GRADIENT || block->recorded.phase != PHASE_BACKWARD ||
            optimized_leaves_out(optimized, block->node, block->size))
            continue;
        for (const struct range *step = passes_range_after(&passes->steps, block->birth);
             step && step < steps_end && step->last < block->death; step++)
            cure_remove(adviser, &share, block, step->last, stale_until(passes, &updates, block, step));
    }
    map_clear(&updates);
    struct finding *finding = adviser_propose(adviser, share.largest);
    if (!finding) return;
    const struct range *backward = passes_range_after(&passes->backwards, share.largest->birth);
    bool is_kept = backward && share.largest->death > backward->first, is_unsure = is_kept && !optimized->is_known;
    finding->frame = finding->node = 0;
    finding->remedy = "call `zero_grad(set_to_none=True)` right after `step()`";
    finding->title = memory_string("Gradients live on into the next forward pass");
    finding->evidence = text_format("%s of the peak is gradients of an earlier iteration: %s.",
                                    size_text(share.bytes, adviser->unit).text,
                                    is_kept ? "they are still there when the next backward pass begins"
                                            : "they are still there when the model next runs");
    finding->change = text_format("Call `optimizer.zero_grad(set_to_none=True)` right after `optimizer.step()`.%s",
                                  is_unsure ? " If you do already, no optimizer holds their parameters, which this "
                                              "input does not show: freeze those with `requires_grad_(False)`."
                                            : "");
}

const struct waste stale_gradients_waste = {"stale_gradients", find};
