#include "analyze/findings/leak.h"

#include "analyze/findings/internal.h"
#include "analyze/replay/user_lines.h"
#include "formats/event/facts.h"

static const struct {
    const char *brief, *title, *change;
} words[] = {
    [LEAK_GRAPH] =
        {"kept with its autograd graph", "Tensors are kept with their autograd graph",
         "Look for a list or a running sum that takes a loss or an output: store `loss.item()` or "
         "`output.detach().cpu()` instead, and `detach()` any state that is carried from one pass to the next."},
    [LEAK_TENSOR] =
        {"kept", "Tensors are kept",
         "Look for a list, dictionary or hook that stores them: keep a reduced result instead, move them "
         "off the device, or bound the container. If `gc.collect()` frees them, a reference cycle is what holds them."},
    [LEAK_GROWING_BUFFER] = {"replaced by a larger one", "One buffer is replaced by a larger one each time",
                             "`torch.cat` in a loop does this, and needs room for both copies: write into a buffer of "
                             "fixed size, or gather the pieces off the device and join them once."},
    [LEAK_GARBAGE] = {"freed only by the garbage collector",
                      "Tensors in a reference cycle wait for the garbage collector",
                      "Break the cycle (an object that refers to itself, a closure, or a stored exception) with "
                      "`weakref` or `del`; `torch.utils.viz._cycles.warn_tensor_cycles()` shows it. Until then, call "
                      "`gc.collect()` in the loop."},
};

static const char CHANGE_FOR_TRIALS[] =
    "Look for a list of results, a callback or a stored exception that holds a finished trial's model, optimizer or "
    "outputs: keep numbers, or a `state_dict()` that was copied to the CPU.";

const char *leak_cause_words(enum leak_cause cause) { return words[cause].brief; }

static void put_turn_meaning(struct buffer *text, const struct scope *scope, const struct loop *loop) {
    const char *name = node_name(scope->process, loop->node);
    struct phrase line = phrase_line(scope->process, loop->stack);
    if (loop->kind == LOOP_PASS)
        buffer_print(text, " A pass here is one of %" PRIu64 " calls of %s%s%s.", loop->count,
                     name ? name : "the model", loop->stack ? " at " : "", loop->stack ? line.text : "");
    if (loop->kind == LOOP_REQUEST)
        buffer_print(text, " A %s here is one turn of the loop that runs %s.", phrase_turn(scope->process, loop).one,
                     line.text);
    if (loop->kind == LOOP_TRIAL) buffer_print(text, " A trial here begins with each new optimizer.");
}

static char *evidence_of(const struct growth *growth, const struct scope *scope, const struct leak *leak, size_t lines,
                         enum unit unit) {
    struct buffer text = {0};
    if (lines > 1) buffer_print(&text, "Of the %zu lines that allocate it, the largest is ", lines);
    buffer_print(&text, "%s%s", lines > 1 ? "" : "It is allocated at ", phrase_place(scope->process, leak->stack).text);
    if (leak->cause == LEAK_GARBAGE)
        buffer_print(&text, ". One collection freed %s.", size_text(leak->held, unit).text);
    else
        buffer_print(&text, ". It had reached %s by %s %" PRIu64 "%s.", size_text(leak->held, unit).text,
                     phrase_turn(scope->process, leak->loop).one, leak->last_turn,
                     leak->released ? ", and was let go at times" : "");
    put_turn_meaning(&text, scope, leak->loop);
    if (leak->cause == LEAK_GRAPH && leak->loop->kind == LOOP_PASS && !leak->loop->evaluating &&
        !leak->loop->turns_with.backwards)
        buffer_print(&text, " No backward pass had come for them: if one was still to, they are its activations.");
    if (leak->cause == LEAK_GRAPH && growth->cause_inferred)
        buffer_print(&text,
                     " This input does not show graphs: that is inferred, as what autograd saves is kept together.");
    if (leak->cause == LEAK_TENSOR && growth->cause_inferred)
        buffer_print(&text, " This input does not show graphs or garbage collections, so either could hold them.");
    return buffer_text(&text);
}

/* False unless the leak stands for all those of its cause and loop. */
static bool leak_finding(const struct growth *growth, const struct scope *scope, const struct leak *fastest,
                         enum unit unit, struct finding *finding) {
    size_t lines;
    struct leak leak;
    if (!growth_leads(growth, fastest, &leak, &lines)) return false;
    *finding = (struct finding){
        .estimated = true,
        .title = text_format("%s, which leaks %s %s", words[leak.cause].title, size_text(leak.rate, unit).text,
                             phrase_turn(scope->process, leak.loop).each),
        .evidence = evidence_of(growth, scope, &leak, lines, unit),
        .change = memory_string(leak.loop->kind == LOOP_TRIAL && leak.cause == LEAK_TENSOR ? CHANGE_FOR_TRIALS
                                                                                           : words[leak.cause].change),
        .position = leak.position,
        .frame = stack_user_frame(scope->process, leak.stack),
        .node = leak.node,
        .remedy = "see `memreport leaks`",
    };
    return true;
}

