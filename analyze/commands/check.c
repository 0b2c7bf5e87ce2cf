#include "analyze/commands/check_budget.h"
#include "analyze/findings/leak.h"
#include "analyze/measure/comparison.h"
#include "analyze/measure/proof.h"
#include "analyze/measure/ranks/cluster.h"
#include "analyze/replay/ending.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <inttypes.h>

enum { PASSED_ROWS_SHOWN = 12, FAILURES_SAID = 10 };

static const struct column columns[] = {
    {"check", COLUMN_TEXT, "max_peak, max_reserved, baseline, no_leaks, completed, category, or a module's measure"},
    {"subject", COLUMN_PATH, "The module or category", COLUMN_HIDE_EMPTY},
    {"actual", COLUMN_BYTES, "What the run used; for no_leaks, bytes an iteration"},
    {"limit", COLUMN_BYTES, "What it may use"},
    {"passed", COLUMN_BOOLEAN, "Null where the input cannot tell"},
    {"reason", COLUMN_TEXT, "Why it cannot tell, or why the run did not complete", COLUMN_DATA_ONLY},
};

static const struct table_spec checks_table = {"checks", NULL, COLUMNS(columns), TABLE_OF_DEVICES | TABLE_ACROSS};

struct checker {
    const struct request *request;
    struct budget budget;
    struct request baseline;
    struct scopes baselines;
    struct table rows;        /* they follow the verdict, so they wait here */
    struct document findings; /* the same, for sentences */
    size_t failed, unknown;
    struct gap run_gap, baseline_gap;
    struct phrase doubt; /* what keeps the figures of the scope in hand from proving anything; or empty */
};

static struct phrase missing_words(const struct run *run) {
    struct missing missing = missing_of(run);
    struct phrase phrase =
        missing.world ? phrase_make("%s Give every host's trace, or check one --rank.", phrase_missing(&missing).text)
                      : phrase_make("There is no trace here of rank %d. Give every rank's, or check one --rank.",
                                    missing.ranks.items[0]);
    missing_clear(&missing);
    return phrase;
}

static struct phrase failure_words(const struct process *process) {
    const struct ending *ending = ending_of(process);
    if (ending->outcome != OUTCOME_FATAL && !ending->killed)
        return phrase_make("The run %s, so it may not have reached its peak.", phrase_ending(process).text);
    return phrase_make("The run %s, so its real peak is unknown. `memreport oom` explains.",
                       ending->outcome == OUTCOME_FATAL ? "ran out of memory" : "was killed");
}

/* Whole sentences, or nothing for no gap. */
static struct phrase gap_words(struct gap gap) {
    switch (gap.kind) {
    case GAP_DAMAGED: return phrase_make("%s is damaged, so a part of the run is missing.", gap.text);
    case GAP_CUT_SHORT:
        return phrase_make("%s was cut short or is still being written, so the end of the run is missing.", gap.text);
    case GAP_NO_PROCESS: return phrase_make("%s holds no process that used PyTorch.", gap.text);
    case GAP_MISSING_RANKS: return missing_words(gap.process->run);
    case GAP_NO_ENDING:
        return phrase_make("The trace does not say how the run ended, so it may not have reached its peak.");
    case GAP_UNKNOWN_OUTCOME:
        return phrase_make("The run ran out of memory, and nothing shows that it went on. `memreport oom` explains.");
    case GAP_LOST_EVENTS:
        return phrase_make("%" PRIu64 " events were lost, and the peak may be among them.",
                           survey_of(gap.process)->lost_events);
    case GAP_WARNING: return phrase_make("%s", gap.text);
    case GAP_NO_TENSOR: return phrase_make("No tensor was allocated while the run was recorded.");
    case GAP_BLIND_SPOT: return blind_spot_words(gap.scope, blind_spot_of(gap.scope));
    case GAP_FAILED: return failure_words(gap.process);
    case GAP_HELPER_FAILED:
        return phrase_make("Another process of the job %s, so the job may not have reached its peak.",
                           phrase_ending(gap.process).text);
    default: return (struct phrase){""};
    }
}

/* Only the request's rank need be there, if it names one. */
static struct gap gap_in_run(const struct request *request) {
    return proof_of_run(request->run, request->rank == ANY && request->attempt == ANY);
}

