/* Blocks that stand out by their size. */
#include "analyze/findings/internal.h"
#include "analyze/replay/user_lines.h"
#include "formats/event/facts.h"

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
    SETUP_PERCENT = 3,
};

struct huge {
    const struct life *lives[MOST_HUGE + 1]; /* the largest first */
    size_t count;
    uint64_t bytes;
};

static uint64_t owner_key(const struct life *life) {
    return map_mix(life->node) + (life->requested ? life->requested : life->size);
}

/* A weight's gradient on its way to being added up does not shrink with the batch. */
static bool grows_with_batch(const struct adviser *adviser, const struct life *life, const struct map *parameters) {
    if (life->marks & BLOCK_PREEXISTING || life->phase == PHASE_OPTIMIZER || map_get(parameters, owner_key(life)))
        return false;
    if (life->category == CATEGORY_ACTIVATION || life->category == CATEGORY_TEMPORARY) return true;
    /* Work outside any model, as on a loss alone. */
    if (!adviser->excerpt.passes.count) return !life->node && life->category != CATEGORY_WORKSPACE && life->died;
    const struct forward_pass *next = excerpt_pass_after(&adviser->excerpt, life->birth);
    return life->category == CATEGORY_OTHER && life->iteration && life->died && (!next || life->last < next->begin) &&
           life->birth > adviser->excerpt.passes.items[0].begin;
}

/* Whether its line makes such a block for layer after layer, or chunk after chunk. */
static bool is_repeated(const struct excerpt *excerpt, const struct life *huge) {
    const struct forward_pass *next = excerpt_pass_after(excerpt, huge->birth);
    size_t begun = next ? (size_t)(next - excerpt->passes.items) : excerpt->passes.count, count = 0;
    struct map nodes = {0};
    array_each (life, &excerpt->lives) {
        if (!begun || life->birth < excerpt->passes.items[begun - 1].begin || (next && life->birth > next->begin) ||
            life->size != huge->size || life->stack != huge->stack)
            continue;
        map_put(&nodes, life->node, 1);
        count++;
    }
    bool repeated = nodes.count >= REPEATING_MODULES || count > MOST_HUGE;
    map_clear(&nodes);
    return repeated;
}

static struct huge find_huge(const struct adviser *adviser, const struct map *parameters) {
    struct huge huge = {0};
    uint64_t input = 1;
    array_each (life, &adviser->excerpt.lives) {
        if (life->category == CATEGORY_INPUT && life_is_live(life, adviser->peak_position))
            input = MAXIMUM(input, life->size);
        if (!life_is_live(life, adviser->peak_position) || !grows_with_batch(adviser, life, parameters)) continue;
        const struct life *carried = life;
        for (size_t i = 0; carried && i <= MOST_HUGE; i++) {
            if (huge.lives[i] && huge.lives[i]->size >= carried->size) continue;
            const struct life *displaced = huge.lives[i];
            huge.lives[i] = carried;
            carried = displaced;
        }
    }
    uint64_t bytes = 0, least = MAXIMUM(SMALLEST_HUGE, huge.lives[0] ? huge.lives[0]->size / HUGE_GAP : 0);
    for (size_t i = 0; i < MOST_HUGE && huge.lives[i] && huge.lives[i]->size >= least; i++) {
        bytes += huge.lives[i]->size;
        uint64_t gap = huge.lives[i]->size / MAXIMUM(huge.lives[i + 1] ? huge.lives[i + 1]->size : 0, input);
        if (gap < HUGE_GAP || bytes < adviser->peak / 100 * (gap < WIDE_GAP ? HUGE_PERCENT : WIDE_GAP_PERCENT) ||
            (gap < WIDE_GAP && is_repeated(&adviser->excerpt, huge.lives[i])))
            continue;
        huge.count = i + 1;
        huge.bytes = bytes;
    }

    return huge;
}

