/* Gradients that outlive their use, and those that never had one. */
#include "analyze/findings/internal.h"
#include "analyze/measure/optimized.h"
#include "analyze/replay/stacks.h"

static uint64_t update_key(const struct range *backward, uint32_t node, const struct life *life) {
    uint64_t parts[] = {backward->first, node, life->requested ? life->requested : life->size};
    return map_hash(parts, sizeof parts);
}

/* Backward adds into a gradient that is already there from a temporary, which would otherwise become the gradient.
 * This maps each backward pass, module and size to the death of the first such temporary. */
static void find_updates(struct map *updates, const struct excerpt *excerpt) {
    array_each (life, &excerpt->lives) {
        if (life->phase != PHASE_BACKWARD || life->category != CATEGORY_TEMPORARY || !life->died ||
            life->death_node != life->node)
            continue;
        const struct range *later = ranges_after(&excerpt->backwards, life->birth);
        size_t begun = later ? (size_t)(later - excerpt->backwards.items) : excerpt->backwards.count;
        if (!begun) continue;
        uint64_t key = update_key(&excerpt->backwards.items[begun - 1], life->node, life);
        if (!map_get(updates, key)) map_put(updates, key, life->last);
    }
}

/* When the gradient would next be needed, had the step been followed by zero_grad(); or 0 if it is not stale then. */
static uint64_t stale_until(const struct excerpt *excerpt, const struct map *updates, const struct life *life,
                            const struct range *step) {
    const struct forward_pass *pass = excerpt_pass_after(excerpt, step->last);
    const struct range *backward = ranges_after(&excerpt->backwards, step->last);
    const struct range *next_step = ranges_after(&excerpt->steps, step->first);
    if (!pass || pass->begin >= life->last || (backward && backward->first < pass->begin) ||
        (next_step && next_step->last < pass->begin))
        return 0;
    if (!backward) return next_step ? next_step->first : POSITION_END;
    uint64_t update = map_get(updates, update_key(backward, life->node, life));
    return MINIMUM(update ? update : backward->first, next_step ? next_step->last : POSITION_END);
}

/* A gradient that is older than the recording was of no more use if it is freed between the first forward pass and
 * the backward pass that follows. Returns when, or else 0. */
static uint64_t older_until(const struct excerpt *excerpt, const struct life *life) {
    if (!life->died || !excerpt->passes.count || !excerpt->backwards.count) return 0;
    uint64_t first_use =
        MINIMUM(excerpt->backwards.items[0].first, excerpt->steps.count ? excerpt->steps.items[0].first : POSITION_END);
    return life->last > excerpt->passes.items[0].begin && life->last < first_use ? life->last : 0;
}

static bool is_unused(const struct optimized *optimized, const struct life *life) {
    return life->phase == PHASE_BACKWARD &&
           optimized_leaves_out(optimized, life->node, life->requested ? life->requested : life->size);
}

