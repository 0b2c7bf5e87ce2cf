#include "analyze/commands/plan_code.h"
#include "analyze/commands/whatif_input.h"
#include "analyze/commands/whatif_text.h"
#include "analyze/predict/pipeline/pipeline.h"
#include "analyze/report/phrases.h"

#include <inttypes.h>

enum { MOST_PLANS = 6 };

static const struct column plan_columns[] = {
    {"plan", COLUMN_INTEGER, "From 1, the best: the fewest ranks, and then the least extra time"},
    {"change", COLUMN_TEXT, "What it does"},
    {"ranks", COLUMN_INTEGER, "The devices that share one copy of the model"},
    {"predicted_peak", COLUMN_BYTES, "The highest allocated total, on the rank that needs the most"},
    {"predicted_reserved", COLUMN_BYTES, "The most that the allocator would hold", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"extra_time_percent", COLUMN_PERCENT, "Time for each sample, over the recorded: a rough figure"},
    {"host_growth", COLUMN_BYTES, "The most that offloading keeps in host memory", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"flags", COLUMN_TEXT, "The same for `memreport whatif`, with this --budget", COLUMN_DATA_ONLY},
    {"layers", COLUMN_TEXT, "The paths of the layers that recompute, apart by commas", COLUMN_DATA_ONLY},
    {"code", COLUMN_TEXT, "The lines of PyTorch that apply it to `model`", COLUMN_DATA_ONLY},
};

static const struct column batch_columns[] = {
    {"change", COLUMN_TEXT, "What else is changed"},
    {"largest_batch", COLUMN_INTEGER, "The largest batch size that fits; 0 if none does"},
    {"estimated", COLUMN_BOOLEAN, "It comes from one trace alone"},
};

static const struct column floor_columns[] = {
    {"change", COLUMN_TEXT, "Every saving that needs no more devices"},
    {"predicted_peak", COLUMN_BYTES, "The highest allocated total even so"},
    {"predicted_reserved", COLUMN_BYTES, "The most that the allocator would hold"},
    {"peak_phase", COLUMN_TEXT, "What would be running then"},
    CATEGORY_COLUMNS,
};

static const struct table_spec plan_table = {"plan", NULL, COLUMNS(plan_columns), TABLE_OF_DEVICES};
static const struct table_spec batch_table = {"largest_batch", NULL, COLUMNS(batch_columns),
                                              TABLE_OF_DEVICES | TABLE_DATA_ONLY};
static const struct table_spec floor_table = {"floor", NULL, COLUMNS(floor_columns),
                                              TABLE_OF_DEVICES | TABLE_DATA_ONLY};

struct planner {
    const struct request *request;
    struct document *document;
    struct search search;
    const struct recorded_process *source;
    struct origin origin;
    uint64_t budget;
};

static void row_owned(struct row *row, char *text) {
    row_text(row, text);
    free(text);
}

static void row_peaks(struct row *row, const struct plan *plan) {
    row_integer(row, (int64_t)plan->outcome.peak_allocated);
    row_maybe(row, device_has_caching_allocator(plan->source->device) && !plan->source->pooled,
              (int64_t)plan->outcome.peak_reserved);
}

static void add_plan(const struct planner *planner, const struct plan *plan, size_t number) {
    struct row *row = table_add_row(document_table(planner->document, &plan_table), &planner->origin);
    struct buffer layers = {0};
    array_each (path, &plan->chosen) buffer_print(&layers, "%s%s", layers.size ? "," : "", *path);
    row_integer(row, (int64_t)number);
    row_text(row, plan->words);
    row_integer(row, (int64_t)plan->ranks);
    row_peaks(row, plan);
    row_number(row, plan->extra_time);
    row_maybe(row, plan->settings.offload, (int64_t)plan->outcome.offloaded);
    row_owned(row, plan_flags(plan));
    row_text(row, buffer_text(&layers));
    row_owned(row, plan_code(plan));
    buffer_clear(&layers);
}