static bool mentions(const struct adviser *adviser, const struct huge *huge, const char *word) {
    for (size_t i = 0; i < huge->count; i++) {
        uint32_t stack = huge->lives[i]->stack, code = stack_code_frame(adviser->process, stack);
        for (; stack && stack >= code; stack = catalog_frame(adviser->process->catalog, stack)->caller)
            if (strcasestr(stack_frame_line(adviser->process, stack).function, word)) return true;
        const char *class_name = adviser->process->tree.nodes.items[huge->lives[i]->node].class_name;
        if (class_name && strcasestr(class_name, word)) return true;
    }
    return false;
}

static char *huge_evidence(const struct adviser *adviser, const struct huge *huge) {
    struct buffer text = {0};
    struct phrase places[MOST_HUGE];
    buffer_print(&text, huge->count > 1 ? "They are " : "It is ");
    for (size_t i = 0; i < huge->count; i++) places[i] = wording_place(adviser->process, huge->lives[i]->stack);
    size_t said = 0;
    for (size_t i = 0, places_said = 0; i < huge->count && places_said < MOST_PLACES; i++) {
        size_t alike = 0, earlier = 0;
        for (size_t j = 0; j < huge->count; j++)
            if (huge->lives[j]->size == huge->lives[i]->size && !strcmp(places[i].text, places[j].text))
                alike++, earlier += j < i;
        if (earlier) continue;
        said += alike;
        if (places_said++) buffer_print(&text, said == huge->count ? ", and " : ", ");
        if (alike > 1) buffer_print(&text, "%zu x ", alike);
        buffer_print(&text, "%s from %s", size_text(huge->lives[i]->size, adviser->unit).text, places[i].text);
    }
    if (said < huge->count) buffer_print(&text, ", and %zu more", huge->count - said);
    buffer_print(&text, ".");
    return buffer_text(&text);
}

static bool is_loss(const struct adviser *adviser, const struct huge *huge) {
    return mentions(adviser, huge, "loss") || mentions(adviser, huge, "entropy");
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
                       mentions(adviser, huge, "attention")
                           ? "; for attention scores, use `F.scaled_dot_product_attention`, which stores none"
                           : "");
}

/* In chunks, the last layer's gradient is there from the first chunk on, and not only once the loss is done with. */
static uint64_t early_gradient(const struct adviser *adviser, const struct map *makers) {
    uint64_t weights = 0, gradients = 0;
    if (adviser->scope->levels->peak.context.phase != PHASE_BACKWARD) return 0;
    array_each (life, &adviser->excerpt.lives) {
        if (!life->node || !map_get(makers, life->node) || !life_is_live(life, adviser->peak_position)) continue;
        if (life->category == CATEGORY_PARAMETER) weights += life->size;
        if (life->category == CATEGORY_GRADIENT) gradients += life->size;
    }
    return weights - MINIMUM(weights, gradients);
}

void advise_huge_blocks(struct adviser *adviser) {
    struct map parameters = {0}, makers = {0};
    struct relief relief = {0};
    array_each (life, &adviser->excerpt.lives) {
        if (life->category == CATEGORY_PARAMETER && life->node) map_put(&parameters, owner_key(life), 1);
    }
    struct huge huge = find_huge(adviser, &parameters);
    /* Their half-precision forms go with them, though those may be gone by the peak. */
    uint64_t least = huge.count ? huge.lives[huge.count - 1]->size / 5 * 2 : UINT64_MAX;
    array_each (life, &adviser->excerpt.lives) {
        if (life->size < least || !grows_with_batch(adviser, life, &parameters)) continue;
        relief_add(&relief, life, life->size - life->size / CHUNKS, 0, POSITION_END);
        map_put(&makers, life->node, 1);
    }
    relief_keep(&relief, early_gradient(adviser, &makers), adviser->peak_position);
    map_clear(&makers);
    map_clear(&parameters);
    struct finding *finding = adviser_propose(adviser, FINDING_HUGE_BLOCKS, &relief, huge.lives[0]);
    if (!finding) return;
    finding->estimated = true;
    finding->title = text_format("%zu huge block%s %s of the peak", huge.count, huge.count == 1 ? " makes" : "s make",
                                 wording_percent(huge.bytes, adviser->peak).text);
    finding->evidence = huge_evidence(adviser, &huge);
    finding->change = huge_change(adviser, &huge);
    finding->remedy = is_loss(adviser, &huge) ? "compute the logits and loss in chunks" : "do that work in chunks";
}

