/* What the optimizer's step needs, and what it leaves behind. */
#include "analyze/explain/rules.h"
#include "analyze/replay/stacks.h"

enum { TEMPORARIES_OF_ONE_UPDATE = 2 };

enum optimizer_style { STYLE_OWN, STYLE_FOREACH, STYLE_CAN_FUSE };

static enum optimizer_style style_of(const struct process *process, uint32_t stack) {
    static const char *const fusable[] = {"adam.py", "adamw.py", "sgd.py", "adagrad.py"};
    for (; stack && stack_frame_kind(process, stack) <= FILE_TORCH;
         stack = catalog_frame(process->catalog, stack)->caller) {
        struct source_line line = stack_frame_line(process, stack);
        for (size_t i = 0; i < COUNT_OF(fusable); i++)
            if (!strcmp(wording_base_name(line.file), fusable[i])) return STYLE_CAN_FUSE;
        if (text_starts_with(line.function, "_multi_tensor")) return STYLE_FOREACH;
    }
    return STYLE_OWN;
}

static bool is_step_temporary(const struct life *life) {
    return life->phase == PHASE_OPTIMIZER && life->category == CATEGORY_TEMPORARY && life->died &&
           life->death_phase == PHASE_OPTIMIZER;
}

void advise_optimizer_temporaries(struct adviser *adviser) {
    static const char *const changes[] = {
        [STYLE_OWN] = "Update one parameter at a time, with in-place operations.",
        [STYLE_FOREACH] = "Give the optimizer `foreach=False`, so that it updates one parameter at a time.",
        [STYLE_CAN_FUSE] = "Give the optimizer `fused=True`, which needs none.",
    };
    static const char *const remedies[] = {"update in place", "use `foreach=False`", "use `fused=True`"};
    struct relief relief = {0};
    struct share_of_peak share = {0};
    array_each (life, &adviser->excerpt.lives) {
        if (is_step_temporary(life)) adviser_relieve(adviser, &relief, &share, life, 0, POSITION_END);
    }
    enum optimizer_style style = share.largest ? style_of(adviser->process, share.largest->stack) : STYLE_OWN;
    if (share.largest && style != STYLE_CAN_FUSE) {
        /* The largest parameter's update still needs its own. */
        uint64_t needed = share.largest->size * (style == STYLE_OWN ? TEMPORARIES_OF_ONE_UPDATE : 1);
        relief_keep(&relief, needed, adviser->peak_position);
    }
    struct finding *finding = adviser_propose(adviser, FINDING_OPTIMIZER_TEMPORARIES, &relief, share.largest);
    if (!finding) return;
    finding->estimated |= style != STYLE_CAN_FUSE;
    finding->title = memory_string("The optimizer's temporaries make the peak");
    finding->evidence =
        text_format("The step at %s holds %s of intermediate results at once, in %" PRIu64 " block%s.",
                    phrase_line(adviser->process, share.largest->stack).text,
                    size_text(share.bytes, adviser->unit).text, share.blocks, text_plural(share.blocks));
    finding->change = memory_string(changes[style]);
    finding->remedy = remedies[style];
}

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

void advise_stale_gradients(struct adviser *adviser) {
    const struct excerpt *excerpt = &adviser->excerpt;
    const struct range *steps_end = excerpt->steps.count ? array_last(&excerpt->steps) + 1 : NULL;
    struct relief relief = {0};
    struct share_of_peak share = {0};
    struct map updates = {0};
    find_updates(&updates, excerpt);
    array_each (life, &excerpt->lives) {
        if (life->category != CATEGORY_GRADIENT || life->phase != PHASE_BACKWARD) continue;
        for (const struct range *step = ranges_after(&excerpt->steps, life->first);
             step && step < steps_end && step->last < life->last; step++)
            adviser_relieve(adviser, &relief, &share, life, step->last, stale_until(excerpt, &updates, life, step));
    }
    map_clear(&updates);
    struct finding *finding = adviser_propose(adviser, FINDING_STALE_GRADIENTS, &relief, share.largest);
    if (!finding) return;
    const struct range *backward = ranges_after(&excerpt->backwards, share.largest->birth);
    finding->frame = finding->node = 0;
    finding->remedy = "call `zero_grad(set_to_none=True)` right after `step()`";
    finding->title = memory_string("Gradients live on into the next forward pass");
    finding->evidence = text_format("%s of the peak is gradients that the optimizer has already used: %s.",
                                    size_text(share.bytes, adviser->unit).text,
                                    backward && share.largest->last > backward->first
                                        ? "they are zeroed in place, and never freed"
                                        : "they are still there when the model next runs");
    finding->change = memory_string("Call `optimizer.zero_grad(set_to_none=True)` right after `optimizer.step()`.");
}
