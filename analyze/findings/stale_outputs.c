/* Outputs that a variable holds into the next forward pass. */
#include "analyze/findings/internal.h"
#include "analyze/replay/user_lines.h"

/* `out = model(x)` lets go of the old `out` only once the new one is there. */
static bool dies_by_rebinding(const struct passes *passes, const struct script_block *block,
                              const struct forward_pass *next, struct user_lines *user_lines) {
    if (!block->recorded.died_here || block->recorded.death_node ||
        passes_death_phase(passes, block) == PHASE_BACKWARD || block->death < next->end ||
        block->recorded.marks & BLOCK_COLLECTED)
        return false;
    const struct script_block *newest = &passes->script->blocks.items[passes_use(passes, block)->last_born];
    return newest->birth <= next->end ||
           user_lines_key(user_lines, newest->recorded.stack) == user_lines_key(user_lines, block->recorded.stack);
}

static uint64_t end_of_backward(const struct passes *passes, const struct script_block *block) {
    const struct range *backward = passes_range_after(&passes->backwards, block->birth);
    return backward ? backward->last : NEVER;
}

/* From when the block is of no more use, or NEVER if it is no stale output. */
static uint64_t stale_from(const struct passes *passes, const struct script_block *block,
                           struct user_lines *user_lines) {
    const struct forward_pass *pass = passes_maker(passes, block), *next = &passes->forwards.items[pass->next];
    if (!pass->next || passes_use(passes, block)->last_passed_to >= pass->next ||
        !dies_by_rebinding(passes, block, next, user_lines) ||
        (next->next && block->death > passes->forwards.items[next->next].begin))
        return NEVER;
    if (!pass->backpropagated) return next->begin;
    uint64_t used = end_of_backward(passes, block);
    return used < next->begin ? used : NEVER;
}

static void find(struct adviser *adviser) {
    const struct passes *passes = &adviser->passes;
    struct share_of_peak share = {0};
    struct user_lines user_lines = {adviser->process};
    struct map stale_stacks = {0};
    array_each (block, &adviser->script.blocks) {
        const struct forward_pass *pass = passes_maker(passes, block);
        if (!pass->call || block->category != CATEGORY_ACTIVATION) continue;
        if (pass->is_wasted && passes_use(passes, block)->without_graph != NEVER) continue; /* the graph holds it */
        uint64_t from = stale_from(passes, block, &user_lines);
        if (from != NEVER) map_put(&stale_stacks, block->recorded.stack, 1);
        /* No later pass shows the last one's outputs up, but the change frees those too. */
        if (!pass->next && pass->backpropagated && map_get(&stale_stacks, block->recorded.stack))
            from = end_of_backward(passes, block);
        cure_remove(adviser, &share, block, from, NEVER);
    }
    map_clear(&stale_stacks);
    map_clear(&user_lines.keys);
    struct finding *finding = adviser_propose(adviser, share.largest);
    if (!finding) return;
    const struct forward_pass *pass = passes_maker(passes, share.largest);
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

const struct waste stale_outputs_waste = {"stale_outputs", find};