static void say(struct checker *checker, const struct scope *scope, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static void say(struct checker *checker, const struct scope *scope, const char *format, ...) {
    struct buffer text = {0};
    va_list arguments;
    if (checker->request->run->processes.count > 1) buffer_print(&text, "Rank %d, ", scope->process->rank);
    buffer_print(&text, "%s: ", device_name(scope->device));
    va_start(arguments, format);
    buffer_print_list(&text, format, arguments);
    va_end(arguments);
    if (checker->findings.items.count < FAILURES_SAID)
        document_say(&checker->findings, NULL, SENTENCE_TEXT, "%s", buffer_text(&text));
    buffer_clear(&text);
}

/* `actual` and `limit` are BUDGET_UNSET where unknown. */
struct comparand {
    const char *check, *subject;
    uint64_t actual, limit;
    const char *doubt; /* why being within the limit proves nothing; or NULL */
};

static void add_row(struct checker *checker, const struct origin *origin, struct comparand figures, bool broken) {
    struct row *row = table_add_row(&checker->rows, origin);
    bool known = broken || !figures.doubt;
    row->data_only = !broken && checker->rows.rows.count > PASSED_ROWS_SHOWN && !checker->request->render.unfold;
    row_text(row, figures.check);
    row_text(row, figures.subject);
    row_maybe(row, figures.actual != BUDGET_UNSET, (int64_t)figures.actual);
    row_maybe(row, figures.limit != BUDGET_UNSET, (int64_t)figures.limit);
    row_maybe(row, known, !broken);
    row_text(row, figures.doubt);
    checker->failed += broken;
    checker->unknown += !known;
}

/* Returns whether the limit was broken, which a part of a run is enough to show. */
static bool judge(struct checker *checker, const struct scope *scope, struct comparand figures) {
    bool broken = figures.actual != BUDGET_UNSET && figures.limit != BUDGET_UNSET && figures.actual > figures.limit;
    if (broken)
        figures.doubt = NULL;
    else if (figures.doubt)
        say(checker, scope, "%s cannot be checked. %s", figures.subject ? figures.subject : figures.check,
            figures.doubt);
    else if (*checker->doubt.text)
        figures.doubt = checker->doubt.text;
    add_row(checker, &scope->origin, figures, broken);
    return broken;
}

/* Where the replay differs from PyTorch's own total, a figure may be too low by that much. */
static bool judge_size(struct checker *checker, const struct scope *scope, struct comparand figures) {
    if (!figures.doubt && figures.actual + scope->levels->widest_disagreement > figures.limit)
        figures.doubt = "The replay differs from PyTorch's own total by more than the budget has left.";
    return judge(checker, scope, figures);
}

static struct phrase over(const struct checker *checker, uint64_t actual, uint64_t limit) {
    return phrase_make("%s, which is %s over its budget of %s", request_size(checker->request, actual).text,
                       request_size(checker->request, actual - limit).text, request_size(checker->request, limit).text);
}

static const char *category_doubt(const struct scope *scope, uint64_t limit) {
    if (process_knows_phases(scope->process) || scope->levels->peak_allocated <= limit) return NULL;
    return "This dump shows no passes or steps, so its categories are unknown. Record with memcap.";
}

static const char *module_doubt(const struct process *process, uint32_t node) {
    while ((node = process->tree.nodes.items[node].parent))
        if (process->tree.nodes.items[node].flags & MODULE_COMPILED)
            return "It is inside a compiled module, whose children's calls are not seen. Give that module the budget.";
    return NULL;
}

static void check_totals(struct checker *checker, const struct scope *scope) {
    const struct budget *budget = &checker->budget;
    const struct device_survey *levels = scope->levels;
    if (budget->peak != BUDGET_UNSET &&
        judge_size(checker, scope, (struct comparand){"max_peak", NULL, levels->peak_allocated, budget->peak}))
        say(checker, scope, "the peak is %s (%s). It holds %s.",
            over(checker, levels->peak_allocated, budget->peak).text,
            phrase_instant(scope->process, &levels->peak).text,
            phrase_categories(levels->peak_categories, checker->request->render.unit).text);
    uint64_t reserved = levels->has_reserved ? levels->peak_reserved : BUDGET_UNSET;
    const char *doubt = levels->has_reserved ? NULL : "The input has no reserved figure for this device.";
    if (budget->reserved != BUDGET_UNSET &&
        judge(checker, scope, (struct comparand){"max_reserved", NULL, reserved, budget->reserved, doubt}))
        say(checker, scope, "the reserved peak is %s.", over(checker, reserved, budget->reserved).text);
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        uint64_t limit = budget->categories[category], actual = levels->category_peaks[category];
        struct comparand figures = {"category", category_name(category), actual, limit, category_doubt(scope, limit)};
        if (limit != BUDGET_UNSET && judge_size(checker, scope, figures))
            say(checker, scope, "%s memory reaches %s.", category_name(category), over(checker, actual, limit).text);
    }
}