void leak_findings(struct findings *findings, const struct growth *growth, const struct scope *scope, enum unit unit) {
    array_each (leak, &growth->leaks) {
        struct finding finding;
        if (leak_finding(growth, scope, leak, unit, &finding)) *array_push(findings) = finding;
    }
}

struct phrase leak_examined(const struct growth *growth, const struct scope *scope) {
    ARRAY(struct {
        const char *many;
        uint64_t count;
    })
    kinds = {0};
    array_each (loop, &growth->examined) {
        const char *many = phrase_turn(scope->process, *loop).many;
        size_t index = 0;
        while (index < kinds.count && strcmp(kinds.items[index].many, many) != 0) index++;
        if (index == kinds.count) array_push(&kinds)->many = many;
        /* Loops of requests lie inside each other, and passes never do. */
        uint64_t before = kinds.items[index].count;
        kinds.items[index].count = (*loop)->kind == LOOP_PASS ? before + (*loop)->count
                                   : before                   ? MINIMUM(before, (*loop)->count)
                                                              : (*loop)->count;
    }
    struct phrase text = {""};
    for (size_t i = 0; i < kinds.count; i++)
        phrase_add(&text, "%s%" PRIu64 " %s",
                   !i                    ? ""
                   : i + 1 < kinds.count ? ", "
                                         : " and ",
                   kinds.items[i].count, kinds.items[i].many);
    array_clear(&kinds);
    return text;
}

struct phrase leak_doubt(const struct growth *growth, const struct scope *scope) {
    if (growth->blind_spot) return blind_spot_words(scope, growth->blind_spot);
    struct phrase text = {""};
    uint32_t iterations = growth->iterations;
    if (iterations || growth->examined.count)
        phrase_add(&text, "Telling a leak takes %d complete iterations, and this has %u: record a longer run.",
                   LOOP_FEWEST_TURNS, iterations);
    else
        phrase_add(&text,
                   "Telling a leak takes %d complete iterations, passes or requests, and fewer can be seen here. %s",
                   LOOP_FEWEST_TURNS,
                   catalog_fact(scope->process->catalog, FACT_ORIGIN)
                       ? "Record a longer run, or record it with memcap."
                       : "Record a longer run, and call memcap.step() in a loop that has no optimizer or model.");
    if (growth->examined.count) phrase_add(&text, " Its %s show no leak.", leak_examined(growth, scope).text);
    return text;
}

/* Once mended, a kept block goes with its turn, and a buffer stays at one turn's worth. */
static void mend(struct adviser *adviser, const struct leak *leak, const struct script_block *block) {
    if (leak->cause == LEAK_GROWING_BUFFER) {
        cure_shrink(adviser, block, leak->rate);
        return;
    }
    uint64_t turn = loop_turn_at(leak->loop, block->recorded.birth), end = loop_turn_end(leak->loop, turn);
    /* What a variable holds until the next turn binds it again is no part of the leak. */
    uint64_t next = loop_turn_end(leak->loop, turn + 1);
    if (leak->loop->kind == LOOP_TRIAL && turn >= leak->loop->count) return; /* the last trial needs its own */
    if (next == POSITION_END) next = adviser->scope->survey->loops.last_birth;
    if (end == POSITION_END ||
        (block->recorded.died_here && adviser->script.actions.items[block->death].position <= next))
        return;
    cure_remove(adviser, NULL, block, script_place_after(&adviser->script, end), NEVER);
}

static uint64_t saving_of(struct adviser *adviser, const struct growth *growth, const struct leak *fastest) {
    struct user_lines user_lines = {adviser->process};
    struct map leaks = {0};
    for (size_t i = 0; i < growth->leaks.count; i++) {
        const struct leak *leak = &growth->leaks.items[i];
        if (leak->cause == fastest->cause && leak->loop == fastest->loop) map_put(&leaks, leak->key, i + 1);
    }
    bool are_trials = fastest->loop->kind == LOOP_TRIAL;
    array_each (block, &adviser->script.blocks) {
        uint64_t place = map_get(&leaks, user_lines_key(&user_lines, block->recorded.stack));
        bool is_lasting = block->category == CATEGORY_OPTIMIZER ||
                          (block->category == CATEGORY_PARAMETER && !block->recorded.iteration);
        if (place && block->category != CATEGORY_WORKSPACE && (are_trials || !is_lasting))
            mend(adviser, &growth->leaks.items[place - 1], block);
    }
    map_clear(&leaks);
    map_clear(&user_lines.keys);
    return cure_saving(adviser);
}

static void find(struct adviser *adviser) {
    struct growth growth;
    growth_find(&growth, adviser->scope);
    array_each (leak, &growth.leaks) {
        struct finding finding;
        if (!leak_finding(&growth, adviser->scope, leak, adviser->unit, &finding)) continue;
        finding.saving = saving_of(adviser, &growth, leak);
        *array_push(adviser->findings) = finding;
    }
    growth_clear(&growth);
}

const struct waste leak_waste = {"leak", find};
