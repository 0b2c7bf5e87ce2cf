#include "analyze/explain/leak_words.h"

#include "analyze/explain/rules.h"
#include "analyze/explain/sites.h"

static const struct {
    const char *brief, *title, *change;
} words[] = {
    [LEAK_GRAPH] = {"kept with its autograd graph", "Tensors are kept with their autograd graph",
                    "Look for a list or a running sum that takes a loss or an output: store `loss.item()` or "
                    "`output.detach().cpu()` instead, and `detach()` any state that is carried between iterations."},
    [LEAK_TENSOR] = {"kept as a plain tensor", "Tensors are kept from every iteration",
                     "Look for a list, dictionary or hook that stores them: keep a reduced result instead, move them "
                     "off the device, or bound the container."},
    [LEAK_GROWING_BUFFER] = {"replaced by a larger one", "One buffer is replaced by a larger one each time",
                             "`torch.cat` in a loop does this, and needs room for both copies: write into a buffer of "
                             "fixed size, or gather the pieces off the device and join them once."},
    [LEAK_GARBAGE] = {"freed only by the garbage collector",
                      "Tensors in a reference cycle wait for the garbage collector",
                      "Break the cycle (an object that refers to itself, a closure, or a stored exception) with "
                      "`weakref` or `del`; `torch.utils.viz._cycles.warn_tensor_cycles()` shows it. Until then, call "
                      "`gc.collect()` in the loop."},
};

const char *leak_cause_words(enum leak_cause cause) { return words[cause].brief; }

static char *evidence_of(const struct growth *growth, const struct scope *scope, const struct leak *leak, size_t lines,
                         enum unit unit) {
    struct buffer text = {0};
    if (lines > 1) buffer_print(&text, "Of the %zu lines that allocate it, the largest is ", lines);
    buffer_print(&text, "%s%s", lines > 1 ? "" : "It is allocated at ",
                 wording_place(scope->process, leak->stack).text);
    if (leak->cause == LEAK_GARBAGE)
        buffer_print(&text, ". One collection freed %s.", size_text(leak->held, unit).text);
    else
        buffer_print(&text, ". It had reached %s by iteration %u%s.", size_text(leak->held, unit).text,
                     leak->last_iteration, leak->released ? ", and was then let go" : "");
    if (leak->cause == LEAK_GRAPH && growth->cause_inferred)
        buffer_print(&text, " That a graph holds it is inferred from how many of a forward pass's blocks stay.");
    if (leak->cause == LEAK_TENSOR && growth->cause_inferred)
        buffer_print(&text, " This input does not show graphs or garbage collections, so either could hold them.");
    return buffer_text(&text);
}

static bool leak_finding(const struct growth *growth, const struct scope *scope, enum leak_cause cause, enum unit unit,
                         struct finding *finding) {
    size_t lines;
    struct leak leak = growth_of_cause(growth, cause, &lines);
    if (!lines) return false;
    *finding = (struct finding){
        FINDING_LEAK,
        .estimated = true,
        .title = text_format("%s, which leaks %s an iteration", words[cause].title, size_text(leak.rate, unit).text),
        .evidence = evidence_of(growth, scope, &leak, lines, unit),
        .change = memory_string(words[cause].change),
        .position = leak.position,
        .frame = stack_user_frame(scope->process, leak.stack),
        .node = leak.node,
        .remedy = "see `memreport leaks`",
    };
    return true;
}

void leak_findings(struct findings *findings, const struct growth *growth, const struct scope *scope, enum unit unit) {
    for (enum leak_cause cause = 0; cause < LEAK_CAUSE_COUNT; cause++) {
        struct finding finding;
        if (leak_finding(growth, scope, cause, unit, &finding)) *array_push(findings) = finding;
    }
}

static uint64_t iteration_end(const struct survey *survey, uint32_t iteration) {
    size_t low = 0, high = survey->iterations.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (survey->iterations.items[middle].last_number < iteration)
            low = middle + 1;
        else
            high = middle;
    }
    return low < survey->iterations.count ? survey->iterations.items[low].range.last : POSITION_END;
}

/* Once mended, a kept block goes with its iteration, and a buffer stays at one iteration's worth. */
static void relieve_leak(struct relief *relief, const struct survey *survey, const struct leak *leak,
                         const struct life *life) {
    if (leak->cause == LEAK_GROWING_BUFFER) {
        relief_add(relief, life, life->size - MINIMUM(life->size, leak->rate), 0, POSITION_END);
        return;
    }
    if (!life->died || life->last > iteration_end(survey, life->iteration + 1))
        relief_add(relief, life, life->size, iteration_end(survey, life->iteration) + 1, POSITION_END);
}

static uint64_t saving_of(struct adviser *adviser, const struct growth *growth, enum leak_cause cause) {
    struct sites sites = {adviser->process};
    struct map leaks = {0};
    struct relief relief = {0};
    for (size_t i = 0; i < growth->leaks.count; i++)
        if (growth->leaks.items[i].cause == cause) map_put(&leaks, growth->leaks.items[i].key, i + 1);
    array_each (life, &adviser->excerpt.lives) {
        uint64_t place = life->iteration ? map_get(&leaks, sites_key(&sites, life->stack)) : 0;
        if (place && life->category != CATEGORY_WORKSPACE && life->category != CATEGORY_OPTIMIZER)
            relieve_leak(&relief, survey_of(adviser->process), &growth->leaks.items[place - 1], life);
    }
    map_clear(&leaks);
    map_clear(&sites.keys);
    return relief_saving(&relief, &adviser->excerpt, adviser->peak);
}

void advise_leaks(struct adviser *adviser) {
    struct growth growth;
    growth_find(&growth, adviser->scope);
    for (enum leak_cause cause = 0; cause < LEAK_CAUSE_COUNT; cause++) {
        struct finding finding;
        if (!leak_finding(&growth, adviser->scope, cause, adviser->unit, &finding)) continue;
        finding.saving = saving_of(adviser, &growth, cause);
        *array_push(adviser->findings) = finding;
    }
    growth_clear(&growth);
}