static void check_modules(struct checker *checker, const struct scope *scope) {
    struct replay *replay = replay_open_after(scope->process, scope->levels->peak.position);
    struct ownership *owned = ownership_gather(scope->process, replay_moment(replay), scope->device);
    replay_close(replay);
    array_each (budget, &checker->budget.modules) {
        for (uint32_t node = 1; node < scope->process->tree.nodes.count; node++) {
            const char *name = node_name(scope->process, node), *measure = measure_name(budget->measure);
            uint64_t figures[] = {owned[node].bytes, scope->levels->nodes[node].owned,
                                  scope->levels->nodes[node].during};
            uint64_t actual = figures[budget->measure];
            const char *doubt = module_doubt(scope->process, node);
            if (budget_matches(budget, &scope->process->tree, node) &&
                judge_size(checker, scope, (struct comparand){measure, name, actual, budget->bytes, doubt}))
                say(checker, scope, "%s of %s is %s.", measure, name, over(checker, actual, budget->bytes).text);
        }
    }
    free(owned);
}

static void put_growth(struct buffer *text, const struct checker *checker, const struct changes *changes) {
    const struct change *change = changes_top_rise(changes);
    if (change)
        buffer_print(text, "%s%s (+%s)", text->size ? ", " : "", change->preexisting ? BEFORE_RECORDING : change->name,
                     request_size(checker->request, (uint64_t)change_amount(change)).text);
}

/* Empty if `before`, which may be NULL, is fit to compare with. */
static struct phrase baseline_doubt(const struct checker *checker, const struct scope *before,
                                    const struct scope *scope) {
    struct gap gap = before && !checker->baseline_gap.kind ? proof_of_peak(before) : checker->baseline_gap;
    if (gap.kind) return phrase_make("The baseline proves no peak. %s", gap_words(gap).text);
    if (!before) return phrase_make("The baseline has no such rank or device.");
    if (device_is_accelerator(before->device) == device_is_accelerator(scope->device)) return (struct phrase){""};
    return phrase_make("The baseline ran on %s.", device_name(before->device));
}

static void check_baseline(struct checker *checker, const struct scope *scope) {
    const struct scope *before = comparison_partner(scope, checker->baselines.items, checker->baselines.count);
    uint64_t is = scope->levels->peak_allocated;
    struct phrase doubt = baseline_doubt(checker, before, scope);
    if (!before || *doubt.text) {
        judge(checker, scope, (struct comparand){"baseline", NULL, is, BUDGET_UNSET, doubt.text});
        return;
    }
    uint64_t was = before->levels->peak_allocated;
    double allowed = (double)was * checker->budget.tolerance_percent / 100 + (double)checker->budget.tolerance_bytes;
    uint64_t limit = was + (uint64_t)MINIMUM(allowed, 1e18);
    report_warn_unlike(before, scope, &checker->findings);
    report_warn(before->process, true, &checker->findings);
    if (!judge(checker, scope, (struct comparand){"baseline", NULL, is, limit})) return;
    struct comparison comparison;
    struct buffer grown = {0};
    comparison_make(&comparison, before, scope, checker->request->depth);
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        put_growth(&grown, checker, &comparison.aspects[aspect]);
    say(checker, scope,
        "the peak is %s, and %s above the baseline's %s. What grew most: %s. `memreport diff` shows all.",
        over(checker, is, limit).text, phrase_percent(is - was, was).text, request_size(checker->request, was).text,
        buffer_text(&grown));
    buffer_clear(&grown);
    comparison_clear(&comparison);
}

