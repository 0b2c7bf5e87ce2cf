/* Gradients that no optimizer uses. */
#include "analyze/findings/internal.h"

static bool is_unused(const struct optimized *optimized, const struct script_block *block) {
    return block->recorded.phase == PHASE_BACKWARD && optimized_leaves_out(optimized, block->node, block->size);
}

/* For each pass, the place from which autograd would still save things once the others are frozen: the birth of the
 * first block of a module that is trained, or 0 if the pass takes in another one's graph. The caller frees it. */
static uint64_t *find_first_trained(const struct adviser *adviser) {
    const struct passes *passes = &adviser->passes;
    uint64_t *firsts = memory_zeroed(passes->forwards.count, sizeof *firsts);
    for (size_t i = 1; i < passes->forwards.count; i++) {
        const struct forward_pass *pass = &passes->forwards.items[i];
        if (pass->backpropagated && !map_get(&adviser->optimized.trained_nodes, pass->node)) firsts[i] = pass->end;
    }
    array_each (block, &adviser->script.blocks) {
        uint32_t pass = passes_use(passes, block)->pass;
        if (pass && !firsts[pass] && map_get(&adviser->optimized.trained_owners, block->node))
            firsts[pass] = block->birth;
    }
    array_each (block, &adviser->script.blocks) {
        const struct block_use *use = passes_use(passes, block);
        if (use->pass && use->pass < use->last_passed_to && block->category == CATEGORY_ACTIVATION &&
            block->recorded.marks & BLOCK_GRAD_ENABLED && block->birth >= firsts[use->pass])
            firsts[use->last_passed_to] = 0;
    }
    return firsts;
}

static void word(const struct adviser *adviser, struct finding *finding, const struct optimized *optimized) {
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
static void find(struct adviser *adviser) {
    const struct optimized *optimized = &adviser->optimized;
    if (!optimized->unused_count) return;
    const struct passes *passes = &adviser->passes;
    const struct script_block *example = NULL;
    uint64_t *firsts = find_first_trained(adviser);
    struct map idle = {0}; /* the modules whose backward pass would not run: 1 where so, 2 where not */
    array_each (block, &adviser->script.blocks) {
        const struct block_use *use = passes_use(passes, block);
        if (!block->node || !passes_maker(passes, block)->backpropagated) continue;
        bool is_early = block->birth < firsts[use->pass];
        map_put(&idle, block->node, MAXIMUM(map_get(&idle, block->node), is_early ? 1U : 2U));
        bool is_unneeded = (is_early && use->last_passed_to <= use->pass) ||
                           optimized_saves_in_vain(optimized, block->recorded.stack, block->node, block->size);
        if (is_unneeded && block->category == CATEGORY_ACTIVATION)
            cure_remove(adviser, NULL, block, use->without_graph, NEVER);
    }
    array_each (block, &adviser->script.blocks) {
        bool is_temporary = block->category == CATEGORY_TEMPORARY && block->recorded.phase == PHASE_BACKWARD;
        bool is_gradient = block->category == CATEGORY_GRADIENT && is_unused(optimized, block);
        if (is_gradient && (!example || block->recorded.size > example->recorded.size)) example = block;
        if (is_gradient || (is_temporary && (is_unused(optimized, block) || map_get(&idle, block->node) == 1)))
            cure_remove(adviser, NULL, block, 0, NEVER);
    }
    free(firsts);
    map_clear(&idle);
    struct finding *finding = adviser_propose(adviser, example);
    if (finding) word(adviser, finding, optimized);
}

const struct waste unused_gradients_waste = {"unused_gradients", find};
