/* What forward passes leave behind. */
#include "analyze/findings/internal.h"
#include "analyze/measure/host/kill.h"
#include "analyze/replay/user_lines.h"
#include "formats/event/facts.h"

struct pass_fate {
    uint64_t survived, let_go; /* bytes that were live at its end, and those of them that were seen to die */
    bool cut_short;
};

/* By the pass's own end, since a teacher's graph is dropped before the student's pass is over. */
static bool outlives_its_pass(const struct excerpt *excerpt, const struct life *life) {
    if (!life->pass || life->has_role || life->category == CATEGORY_INPUT) return false;
    return life->category == CATEGORY_ACTIVATION || (life->birth < excerpt->passes.items[life->pass - 1].end &&
                                                     life->last > excerpt->passes.items[life->pass - 1].end);
}

/* Some models are trained in eval mode, to freeze their batch norms. */
static bool trains_in_eval_mode(const struct excerpt *excerpt) {
    array_each (pass, &excerpt->passes) {
        if (pass->backpropagated && !(pass->flags & CALL_TRAINING)) return true;
    }
    return false;
}

/* A recording that the program stopped itself does not know how the process ended. */
static bool ran_to_its_end(const struct process *process) {
    return !process_ended_badly(process) &&
           (catalog_fact(process->catalog, FACT_ENDED) || !trace_reader_damage(process->trace->reader).unfinished);
}

/* For each pass, whether it built a graph that no backward pass came for. The caller frees it. */
static bool *find_unused_graphs(const struct adviser *adviser) {
    const struct excerpt *excerpt = &adviser->excerpt;
    struct pass_fate *fates = memory_zeroed(excerpt->passes.count + 1, sizeof *fates);
    bool *unused = memory_zeroed(excerpt->passes.count + 1, sizeof *unused);
    array_each (life, &excerpt->lives) {
        fates[life->pass].cut_short |= life->marks & BLOCK_GUESSED;
        if (!outlives_its_pass(excerpt, life)) continue;
        fates[life->pass].survived += life->size;
        fates[life->pass].let_go += life->died && life->last < array_last(&excerpt->passes)->end ? life->size : 0;
    }
    bool ended_well = excerpt->reaches_end && ran_to_its_end(adviser->process);
    bool eval_mode_tells = !trains_in_eval_mode(excerpt);
    for (size_t i = 1; i <= excerpt->passes.count; i++) {
        const struct forward_pass *pass = &excerpt->passes.items[i - 1];
        if (pass->backpropagated || !(pass->flags & CALL_GRAD_ENABLED)) continue;
        bool finished = !(pass->flags & CALL_FAILED) && pass->end != POSITION_END && !fates[i].cut_short;
        bool dropped = fates[i].let_go > fates[i].survived / 2;
        unused[i] = (eval_mode_tells && !(pass->flags & CALL_TRAINING)) || (finished && (ended_well || dropped));
    }
    free(fates);
    return unused;
}