static void check_leaks(struct checker *checker, const struct scope *scope) {
    struct growth growth;
    struct findings findings = {0};
    uint64_t rate = 0;
    growth_find(&growth, scope);
    array_each (leak, &growth.leaks) rate += leak->rate;
    struct phrase doubt = growth.judged ? (struct phrase){""} : leak_doubt(&growth, scope);
    judge(checker, scope,
          (struct comparand){"no_leaks", NULL, growth.judged ? rate : BUDGET_UNSET, 0,
                             growth.judged ? NULL : doubt.text});
    leak_findings(&findings, &growth, scope, checker->request->render.unit);
    array_each (finding, &findings) say(checker, scope, "%s. %s", finding->title, finding->evidence);
    findings_clear(&findings);
    growth_clear(&growth);
}

/* `origin` is NULL for a gap in the run as a whole. */
static void note_gap(struct checker *checker, const struct origin *origin, struct gap gap) {
    if (!gap.kind) return;
    struct phrase reason = gap_words(gap);
    const struct run *run = checker->request->run;
    struct origin first =
        run->processes.count ? process_origin(run->processes.items[0], ANY) : (struct origin){.device = ANY};
    add_row(checker, origin ? origin : &first,
            (struct comparand){"completed", NULL, BUDGET_UNSET, BUDGET_UNSET, reason.text}, gap_is_failure(gap));
    if (checker->findings.items.count >= FAILURES_SAID) return;
    if (origin && run->processes.count > 1)
        document_say(&checker->findings, NULL, SENTENCE_TEXT, "Rank %d: %s", origin->rank, reason.text);
    else
        document_say(&checker->findings, NULL, SENTENCE_TEXT, "%s", reason.text);
}

/* By process, since one that died before its first tensor has no scope. A damaged file explains whatever else its
 * processes lack, and a rank's failure explains its launcher's. */
static void check_completed(struct checker *checker, const struct process_list *processes) {
    checker->run_gap = gap_in_run(checker->request);
    array_each (process, processes) {
        struct gap gap = proof_of_process(*process);
        struct origin origin = process_origin(*process, (int)process_main_device(*process));
        if (gap_is_failure(gap) || !checker->run_gap.kind) note_gap(checker, &origin, gap);
    }
    if (!checker->failed || !gap_is_failure(checker->run_gap)) note_gap(checker, NULL, checker->run_gap);
}

/* Budgets are for the accelerators, where there are any and no device is named. Leaks count anywhere. */
static void check_scope(struct checker *checker, const struct scope *scope) {
    bool is_main = scope->device == process_main_device(scope->process), named = checker->request->device != ANY;
    checker->doubt = gap_words(checker->run_gap.kind ? checker->run_gap : proof_of_process(scope->process));
    if (checker->budget.no_leaks) check_leaks(checker, scope);
    if (!device_is_accelerator(scope->device) && !is_main && !named) return;
    if (!*checker->doubt.text) {
        struct gap gap = proof_of_peak(scope);
        checker->doubt = gap_words(gap);
        note_gap(checker, &scope->origin, gap);
    }
    check_totals(checker, scope);
    check_modules(checker, scope);
    if (checker->budget.baseline) check_baseline(checker, scope);
}

static bool module_exists(const struct module_budget *module, const struct scopes *scopes) {
    array_each (scope, scopes) {
        for (uint32_t node = 1; node < scope->process->tree.nodes.count; node++)
            if (budget_matches(module, &scope->process->tree, node)) return true;
    }
    return false;
}

/* A name that matches nothing would pass for ever. It is the budget's fault only where the input could have had it. */
static bool check_module_names(struct checker *checker, const struct scopes *scopes, struct error *error) {
    bool is_incomplete = checker->rows.rows.count;
    array_each (module, &checker->budget.modules) {
        if (is_incomplete || module_exists(module, scopes)) continue;
        if (!scopes->count || !catalog_fact(scopes->items[0].process->catalog, FACT_ORIGIN))
            return error_set(
                error,
                "the budget names '%s', and the trace has no such module; `memreport modules --depth all` lists them",
                module->pattern);
        judge(checker, &scopes->items[0],
              (struct comparand){measure_name(module->measure), module->pattern, BUDGET_UNSET, module->bytes,
                                 "A dump does not have the modules' own names. Record with memcap."});
    }
    return true;
}

/* An input that holds no memory events is no bad input: it has no scopes, and proves nothing. */
static bool gather(const struct request *request, struct process_list *processes, struct scopes *scopes,
                   struct error *error) {
    if (!request->run->processes.count) return true;
    if (!request_processes(request, processes, error)) return false;
    if (request_scopes(request, NULL, scopes, error)) return true;
    struct gap gap = gap_in_run(request);
    for (size_t i = 0; i < processes->count && !gap.kind; i++) gap = proof_of_process(processes->items[i]);
    return gap.kind;
}