static void say_best(const struct planner *planner, const struct plan *best) {
    const struct request *request = planner->request;
    struct size_text budget = request_size(request, planner->budget),
                     peak = request_size(request, best->outcome.peak_allocated);
    char *code = plan_code(best);
    if (*code)
        document_say(planner->document, &planner->origin, SENTENCE_LEAD,
                     "The best plan for %s: %s. It peaks at %s, and takes roughly %.0f%% %s time.", budget.text,
                     best->words, peak.text, best->extra_time < 0 ? -best->extra_time : best->extra_time,
                     best->extra_time < 0 ? "less" : "more");
    else
        document_say(planner->document, &planner->origin, SENTENCE_LEAD,
                     "The run fits in %s with no %schange: it peaks at %s.", budget.text,
                     best->settings.batch ? "other " : "", peak.text);
    for (size_t i = 0; i < MINIMUM(planner->search.plans.count, MOST_PLANS); i++)
        add_plan(planner, &planner->search.plans.items[i], i + 1);
    if (*code) document_say(planner->document, &planner->origin, SENTENCE_TEXT, "To apply plan 1:");
    if (*code) document_say(planner->document, &planner->origin, SENTENCE_CODE, "%s", code);
    free(code);
}

static const char *remedy_for(const struct played *outcome) {
    uint64_t state = outcome->categories[CATEGORY_PARAMETER] + outcome->categories[CATEGORY_GRADIENT] +
                     outcome->categories[CATEGORY_OPTIMIZER];
    if (outcome->peak_phase == PHASE_SETUP)
        return "That is set-up alone; build the model on the meta device, and shard it.";
    if (outcome->peak_phase == PHASE_OPTIMIZER || state * 2 > outcome->peak_allocated)
        return "Most of that follows the parameters, so only more devices, a smaller type or a leaner optimizer lowers "
               "it.";
    return "Most of that is one layer's work or lies outside the layers, so only a smaller batch or shorter inputs "
           "lower it.";
}

static void say_floor(const struct planner *planner) {
    const struct plan *floor = &planner->search.floor;
    struct phrase parts = phrase_categories(floor->outcome.categories, planner->request->render.unit);
    if (floor->outcome.peak_reserved && !floor->source->pooled)
        phrase_add(&parts, "; the allocator needs %s for that",
                   request_size(planner->request, floor->outcome.peak_reserved).text);
    document_say(planner->document, &planner->origin, SENTENCE_TEXT,
                 "With no more devices the floor is %s (%s), in the %s phase: %s. %s",
                 request_size(planner->request, floor->outcome.peak_allocated).text, floor->words,
                 phase_name(floor->outcome.peak_phase), parts.text,
                 floor->outcome.fits ? "That is too near the budget to promise." : remedy_for(&floor->outcome));
}

static void add_floor(const struct planner *planner) {
    const struct plan *floor = &planner->search.floor;
    struct row *row = table_add_row(document_table(planner->document, &floor_table), &planner->origin);
    row_text(row, floor->words);
    row_peaks(row, floor);
    row_text(row, phase_name(floor->outcome.peak_phase));
    row_categories(row, floor->outcome.categories);
    const struct plan *best = planner->search.plans.items;
    if (!planner->search.plans.count || best->settings.shards || (best->pipeline.stages && best->settings.stages))
        say_floor(planner);
}

static void add_limits(const struct planner *planner) {
    struct buffer text = {0};
    bool estimated = !planner->source->other.batch, any = false;
    array_each (limit, &planner->search.limits) {
        struct row *row = table_add_row(document_table(planner->document, &batch_table), &planner->origin);
        row_text(row, limit->change);
        row_integer(row, (int64_t)limit->batch);
        row_integer(row, estimated);
        if (limit->batch) buffer_print(&text, "%s%" PRIu64 " %s", any ? ", and " : "", limit->batch, limit->change);
        any |= limit->batch > 0;
    }
    if (any)
        document_say(planner->document, &planner->origin, SENTENCE_TEXT, "The largest batch that fits is %s%s.",
                     buffer_text(&text), estimated ? " (an estimate from one trace; --with makes it more exact)" : "");
    else if (planner->search.limits.count)
        document_say(planner->document, &planner->origin, SENTENCE_TEXT,
                     "With no more devices, no batch size fits, not even 1.");
    buffer_clear(&text);
}

