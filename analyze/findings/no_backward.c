/* Graphs that no backward pass comes for. */
#include "analyze/findings/internal.h"
#include "analyze/replay/stacks.h"
#include "formats/event/facts.h"

static void word(const struct adviser *adviser, struct finding *finding, const struct share_of_peak *share) {
    const struct forward_pass *pass = passes_maker(&adviser->passes, share->largest);
    const char *name = node_name(adviser->process, pass->node);
    bool finished = pass_finished(pass);
    finding->estimated = true;
    finding->frame = stack_user_frame(adviser->process, pass->stack);
    finding->node = pass->node;
    finding->remedy = "use `torch.no_grad()`";
    finding->title = memory_string("Activations are saved for a backward pass that never comes");
    finding->evidence =
        text_format("%s ran%s with gradients enabled at %s, and %s. Autograd held %s of the peak for it.",
                    name ? name : "The model", pass->flags & CALL_TRAINING ? "" : " in eval mode but",
                    phrase_line(adviser->process, pass->stack).text,
                    finished ? "no backward pass went through it" : "that pass never finished",
                    size_text(share->bytes, adviser->unit).text);
    finding->change = text_format("%s under `with torch.no_grad():` or `torch.inference_mode()`%s.",
                                  finished ? "Run that pass" : "If it is an evaluation, run it",
                                  pass->flags & CALL_TRAINING ? "" : "; `model.eval()` alone does not stop autograd");
}

static void find(struct adviser *adviser) {
    if (catalog_fact(adviser->process->catalog, FACT_ORIGIN))
        return; /* a dump does not say whether gradients were on */
    const struct passes *passes = &adviser->passes;
    struct share_of_peak share = {0};
    array_each (block, &adviser->script.blocks) {
        const struct block_use *use = passes_use(passes, block);
        if (passes_maker(passes, block)->is_wasted && passes_outlived_by(passes, block))
            cure_remove(adviser, &share, block, use->without_graph, NEVER);
        /* The graph holds its batch too, which the next batch would otherwise have replaced. */
        const struct forward_pass *taker = &passes->forwards.items[use->last_passed_to];
        if (taker->is_wasted && taker->next && block->category == CATEGORY_INPUT &&
            passes_death_phase(passes, block) == PHASE_FORWARD)
            cure_remove(adviser, NULL, block, passes->forwards.items[taker->next].begin, NEVER);
    }
    struct finding *finding = adviser_propose(adviser, share.largest);
    if (finding) word(adviser, finding, &share);
}

const struct waste no_backward_waste = {"no_backward", find};