static void word_no_backward(const struct adviser *adviser, struct finding *finding,
                             const struct share_of_peak *share) {
    const struct forward_pass *pass = &adviser->excerpt.passes.items[share->largest->pass - 1];
    const char *name = node_name(adviser->process, pass->node);
    bool finished = !(pass->flags & CALL_FAILED) && pass->end != POSITION_END;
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

void advise_no_backward(struct adviser *adviser) {
    if (catalog_fact(adviser->process->catalog, FACT_ORIGIN))
        return; /* a dump does not say whether gradients were on */
    struct relief relief = {0};
    struct share_of_peak share = {0};
    bool *unused = find_unused_graphs(adviser);
    array_each (life, &adviser->excerpt.lives) {
        if (unused[life->pass] && outlives_its_pass(&adviser->excerpt, life))
            adviser_relieve(adviser, &relief, &share, life, life->last_without_graph, POSITION_END);
        /* The graph holds its batch too, which the next batch would otherwise have replaced. */
        uint32_t next = unused[life->last_passed_to] ? adviser->excerpt.passes.items[life->last_passed_to - 1].next : 0;
        if (next && life->category == CATEGORY_INPUT && life->died && life->death_phase == PHASE_FORWARD)
            relief_add(&relief, life, life->size, adviser->excerpt.passes.items[next - 1].begin, POSITION_END);
    }
    free(unused);
    struct finding *finding = adviser_propose(adviser, FINDING_NO_BACKWARD, &relief, share.largest);
    if (finding) word_no_backward(adviser, finding, &share);
}

/* `out = model(x)` lets go of the old `out` only once the new one is there. */
static bool dies_by_rebinding(const struct life *life, const struct forward_pass *next, struct sites *sites) {
    if (!life->died || life->died_in_call || life->death_phase == PHASE_BACKWARD || life->last < next->end ||
        life->marks & BLOCK_COLLECTED)
        return false;
    return life->birth_before_death <= next->end ||
           sites_key(sites, life->stack_before_death) == sites_key(sites, life->stack);
}

static uint64_t end_of_backward(const struct excerpt *excerpt, const struct life *life) {
    const struct range *backward = ranges_after(&excerpt->backwards, life->birth);
    return backward ? backward->last : POSITION_END;
}

/* From when the block is of no more use, or POSITION_END if it is no stale output. */
static uint64_t stale_from(const struct excerpt *excerpt, const struct life *life, struct sites *sites) {
    const struct forward_pass *pass = &excerpt->passes.items[life->pass - 1];
    if (!pass->next || life->last_passed_to >= pass->next) return POSITION_END;
    const struct forward_pass *next = &excerpt->passes.items[pass->next - 1];
    if (!dies_by_rebinding(life, next, sites) ||
        (next->next && life->last > excerpt->passes.items[next->next - 1].begin))
        return POSITION_END;
    if (!pass->backpropagated) return next->begin;
    uint64_t used = end_of_backward(excerpt, life);
    return used < next->begin ? used : POSITION_END;
}

void advise_stale_outputs(struct adviser *adviser) {
    struct relief relief = {0};
    struct share_of_peak share = {0};
    struct sites sites = {adviser->process};
    struct map stale_stacks = {0};
    bool *unused = find_unused_graphs(adviser);
    array_each (life, &adviser->excerpt.lives) {
        if (!life->pass || life->category != CATEGORY_ACTIVATION) continue;
        if (unused[life->pass] && life->last_without_graph != POSITION_END) continue; /* the graph holds it */
        uint64_t from = stale_from(&adviser->excerpt, life, &sites);
        const struct forward_pass *pass = &adviser->excerpt.passes.items[life->pass - 1];
        if (from != POSITION_END) map_put(&stale_stacks, life->stack, 1);
        /* No later pass shows the last one's outputs up, but the change frees those too. */
        if (!pass->next && pass->backpropagated && map_get(&stale_stacks, life->stack))
            from = end_of_backward(&adviser->excerpt, life);
        adviser_relieve(adviser, &relief, &share, life, from, POSITION_END);
    }
    free(unused);
    map_clear(&stale_stacks);
    map_clear(&sites.keys);
    struct finding *finding = adviser_propose(adviser, FINDING_STALE_OUTPUTS, &relief, share.largest);
    if (!finding) return;
    const struct forward_pass *pass = &adviser->excerpt.passes.items[share.largest->pass - 1];
    finding->frame = stack_user_frame(adviser->process, pass->stack);
    finding->remedy = "`del` them sooner";
    finding->title = memory_string("Outputs live on into the next forward pass");
    finding->evidence =
        text_format("%s of the peak is results of the call at %s, which a variable holds until the "
                    "next call has returned and replaces them.",
                    size_text(share.bytes, adviser->unit).text, phrase_line(adviser->process, pass->stack).text);
    finding->change = text_format("`del` the outputs %s, and keep only numbers such as `loss.item()`.",
                                  pass->backpropagated ? "right after `backward()`" : "at the end of the loop's body");
}
