/* Blocks that stand out by their size. */
#include "analyze/findings/internal.h"
#include "analyze/replay/stacks.h"

enum {
    MOST_HUGE = 6,
    HUGE_GAP = 3, /* times larger than the input, and than any other of the pass's blocks */
    WIDE_GAP = 8, /* the same, for what each layer makes: a widening by 4 is an ordinary layer */
    REPEATING_MODULES = 3,
    HUGE_PERCENT = 30, /* of the peak, together */
    WIDE_GAP_PERCENT = 10,
    SMALLEST_HUGE = 1 << 20,
    MOST_PLACES = 3,
    CHUNKS = 8,
};

struct huge {
    const struct script_block *blocks[MOST_HUGE + 1]; /* the largest first */
    size_t count;
    uint64_t bytes;
};

/* A weight's gradient on its way to being added up does not shrink with the batch. */
static bool grows_with_batch(const struct adviser *adviser, const struct script_block *block,
                             const struct map *parameters) {
    if (block->recorded.marks & BLOCK_PREEXISTING || block->recorded.phase == PHASE_OPTIMIZER ||
        map_get(parameters, script_size_key(block->node, block->size)))
        return false;
    if (block->category == CATEGORY_ACTIVATION || block->category == CATEGORY_TEMPORARY) return true;
    /* Work outside any model, as on a loss alone. */
    if (adviser->passes.forwards.count < 2)
        return !block->node && block->category != CATEGORY_WORKSPACE && block->recorded.died_here;
    const struct forward_pass *next = passes_forward_after(&adviser->passes, block->birth);
    return block->category == CATEGORY_OTHER && block->recorded.iteration && block->recorded.died_here &&
           (!next || block->death < next->begin) && block->birth > adviser->passes.forwards.items[1].begin;
}

/* Whether its line makes such a block for layer after layer, or chunk after chunk. */
static bool is_repeated(const struct adviser *adviser, const struct script_block *huge) {
    const struct forward_pass *next = passes_forward_after(&adviser->passes, huge->birth);
    const struct forward_pass *pass = next ? next - 1 : array_last(&adviser->passes.forwards);
    size_t count = 0;
    struct map nodes = {0};
    array_each (block, &adviser->script.blocks) {
        if (!pass->call || block->birth < pass->begin || (next && block->birth > next->begin) ||
            block->recorded.size != huge->recorded.size || block->recorded.stack != huge->recorded.stack)
            continue;
        map_put(&nodes, block->node, 1);
        count++;
    }
    bool repeated = nodes.count >= REPEATING_MODULES || count > MOST_HUGE;
    map_clear(&nodes);
    return repeated;
}

static struct huge find_huge(const struct adviser *adviser, const struct map *parameters) {
    struct huge huge = {0};
    uint64_t input = 1;
    array_each (block, &adviser->script.blocks) {
        if (block->category == CATEGORY_INPUT && adviser_is_at_peak(adviser, block))
            input = MAXIMUM(input, block->recorded.size);
        if (!adviser_is_at_peak(adviser, block) || !grows_with_batch(adviser, block, parameters)) continue;
        const struct script_block *carried = block;
        for (size_t i = 0; carried && i <= MOST_HUGE; i++) {
            if (huge.blocks[i] && huge.blocks[i]->recorded.size >= carried->recorded.size) continue;
            const struct script_block *displaced = huge.blocks[i];
            huge.blocks[i] = carried;
            carried = displaced;
        }
    }
    uint64_t bytes = 0, least = MAXIMUM(SMALLEST_HUGE, huge.blocks[0] ? huge.blocks[0]->recorded.size / HUGE_GAP : 0);
    for (size_t i = 0; i < MOST_HUGE && huge.blocks[i] && huge.blocks[i]->recorded.size >= least; i++) {
        bytes += huge.blocks[i]->recorded.size;
        uint64_t gap =
            huge.blocks[i]->recorded.size / MAXIMUM(huge.blocks[i + 1] ? huge.blocks[i + 1]->recorded.size : 0, input);
        if (gap < HUGE_GAP || bytes < adviser->peak / 100 * (gap < WIDE_GAP ? HUGE_PERCENT : WIDE_GAP_PERCENT) ||
            (gap < WIDE_GAP && is_repeated(adviser, huge.blocks[i])))
            continue;
        huge.count = i + 1;
        huge.bytes = bytes;
    }
    return huge;
}

/* Whether PyTorch, or a library that anyone can have, made one of them in a function with this word in its name. What
 * the user calls a function or a class tells nothing. */
static bool library_calls_it(const struct adviser *adviser, const struct huge *huge, const char *word) {
    const struct process *process = adviser->process;
    char *folders = library_folders_of(process->catalog);
    bool found = false;
    for (size_t i = 0; i < huge->count; i++) {
        uint32_t stack = huge->blocks[i]->recorded.stack, code = stack_code_frame(process, stack);
        for (; stack && stack >= code; stack = catalog_frame(process->catalog, stack)->caller) {
            struct source_line line = stack_frame_line(process, stack);
            bool is_public = file_origin_of(line.file, folders).is_public || text_starts_with(line.function, "at::");
            found |= is_public && strcasestr(line.function, word);
        }
    }
    free(folders);
    return found;
}

