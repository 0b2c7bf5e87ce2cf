#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

enum { MOST_SHOWN = 40, SHOWN_AT_EACH_END = 12 };

static const struct column columns[] = {
    {"iteration", COLUMN_INTEGER, "From 1; set-up is 0"},
    {"start_allocated", COLUMN_BYTES, "Allocated when it began"},
    {"peak_allocated", COLUMN_BYTES, "The highest allocated total in it"},
    {"end_allocated", COLUMN_BYTES, "Allocated when it ended"},
    {"peak_reserved", COLUMN_BYTES, "The most that the allocator held from the device", COLUMN_HIDE_EMPTY},
    {"seconds", COLUMN_SECONDS, "How long it took on the host", COLUMN_HIDE_EMPTY},
    {"kind", COLUMN_TEXT, "setup, training, evaluation, training+evaluation, forward (with no backward), or tail"},
    {"through", COLUMN_INTEGER, "In a very long run, the last iteration that the row covers", COLUMN_HIDE_EMPTY},
};

static const struct table_spec table = {"iterations", NULL, COLUMNS(columns), TABLE_OF_DEVICES};

static const char *kind_of(const struct process *process, const struct iteration *iteration) {
    if (!process_knows_phases(process)) return NULL;
    if (!iteration->number) return "setup";
    /* memcap.step() and the profiler's step end an iteration of inference too. */
    bool optimizes = iteration->holds & ITERATION_STEP && process->trace->flags & CHUNK_HAS_STEP;
    if (iteration->holds & ITERATION_BACKWARD || optimizes)
        return iteration->holds & ITERATION_EVALUATION ? "training+evaluation" : "training";
    if (iteration->holds & ITERATION_FORWARD) return "forward";
    if (iteration->holds & ITERATION_EVALUATION) return "evaluation";
    return iteration->holds ? NULL : "tail";
}

static struct row *add_row(const struct scope *scope, size_t index, struct document *document) {
    const struct iteration *iteration = &scope->survey->iterations.items[index];
    const struct iteration_levels *levels = &scope->levels->iterations.items[index];
    bool has_times = !catalog_fact(scope->process->catalog, FACT_NO_TIMES);
    struct row *row = table_add_row(document_table(document, &table), &scope->origin);
    row->key = levels->peak_position;
    row_integer(row, iteration->number);
    row_integer(row, (int64_t)levels->start_allocated);
    row_integer(row, (int64_t)levels->peak_allocated);
    row_integer(row, (int64_t)levels->end_allocated);
    /* A profile states the reserved total only from its first event on. */
    row_maybe(row, scope->levels->has_reserved && (levels->peak_reserved || !levels->peak_allocated),
              (int64_t)levels->peak_reserved);
    has_times ? row_number(row, (double)(iteration->end_time - iteration->start_time) / 1e6) : row_null(row);
    row_text(row, kind_of(scope->process, iteration));
    row_maybe(row, iteration->last_number != iteration->number, iteration->last_number);
    return row;
}

static void say_count(const struct request *request, const struct scope *scope, struct document *document) {
    const struct process *process = scope->process;
    uint32_t completed = survey_of(process)->completed_iterations;
    if (!process_knows_phases(process))
        document_say(document, &scope->origin, SENTENCE_LEAD,
                     "This dump shows no pass and no step, so its iterations cannot be counted.");
    else if (catalog_fact(process->catalog, FACT_UNSEEN_DEVICE))
        document_say(document, &scope->origin, SENTENCE_LEAD,
                     "%u iteration%s completed; the GPU's memory is not in this dump.", completed,
                     text_plural(completed));
    else
        document_say(document, &scope->origin, SENTENCE_LEAD, "%u iteration%s completed; %s peaked at %s in %s.",
                     completed, text_plural(completed), device_name(scope->device),
                     request_size(request, scope->levels->peak_allocated).text,
                     phrase_instant(process, &scope->levels->peak).text);
}

static bool build(const struct request *request, const struct scope *scope, struct document *document,
                  struct error *error) {
    (void)error;
    say_count(request, scope, document);
    size_t count = scope->survey->iterations.count, hidden = 0;
    bool shorten = count > MOST_SHOWN && !request->render.unfold && request->first_iteration == ANY;
    for (size_t i = 0; i < count; i++) {
        const struct iteration *iteration = &scope->survey->iterations.items[i];
        uint64_t peak = scope->levels->peak.position;
        bool holds_peak = peak >= iteration->range.first && peak <= iteration->range.last;
        /* What follows the last step is no iteration, and only matters if the peak is there. */
        if (iteration->number && !iteration->holds && !holds_peak && i && i + 1 == count) continue;
        struct row *row = add_row(scope, i, document);
        row->data_only = shorten && !holds_peak && i >= SHOWN_AT_EACH_END && i + SHOWN_AT_EACH_END < count;
        hidden += row->data_only;
    }
    if (hidden && format_is_for_people(request->render.format))
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "%zu rows between these are left out; --unfold or --iteration N-M shows them.", hidden);
    return true;
}

const struct report iterations_report = {
    .name = "iterations",
    .about = "Memory and time for each iteration",
    .tables = {&table},
    .build_scope = build,
};
