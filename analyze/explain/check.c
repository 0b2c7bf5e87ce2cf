#include "analyze/explain/budget.h"
#include "analyze/explain/comparison.h"
#include "analyze/explain/failures.h"
#include "analyze/explain/kill.h"
#include "analyze/explain/leak_words.h"
#include "analyze/explain/wording.h"
#include "formats/base/text.h"

enum { PASSED_ROWS_SHOWN = 12, FAILURES_SAID = 10 };

static const struct column columns[] = {
    {"check", COLUMN_TEXT, "max_peak, max_reserved, baseline, no_leaks, completed, category, or a module's measure"},
    {"subject", COLUMN_PATH, "The module or category", COLUMN_HIDE_EMPTY},
    {"actual", COLUMN_BYTES, "What the run used; for no_leaks, bytes an iteration"},
    {"limit", COLUMN_BYTES, "What it may use"},
    {"passed", COLUMN_BOOLEAN, "Null where the input cannot tell"},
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
};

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
    if (checker->failed <= FAILURES_SAID)
        document_say(&checker->findings, NULL, SENTENCE_TEXT, "%s", buffer_text(&text));
    buffer_clear(&text);
}

/* `actual` and `limit` are BUDGET_UNSET where unknown. Returns whether the limit was broken. */
static bool judge(struct checker *checker, const struct scope *scope, const char *check, const char *subject,
                  uint64_t actual, uint64_t limit) {
    struct row *row = table_add_row(&checker->rows, &scope->origin);
    bool known = actual != BUDGET_UNSET && limit != BUDGET_UNSET, broken = known && actual > limit;
    row->data_only =
        known && !broken && checker->rows.rows.count > PASSED_ROWS_SHOWN && !checker->request->render.unfold;
    row_text(row, check);
    row_text(row, subject);
    row_maybe(row, actual != BUDGET_UNSET, (int64_t)actual);
    row_maybe(row, limit != BUDGET_UNSET, (int64_t)limit);
    row_maybe(row, known, !broken);
    checker->failed += broken;
    checker->unknown += !known;
    return broken;
}

static struct phrase over(const struct checker *checker, uint64_t actual, uint64_t limit) {
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s, which is %s over its budget of %s",
             request_size(checker->request, actual).text, request_size(checker->request, actual - limit).text,
             request_size(checker->request, limit).text);
    return phrase;
}

static void check_totals(struct checker *checker, const struct scope *scope, const struct moment *peak) {
    const struct budget *budget = &checker->budget;
    const struct device_survey *levels = scope->levels;
    const uint64_t *categories = peak->devices[scope->device].categories;
    if (budget->peak != BUDGET_UNSET && judge(checker, scope, "max_peak", NULL, levels->peak_allocated, budget->peak))
        say(checker, scope, "the peak is %s (%s). It holds %s.",
            over(checker, levels->peak_allocated, budget->peak).text,
            phrase_instant(scope->process, &levels->peak).text,
            wording_categories(categories, checker->request->render.unit).text);
    uint64_t reserved = levels->has_reserved ? levels->peak_reserved : BUDGET_UNSET;
    if (budget->reserved != BUDGET_UNSET && judge(checker, scope, "max_reserved", NULL, reserved, budget->reserved))
        say(checker, scope, "the reserved peak is %s.", over(checker, reserved, budget->reserved).text);
    if (budget->reserved != BUDGET_UNSET && !levels->has_reserved)
        say(checker, scope, "there is no reserved figure to check.");
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        uint64_t limit = budget->categories[category], actual = levels->category_peaks[category];
        if (limit != BUDGET_UNSET && judge(checker, scope, "category", category_name(category), actual, limit))
            say(checker, scope, "%s memory reaches %s.", category_name(category), over(checker, actual, limit).text);
    }
}

static void check_modules(struct checker *checker, const struct scope *scope, const struct moment *peak) {
    struct ownership *owned = ownership_gather(scope->process, peak, scope->device);
    array_each (budget, &checker->budget.modules) {
        for (uint32_t node = 1; node < scope->process->tree.nodes.count; node++) {
            const char *name = node_name(scope->process, node), *measure = measure_name(budget->measure);
            uint64_t figures[] = {owned[node].bytes, scope->levels->nodes[node].owned,
                                  scope->levels->nodes[node].during};
            uint64_t actual = figures[budget->measure];
            if (budget_matches(budget, name) && judge(checker, scope, measure, name, actual, budget->bytes))
                say(checker, scope, "%s of %s is %s.", measure, name, over(checker, actual, budget->bytes).text);
        }
    }
    free(owned);
}

static void put_growth(struct buffer *text, const struct checker *checker, const struct changes *changes) {
    array_each (change, changes) {
        if (change_amount(change) <= 0) continue;
        buffer_print(text, "%s%s (+%s)", text->size ? ", " : "", change->name,
                     request_size(checker->request, (uint64_t)change_amount(change)).text);
        return;
    }
}