static bool open_baseline(struct checker *checker, struct error *error) {
    const char *path = checker->budget.baseline;
    if (!path) return true;
    struct process_list processes = {0};
    checker->baseline.run = run_open(&path, 1, checker->request->progress, error);
    bool opened = checker->baseline.run && gather(&checker->baseline, &processes, &checker->baselines, error);
    /* One rank may be the baseline for all, so the others need not be there. */
    if (opened) checker->baseline_gap = proof_of_run(checker->baseline.run, false);
    if (opened && processes.count && !checker->baselines.count && !checker->baseline_gap.kind)
        checker->baseline_gap = proof_of_process(processes.items[0]);
    array_clear(&processes);
    return opened || error_prefix(error, "the baseline");
}

static void give_verdict(struct checker *checker, struct document *document) {
    size_t count = checker->rows.rows.count;
    document->failed = checker->failed || checker->unknown;
    if (checker->failed)
        document_say(document, NULL, SENTENCE_LEAD, "Failed %zu of %zu check%s.", checker->failed, count,
                     text_plural(count));
    else if (checker->unknown)
        document_say(document, NULL, SENTENCE_LEAD, "Not proved: %zu of %zu check%s could not be made.",
                     checker->unknown, count, text_plural(count));
    else
        document_say(document, NULL, SENTENCE_LEAD, "Passed %zu check%s.", count, text_plural(count));
    array_each (item, &checker->findings.items) {
        if (item->kind == SENTENCE_TEXT) document_say(document, NULL, item->kind, "%s", item->text);
    }
    struct table *table = document_table(document, &checks_table);
    array_each (row, &checker->rows.rows) *array_push(&table->rows) = *row;
    array_each (item, &checker->findings.items) {
        if (item->kind != SENTENCE_TEXT) document_say(document, NULL, item->kind, "%s", item->text);
    }
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct request every_device = *request;
    every_device.render.format = FORMAT_JSON; /* the verdict must not depend on the format */
    struct checker checker = {request, .baseline = every_device, .rows = {&checks_table}};
    struct scopes scopes = {0};
    checker.baseline.run = NULL;
    struct process_list processes = {0};
    bool sound = budget_read(&checker.budget, request->arguments, error) &&
                 gather(&every_device, &processes, &scopes, error) && open_baseline(&checker, error);
    if (sound) check_completed(&checker, &processes);
    sound = sound && check_module_names(&checker, &scopes, error);
    for (size_t i = 0; sound && i < scopes.count; i++) check_scope(&checker, &scopes.items[i]);
    if (sound) give_verdict(&checker, document);
    array_clear(&checker.rows.rows);
    document_clear(&checker.findings);
    array_clear(&processes);
    scopes_clear(&scopes);
    scopes_clear(&checker.baselines);
    run_close(checker.baseline.run);
    budget_clear(&checker.budget);
    return sound;
}

static const struct option_spec options[] = {
    {"max-peak", 0, "SIZE", "Fail if any device's allocated peak is above this, as in 40GiB"},
    {"max-reserved", 0, "SIZE", "The same, for the reserved peak"},
    {"baseline", 0, "TRACE", "Fail if the peak is above this earlier trace's"},
    {"tolerance", 0, "AMOUNT", "By more than this, as in 2% or 100MiB (default: 0)"},
    {"no-leaks", 0, NULL, "Fail if `memreport leaks` finds one"},
    {"budget", 'c', "FILE", "Take these, and budgets by module and category, from a YAML file"},
};

const struct report check_report = {
    .name = "check",
    .about = "Hold a run to a budget, and exit with status 1 unless it is proved to keep it",
    .description =
        "Every rank is checked. A run that crashed fails, and so does an input that cannot tell: one that is cut "
        "short, lacks a rank, or is too short to show a leak. A budget file looks like this:\n\n"
        "  max_peak: 40GiB\n  no_leaks: true\n  categories:\n    activation: 12GiB\n  modules:\n"
        "    lm_head: 4GiB\n    model.layers.*: {at_peak: 1GiB, peak_during: 38GiB}",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = {&checks_table},
    .build = build,
};