/* Where the whole device would do, what takes a part of it is the first thing to change. */
static void say_crowding(const struct planner *planner, const struct recorded_run *recording,
                         const struct settings *settings) {
    if (!source_is_crowded(planner->source, settings)) return;
    struct settings alone = *settings;
    struct prediction crowded, whole;
    struct error ignored;
    alone.budget = planner->budget;
    bool fits = prediction_make(&crowded, recording, settings, &ignored) && crowded.fits;
    bool fits_alone = prediction_make(&whole, recording, &alone, &ignored) && whole.fits;
    if (!fits)
        document_say(planner->document, &planner->origin, SENTENCE_LEAD, "The device has %s, but %s.%s",
                     request_size(planner->request, planner->budget).text,
                     prediction_crowding(planner->request, planner->source).text,
                     fits_alone ? " With the whole of it, the run would fit as it is." : "");
    prediction_clear(&crowded);
    prediction_clear(&whole);
}

static bool covers_death(const struct planner *planner, const struct recorded_run *recording, struct error *error) {
    array_each (source, &recording->sources) {
        if (source->died_needing)
            return error_set(error, "no plan can be promised: %s", prediction_death(planner->request, source).text);
    }
    return true;
}

static bool make_plans(struct planner *planner, const struct recorded_run *recording, const struct settings *settings,
                       struct error *error) {
    planner->source = &recording->sources.items[0];
    planner->budget = source_budget(planner->source, settings);
    if (!planner->budget)
        return error_set(error,
                         "plan needs --budget, such as --budget 40GiB, as the trace does not give a device's size");
    if (!covers_death(planner, recording, error) || !search_run(&planner->search, recording, settings, error))
        return false;
    planner->origin = process_origin(planner->search.floor.source->process, (int)planner->search.floor.source->device);
    say_crowding(planner, recording, settings);
    if (source_is_crowded(planner->source, settings))
        planner->budget = source_allocator(planner->source, settings).capacity + planner->source->pooled;
    if (planner->search.plans.count)
        say_best(planner, &planner->search.plans.items[0]);
    else
        document_say(planner->document, &planner->origin, SENTENCE_LEAD, "Nothing fits in %s at this batch size.",
                     request_size(planner->request, planner->budget).text);
    add_floor(planner);
    add_limits(planner);
    if (planner->search.plans.count)
        document_say(planner->document, NULL, SENTENCE_NOTE,
                     "Each plan leaves room for the prediction's own error. Extra time is a rough figure%s.",
                     !device_has_caching_allocator(planner->source->device)
                         ? ""
                         : ": times recorded on CUDA are those of launching kernels");
    prediction_notes(planner->request, recording, settings, planner->document);
    return true;
}

/* All of a pipeline's ranks must fit. Other ranks run the same model, so the one that needs the most speaks for them.
 */
static bool choose_processes(const struct request *request, struct process_list *list, struct error *error) {
    if (!whatif_input_processes(request, false, list, error)) return false;
    if (pipeline_recorded_shape(list->items[0]).stages) return true;
    array_each (process, list) {
        if (process_main_peak(*process) > process_main_peak(list->items[0])) list->items[0] = *process;
    }
    list->count = 1;
    return true;
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct settings settings;
    struct yaml_tree file = {0};
    struct run *other = NULL;
    struct process_list list = {0};
    struct recorded_run recording = {0};
    struct planner planner = {request, document};
    bool made = settings_read(&settings, &file, request->arguments, error) &&
                whatif_input_open_other(&other, request, error) && choose_processes(request, &list, error) &&
                whatif_input_read(&recording, &list, other, &settings, true, error) &&
                make_plans(&planner, &recording, &settings, error);
    search_clear(&planner.search);
    recorded_run_clear(&recording);
    array_clear(&list);
    run_close(other);
    yaml_tree_clear(&file);
    return made;
}

static const struct option_spec options[] = {COMMON_KEYS(KEY_OPTION) BATCH_KEYS(KEY_OPTION)};

const struct report plan_report = {
    .name = "plan",
    .about = "Find the changes that make the run fit a budget, with the least extra time",
    .description = "Searches what `memreport whatif` can predict. It prints the best few plans, the lines of PyTorch "
                   "for the first, and the largest batch that fits; or else the floor, and what it is made of.\n\n"
                   "    memreport plan trace.zst --budget 40GiB\n"
                   "    memreport plan small.zst --batch 32",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = {&plan_table, &batch_table, &floor_table},
    .build = build,
};