static void check_baseline(struct checker *checker, const struct scope *scope) {
    const struct scope *before = comparison_partner(scope, &checker->baselines);
    uint64_t was = before ? before->levels->peak_allocated : 0, is = scope->levels->peak_allocated;
    double allowed = (double)was * checker->budget.tolerance_percent / 100 + (double)checker->budget.tolerance_bytes;
    uint64_t limit = before ? was + (uint64_t)MINIMUM(allowed, 1e18) : BUDGET_UNSET;
    if (before) comparison_warn(before, scope, &checker->findings);
    if (before) report_warn(before->process, true, &checker->findings);
    if (!before) say(checker, scope, "the baseline has no such rank or device.");
    if (!judge(checker, scope, "baseline", NULL, is, limit) || !before) return;
    struct comparison comparison;
    struct buffer grown = {0};
    comparison_make(&comparison, before, scope, checker->request->depth);
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        put_growth(&grown, checker, &comparison.aspects[aspect]);
    say(checker, scope,
        "the peak is %s, and %s above the baseline's %s. What grew most: %s. `memreport diff` shows all.",
        over(checker, is, limit).text, wording_percent(is - was, was).text, request_size(checker->request, was).text,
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
    judge(checker, scope, "no_leaks", NULL, growth.judged ? rate : BUDGET_UNSET, 0);
    if (!growth.judged)
        say(checker, scope, "leaks cannot be told from %u complete iteration%s; record at least %d.", growth.iterations,
            text_plural(growth.iterations), GROWTH_FEWEST_ITERATIONS);
    leak_findings(&findings, &growth, scope, checker->request->render.unit);
    array_each (finding, &findings) say(checker, scope, "%s. %s", finding->title, finding->evidence);
    findings_clear(&findings);
    growth_clear(&growth);
}

/* A run that died for lack of memory never reached its real peak, so it keeps to no budget. */
static void check_completed(struct checker *checker, const struct scope *scope) {
    const struct process *process = scope->process;
    const struct survey *survey = survey_of(process);
    bool ran_out = survey->failures.count && failure_outcome(process, array_last(&survey->failures)) == OUTCOME_FATAL;
    if (!ran_out && !kill_ended(process)) {
        if (process_ended_badly(process))
            document_say(&checker->findings, NULL, SENTENCE_WARNING, "Rank %d %s, so it may not have reached its peak.",
                         process->rank, phrase_ending(process).text);
        return;
    }
    struct row *row = table_add_row(&checker->rows, &scope->origin);
    row_text(row, "completed");
    while (row->filled + 1 < COUNT_OF(columns)) row_null(row);
    row_integer(row, false);
    checker->failed++;
    say(checker, scope, "the run %s, so its real peak is unknown. `memreport oom` explains.",
        ran_out ? "ran out of memory" : "was killed");
}

/* Budgets are for the accelerators, where there are any and no device is named. Leaks count anywhere. */
static void check_scope(struct checker *checker, const struct scope *scope) {
    bool is_main = scope->device == process_main_device(scope->process), named = checker->request->device != ANY;
    if (checker->budget.no_leaks) check_leaks(checker, scope);
    if (scope->device == DEVICE_CPU && !is_main && !named) return;
    struct replay *replay = replay_open_after(scope->process, scope->levels->peak.position);
    if (is_main || named) check_completed(checker, scope);
    check_totals(checker, scope, replay_moment(replay));
    check_modules(checker, scope, replay_moment(replay));
    replay_close(replay);
    if (checker->budget.baseline) check_baseline(checker, scope);
}

/* A name that matches nothing would pass for ever. */
static bool modules_exist(const struct budget *budget, const struct scopes *scopes, struct error *error) {
    array_each (module, &budget->modules) {
        bool found = false;
        array_each (scope, scopes) {
            for (uint32_t node = 1; !found && node < scope->process->tree.nodes.count; node++)
                found = budget_matches(module, node_name(scope->process, node));
        }
        if (!found)
            return error_set(
                error,
                "the budget names '%s', and the trace has no such module; `memreport modules --depth all` lists them",
                module->pattern);
    }
    return true;
}

static bool open_baseline(struct checker *checker, struct error *error) {
    const char *path = checker->budget.baseline;
    if (!path) return true;
    checker->baseline.run = run_open(&path, 1, checker->request->progress, error);
    return (checker->baseline.run && request_scopes(&checker->baseline, NULL, &checker->baselines, error)) ||
           error_prefix(error, "the baseline");
}

static void give_verdict(struct checker *checker, struct document *document) {
    size_t count = checker->rows.rows.count;
    document->failed = checker->failed;
    if (checker->failed)
        document_say(document, NULL, SENTENCE_LEAD, "Failed %zu of %zu check%s.", checker->failed, count,
                     text_plural(count));
    else if (checker->unknown)
        document_say(document, NULL, SENTENCE_WARNING, "Nothing failed, but %zu of %zu check%s could not be made.",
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
    bool sound = budget_read(&checker.budget, request->arguments, error) &&
                 request_scopes(&every_device, NULL, &scopes, error) &&
                 modules_exist(&checker.budget, &scopes, error) && open_baseline(&checker, error);
    for (size_t i = 0; sound && i < scopes.count; i++) check_scope(&checker, &scopes.items[i]);
    if (sound) give_verdict(&checker, document);
    array_clear(&checker.rows.rows);
    document_clear(&checker.findings);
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

static const struct table_spec *const tables[] = {&checks_table};

const struct report check_report = {
    .name = "check",
    .about = "Hold a run to a budget, and exit with status 1 if it breaks it",
    .description =
        "Every rank is checked, and a run that died for lack of memory fails. A budget file looks like this:\n\n"
        "  max_peak: 40GiB\n  no_leaks: true\n  categories:\n    activation: 12GiB\n  modules:\n"
        "    lm_head: 4GiB\n    model.layers.*: {at_peak: 1GiB, peak_during: 38GiB}",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = tables,
    .table_count = COUNT_OF(tables),
    .build = build,
};
