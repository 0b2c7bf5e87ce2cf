/* What the optimizer's step needs. */
#include "analyze/findings/internal.h"
#include "analyze/replay/stacks.h"

enum { TEMPORARIES_OF_ONE_UPDATE = 2 };

enum optimizer_style { STYLE_OWN, STYLE_FOREACH, STYLE_CAN_FUSE };

static enum optimizer_style style_of(const struct process *process, uint32_t stack) {
    static const char *const fusable[] = {"adam.py", "adamw.py", "sgd.py", "adagrad.py"};
    for (; stack && stack_frame_kind(process, stack) <= FILE_TORCH;
         stack = catalog_frame(process->catalog, stack)->caller) {
        struct source_line line = stack_frame_line(process, stack);
        for (size_t i = 0; i < COUNT_OF(fusable); i++)
            if (!strcmp(path_base_name(line.file), fusable[i])) return STYLE_CAN_FUSE;
        if (text_starts_with(line.function, "_multi_tensor")) return STYLE_FOREACH;
    }
    return STYLE_OWN;
}

static bool is_step_temporary(const struct adviser *adviser, const struct script_block *block) {
    return block->recorded.phase == PHASE_OPTIMIZER && block->category == CATEGORY_TEMPORARY &&
           passes_death_phase(&adviser->passes, block) == PHASE_OPTIMIZER;
}

static void find(struct adviser *adviser) {
    static const char *const changes[] = {
        [STYLE_OWN] = "Update one parameter at a time, with in-place operations.",
        [STYLE_FOREACH] = "Give the optimizer `foreach=False`, so that it updates one parameter at a time.",
        [STYLE_CAN_FUSE] = "Give the optimizer `fused=True`, which needs none.",
    };
    static const char *const remedies[] = {"update in place", "use `foreach=False`", "use `fused=True`"};
    struct share_of_peak share = {0};
    array_each (block, &adviser->script.blocks) {
        if (is_step_temporary(adviser, block)) cure_remove(adviser, &share, block, 0, NEVER);
    }
    enum optimizer_style style = share.largest ? style_of(adviser->process, share.largest->recorded.stack) : STYLE_OWN;
    /* The largest parameter's update still needs its own. */
    if (share.largest && style != STYLE_CAN_FUSE)
        cure_need(adviser, share.largest->recorded.size * (style == STYLE_OWN ? TEMPORARIES_OF_ONE_UPDATE : 1));
    struct finding *finding = adviser_propose(adviser, share.largest);
    if (!finding) return;
    finding->estimated |= style != STYLE_CAN_FUSE;
    finding->title = memory_string("The optimizer's temporaries make the peak");
    finding->evidence =
        text_format("The step at %s holds %s of intermediate results at once, in %" PRIu64 " block%s.",
                    phrase_line(adviser->process, share.largest->recorded.stack).text,
                    size_text(share.bytes, adviser->unit).text, share.blocks, text_plural(share.blocks));
    finding->change = memory_string(changes[style]);
    finding->remedy = remedies[style];
}

const struct waste optimizer_temporaries_waste = {"optimizer_temporaries", find};