static char *huge_evidence(const struct adviser *adviser, const struct huge *huge) {
    struct buffer text = {0};
    struct phrase places[MOST_HUGE];
    buffer_print(&text, huge->count > 1 ? "They are " : "It is ");
    for (size_t i = 0; i < huge->count; i++)
        places[i] = phrase_place(adviser->process, huge->blocks[i]->recorded.stack);
    size_t said = 0;
    for (size_t i = 0, places_said = 0; i < huge->count && places_said < MOST_PLACES; i++) {
        size_t alike = 0, earlier = 0;
        for (size_t j = 0; j < huge->count; j++)
            if (huge->blocks[j]->recorded.size == huge->blocks[i]->recorded.size &&
                !strcmp(places[i].text, places[j].text))
                alike++, earlier += j < i;
        if (earlier) continue;
        said += alike;
        if (places_said++) buffer_print(&text, said == huge->count ? ", and " : ", ");
        if (alike > 1) buffer_print(&text, "%zu x ", alike);
        buffer_print(&text, "%s from %s", size_text(huge->blocks[i]->recorded.size, adviser->unit).text,
                     places[i].text);
    }
    if (said < huge->count) buffer_print(&text, ", and %zu more", huge->count - said);
    buffer_print(&text, ".");
    return buffer_text(&text);
}

static bool is_loss(const struct adviser *adviser, const struct huge *huge) {
    return library_calls_it(adviser, huge, "loss") || library_calls_it(adviser, huge, "entropy");
}

static char *huge_change(const struct adviser *adviser, const struct huge *huge) {
    if (is_loss(adviser, huge))
        return text_format(
            "If these are the logits, their copies (a cast to float32 doubles them) and their gradients, "
            "compute the last layer and the loss on %d chunks of the tokens, each under "
            "`torch.utils.checkpoint.checkpoint`, or use a fused linear cross-entropy. Any other loss can be done in "
            "chunks the same way.",
            CHUNKS);
    return text_format("Do that work on %d chunks of the batch, each under `torch.utils.checkpoint.checkpoint` if it "
                       "needs gradients%s.",
                       CHUNKS,
                       library_calls_it(adviser, huge, "attention") || library_calls_it(adviser, huge, "softmax")
                           ? "; for attention scores, use `F.scaled_dot_product_attention`, which stores none"
                           : "");
}

/* In chunks, the last layer's gradient is there from the first chunk on, and not only once the loss is done with. */
static uint64_t early_gradient(const struct adviser *adviser, const struct map *makers) {
    uint64_t weights = 0, gradients = 0;
    if (adviser->scope->levels->peak.context.phase != PHASE_BACKWARD) return 0;
    array_each (block, &adviser->script.blocks) {
        if (!block->node || !map_get(makers, block->node) || !adviser_is_at_peak(adviser, block)) continue;
        if (block->category == CATEGORY_PARAMETER) weights += block->recorded.size;
        if (block->category == CATEGORY_GRADIENT) gradients += block->recorded.size;
    }
    return weights - MINIMUM(weights, gradients);
}

static void find(struct adviser *adviser) {
    struct map parameters = {0}, makers = {0};
    array_each (block, &adviser->script.blocks) {
        if (block->category == CATEGORY_PARAMETER && block->node)
            map_put(&parameters, script_size_key(block->node, block->size), 1);
    }
    struct huge huge = find_huge(adviser, &parameters);
    /* Their half-precision forms go with them, though those may be gone by the peak. */
    uint64_t least = huge.count ? huge.blocks[huge.count - 1]->recorded.size / 5 * 2 : UINT64_MAX;
    array_each (block, &adviser->script.blocks) {
        if (block->recorded.size < least || !grows_with_batch(adviser, block, &parameters)) continue;
        cure_shrink(adviser, block, block->recorded.size / CHUNKS);
        map_put(&makers, block->node, 1);
    }
    cure_need(adviser, early_gradient(adviser, &makers));
    map_clear(&makers);
    map_clear(&parameters);
    struct finding *finding = adviser_propose(adviser, huge.blocks[0]);
    if (!finding) return;
    finding->estimated = true;
    finding->title = text_format("%zu huge block%s %s of the peak", huge.count, huge.count == 1 ? " makes" : "s make",
                                 phrase_percent(huge.bytes, adviser->peak).text);
    finding->evidence = huge_evidence(adviser, &huge);
    finding->change = huge_change(adviser, &huge);
    finding->remedy = is_loss(adviser, &huge) ? "compute the logits and loss in chunks" : "do that work in chunks";
}

const struct waste huge_blocks_waste = {"huge_blocks", find};