/* Targets are never passed to the model, but have the size of what it takes or returns. */
static bool is_left_from_setup(const struct adviser *adviser, const struct life *life) {
    return life->phase == PHASE_SETUP && life->category == CATEGORY_OTHER && !(life->marks & BLOCK_PREEXISTING) &&
           life_is_live(life, adviser->peak_position) && life->last > adviser->excerpt.passes.items[0].begin &&
           !map_get(&adviser->excerpt.batch_sizes, life->requested ? life->requested : life->size);
}

/* Its blocks go at `from`. Returns how many lines made them. */
static size_t relieve_setup(const struct adviser *adviser, struct relief *relief, struct share_of_peak *share,
                            uint64_t from) {
    struct sites sites = {adviser->process};
    struct map bytes = {0}, lines = {0};
    array_each (life, &adviser->excerpt.lives) {
        if (!life->size || !is_left_from_setup(adviser, life)) continue;
        uint64_t key = sites_key(&sites, life->stack);
        map_put(&bytes, key, map_get(&bytes, key) + life->size);
    }
    /* A long run's excerpt meets the same block in each of its parts. */
    struct map births = {0};
    array_each (life, &adviser->excerpt.lives) {
        if (!is_left_from_setup(adviser, life)) continue;
        uint64_t key = sites_key(&sites, life->stack);
        if (map_get(&bytes, key) < adviser->peak / 100 * SETUP_PERCENT) continue;
        map_put(&births, life->birth, 1);
        map_put(&lines, key, 1);
    }
    array_each (life, &adviser->excerpt.lives) {
        if (map_get(&births, life->birth)) adviser_relieve(adviser, relief, share, life, from, POSITION_END);
    }
    size_t count = lines.count;
    map_clear(&sites.keys);
    map_clear(&bytes);
    map_clear(&lines);
    map_clear(&births);
    return count;
}

void advise_setup_blocks(struct adviser *adviser) {
    /* Without recorded roles, a weight looks like any other block from set-up. */
    if (catalog_fact(adviser->process->catalog, FACT_ORIGIN) || !adviser->excerpt.passes.count) return;
    const struct iteration *setup = &survey_of(adviser->process)->iterations.items[0];
    bool on_host = adviser->scope->device == DEVICE_CPU;
    struct relief relief = {0};
    struct share_of_peak share = {0};
    size_t lines = relieve_setup(adviser, &relief, &share, on_host && !setup->number ? setup->range.last : 0);
    struct finding *finding = adviser_propose(adviser, FINDING_SETUP_BLOCKS, &relief, share.largest);
    if (!finding) return;
    finding->position = share.largest->birth;
    finding->remedy = "`del` those that training does not read";
    finding->title = memory_string("Large blocks from set-up belong to no model or optimizer");
    finding->evidence = text_format(
        "%s in %" PRIu64 " block%s, %sfrom %s, is still live at the peak, and was never passed to the model.",
        size_text(share.bytes, adviser->unit).text, share.blocks, text_plural(share.blocks),
        lines > 1 ? "the largest " : "", wording_place(adviser->process, share.largest->stack).text);
    finding->change = text_format(
        "The trace does not show whether training reads it. %s",
        on_host ? "If not, `del` it before the loop; load a checkpoint with `mmap=True`."
                : "If not, `del` it before the loop, or load it with `map_location=\"cpu\"`. If it is data, keep it on "
                  "the CPU, and move a batch at a time.");
}