static void advise_stale(struct adviser *adviser, const struct optimized *optimized) {
    const struct excerpt *excerpt = &adviser->excerpt;
    const struct range *steps_end = excerpt->steps.count ? array_last(&excerpt->steps) + 1 : NULL;
    struct relief relief = {0};
    struct share_of_peak share = {0};
    struct map updates = {0};
    find_updates(&updates, excerpt);
    array_each (life, &excerpt->lives) {
        if (life->category == CATEGORY_GRADIENT && life->marks & BLOCK_PREEXISTING)
            adviser_relieve(adviser, &relief, &share, life, 0, older_until(excerpt, life));
        /* An optimizer's zero_grad() does not reach the others. */
        if (life->category != CATEGORY_GRADIENT || life->phase != PHASE_BACKWARD || is_unused(optimized, life))
            continue;
        for (const struct range *step = ranges_after(&excerpt->steps, life->first);
             step && step < steps_end && step->last < life->last; step++)
            adviser_relieve(adviser, &relief, &share, life, step->last, stale_until(excerpt, &updates, life, step));
    }
    map_clear(&updates);
    struct finding *finding = adviser_propose(adviser, FINDING_STALE_GRADIENTS, &relief, share.largest);
    if (!finding) return;
    const struct range *backward = ranges_after(&excerpt->backwards, share.largest->birth);
    bool is_kept = backward && share.largest->last > backward->first, is_unsure = is_kept && !optimized->is_known;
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

/* For each pass, the birth from which autograd would still save things once the others are frozen: that of the first
 * block of a module that is trained, or 0 if the pass takes in another one's graph. The caller frees it. */
static uint64_t *find_first_trained(const struct excerpt *excerpt, const struct optimized *optimized) {
    uint64_t *firsts = memory_zeroed(excerpt->passes.count + 1, sizeof *firsts);
    for (size_t i = 0; i < excerpt->passes.count; i++) {
        const struct forward_pass *pass = &excerpt->passes.items[i];
        if (pass->backpropagated && !map_get(&optimized->trained_nodes, pass->node)) firsts[i + 1] = pass->end;
    }
    array_each (life, &excerpt->lives) {
        if (life->pass && !firsts[life->pass] && map_get(&optimized->trained_owners, life->node))
            firsts[life->pass] = life->birth;
    }
    array_each (life, &excerpt->lives) {
        if (life->pass && life->pass < life->last_passed_to && life->category == CATEGORY_ACTIVATION &&
            life->marks & BLOCK_GRAD_ENABLED && life->birth >= firsts[life->pass])
            firsts[life->last_passed_to] = 0;
    }
    return firsts;
}

static void word_unused(const struct adviser *adviser, struct finding *finding, const struct optimized *optimized) {
    const char *name = node_name(adviser->process, optimized->largest_node);
    finding->estimated = true;
    finding->node = optimized->common_node;
    finding->remedy = "freeze them, or give them to the optimizer";
    finding->title = memory_string("Parameters that no optimizer steps get gradients");
    finding->evidence =
        text_format("Backward computes %s of gradients for %zu parameter%s that no optimizer holds, %sin %s.",
                    size_text(optimized->unused_bytes, adviser->unit).text, optimized->unused_count,
                    text_plural(optimized->unused_count), optimized->unused_count > 1 ? "the largest " : "", name);
    finding->change = memory_string(
        "If they are meant to stay as they are, freeze them with `requires_grad_(False)`, or run a teacher under "
        "`torch.no_grad()`. If they are meant to learn, and your own code does not update them, the optimizer lacks "
        "them.");
}

/* Freezing takes away the gradients, the temporaries that are added into them, what is saved only for them, and the
 * graph of whatever runs before the first module that is trained. */
static void advise_unused(struct adviser *adviser, const struct optimized *optimized) {
    if (!optimized->unused_count) return;
    const struct excerpt *excerpt = &adviser->excerpt;
    struct relief relief = {0};
    const struct life *example = NULL;
    uint64_t *firsts = find_first_trained(excerpt, optimized);
    struct map idle = {0}; /* the modules whose backward pass would not run: 1 where so, 2 where not */
    array_each (life, &excerpt->lives) {
        if (!life->pass || !life->node || !excerpt->passes.items[life->pass - 1].backpropagated) continue;
        bool is_early = life->birth < firsts[life->pass];
        map_put(&idle, life->node, MAXIMUM(map_get(&idle, life->node), is_early ? 1U : 2U));
        bool is_unneeded =
            (is_early && life->last_passed_to <= life->pass) ||
            optimized_saves_in_vain(optimized, life->stack, life->node, life->requested ? life->requested : life->size);
        if (is_unneeded && life->category == CATEGORY_ACTIVATION)
            relief_add(&relief, life, life->size, life->last_without_graph, POSITION_END);
    }
    array_each (life, &excerpt->lives) {
        bool is_temporary = life->category == CATEGORY_TEMPORARY && life->phase == PHASE_BACKWARD;
        bool is_gradient = life->category == CATEGORY_GRADIENT && is_unused(optimized, life);
        if (is_gradient && (!example || life->size > example->size)) example = life;
        if (is_gradient || (is_temporary && (is_unused(optimized, life) || map_get(&idle, life->node) == 1)))
            relief_add(&relief, life, life->size, 0, POSITION_END);
    }
    free(firsts);
    map_clear(&idle);
    struct finding *finding = adviser_propose(adviser, FINDING_UNUSED_GRADIENTS, &relief, example);
    if (finding) word_unused(adviser, finding, optimized);
}

void advise_gradients(struct adviser *adviser) {
    struct optimized optimized;
    optimized_find(&optimized, adviser->scope, adviser->peak_position);
    advise_stale(adviser, &optimized);
    advise_unused(adviser, &optimized);
    optimized_clear(&optimized);
}
