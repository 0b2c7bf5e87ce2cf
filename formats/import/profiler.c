#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/event/facts.h"
#include "formats/import/dumps.h"
#include "formats/import/limits.h"
#include "formats/import/profiler_import.h"
#include "formats/import/unseen.h"

#include <inttypes.h>

enum { MOST_PROCESSES = 4096, MOST_OPTIMIZERS = 64 };

struct imports {
    struct profiler_import **items; /* in the order of the rows; only processes with memory events */
    size_t count, capacity;
};

static void destroy(struct profiler_import *import) {
    if (!import) return;
    profiler_finish_slices(import);
    profiler_clear_memory(import);
    inference_clear(&import->inference);
    places_clear(&import->places);
    array_clear(&import->optimizers);
    map_clear(&import->makers);
    map_clear(&import->calls_without_graph);
    free(import);
}

/* An operator has a sequence number only where gradients are on. */
static void survey_grad_mode(struct profiler_import *import, const struct profiler_row *row) {
    if (!import->has_modules || row->time > import->outer_call.end) {
        if (row->kind != PROFILER_MODULE) return;
        import->outer_call.order = row->order;
        import->outer_call.end = row->end;
        import->outer_call.numbered = false;
    } else if (row->kind == PROFILER_OPERATOR && row->flags & PROFILER_SEQUENCED) {
        import->outer_call.numbered = true;
        map_remove(&import->calls_without_graph, import->outer_call.order);
    } else if (row->kind == PROFILER_MEMORY && !import->outer_call.numbered &&
               import->calls_without_graph.count < PROFILER_MOST_SEQUENCES) {
        map_put(&import->calls_without_graph, import->outer_call.order, 1);
    }
}

static void survey_row(struct profiler_import *import, const struct profiler_row *row) {
    survey_grad_mode(import, row);
    if (row->kind < PROFILER_FUNCTION) profiler_survey_memory(import, *row);
    import->has_modules |= row->kind == PROFILER_MODULE;
    import->has_backward |= row->kind == PROFILER_NODE;
    if (row->kind == PROFILER_OPERATOR && row->flags & PROFILER_SEQUENCED &&
        import->makers.count < PROFILER_MOST_SEQUENCES)
        map_put(&import->makers, row->sequence, row->order + 1);
    if (row->kind != PROFILER_ANNOTATION ||
        !text_starts_with(catalog_string(&import->rows->words, row->name), "Optimizer.step#"))
        return;
    import->has_steps = true;
    if (import->optimizers.count < MOST_OPTIMIZERS) *array_push(&import->optimizers) = row->name;
}

static void survey(struct profiler_rows *rows, struct imports *imports) {
    struct profiler_row row;
    profiler_rows_rewind(rows);
    for (bool more = profiler_rows_next(rows, &row); more && imports->count <= MOST_PROCESSES;) {
        struct profiler_import *import = memory_zeroed(1, sizeof *import);
        *import = (struct profiler_import){.rows = rows, .process = row.process, .first_time = row.time};
        for (; more && row.process == import->process; more = profiler_rows_next(rows, &row)) survey_row(import, &row);
        if (import->memory_events)
            *array_push(imports) = import;
        else
            destroy(import);
    }
}

static void note_doubts(const struct profiler_import *import) {
    struct catalog *catalog = import->catalog;
    bool lacks_totals = false;
    for (size_t device = 0; device < DEVICE_COUNT; device++)
        lacks_totals |= import->devices[device].seen && !import->devices[device].has_totals;
    if (lacks_totals)
        catalog_set_fact(catalog, FACT_INEXACT_PREFIX "totals",
                         "This profiler trace has no totals, so memory that was live throughout is missing, and the "
                         "figures are too low. Profile with PyTorch 1.10 or later, or record with memcap.");
    if (import->lacks_addresses)
        catalog_set_fact(
            catalog, FACT_INEXACT_PREFIX "addresses",
            "This profiler trace has no addresses, so each free is paired with the latest block of its size.");
    if (import->rows->cut_short)
        catalog_set_fact(catalog, FACT_INEXACT_PREFIX "cut",
                         "The profiler trace is damaged or cut short; only the events before that point were read.");
    if (!import->unmatched_bytes) return;
    char *sentence = text_format("The profiler missed some frees, so figures may be up to %s too high.",
                                 size_text(import->unmatched_bytes, UNIT_AUTO).text);
    catalog_set_fact(catalog, FACT_INEXACT_PREFIX "frees", sentence);
    free(sentence);
}

static void note_unseen(const struct profiler_import *import) {
    uint64_t kernels = import->rows->kernels;
    if (!kernels || import->rows->accelerator) return;
    char *sentence = text_format(
        "This profiler trace has %" PRIu64 " GPU kernel%s and no GPU memory events, so it says nothing of the GPU's "
        "memory: its figures are the CPU's alone. Profile with profile_memory=True and PyTorch's default allocator, "
        "or record with memcap.",
        kernels, text_plural(kernels));
    catalog_set_fact(import->catalog, FACT_UNSEEN_DEVICE, sentence);
    free(sentence);
}

static void note_facts(const struct profiler_import *import, bool is_alone) {
    struct catalog *catalog = import->catalog;
    array_each (fact, &import->rows->words.facts) {
        unsigned first = import->rows->accelerator ? import->rows->accelerator : DEVICE_FIRST_CUDA;
        char *key = text_format("%s%s", *fact->key == ':' ? device_type_name(first) : "", fact->key);
        if (is_alone || strcmp(key, FACT_RANK) != 0) catalog_set_fact(catalog, key, fact->value);
        free(key);
    }
    if (import->rows->is_hip) catalog_set_fact(catalog, FACT_HIP, "1");
    catalog_set_fact(catalog, FACT_ORIGIN, "profiler");
    catalog_set_fact(catalog, FACT_PID, catalog_string(&import->rows->words, import->process));
    catalog_set_fact(catalog, FACT_INFERRED,
                     import->has_modules
                         ? "Categories and phases are inferred from the profiler's events. A module is named by its "
                           "class and the order in which it first ran, and a line may be only its function's first."
                         : "Categories and phases are inferred from the profiler's events, which name no modules. "
                           "Profile with with_stack=True, or record with memcap, to see them.");
    note_unseen(import);
    note_doubts(import);
}

static void start(struct profiler_import *import, struct trace_writer *writer) {
    import->inference.stream = import->stream = trace_writer_add_process(writer);
    import->places.catalog = import->catalog = trace_stream_catalog(import->stream);
    import->next_end = INT64_MAX;
    profiler_write_start(import);
    array_each (name, &import->optimizers)
        inference_optimizer(&import->inference, catalog_string(&import->rows->words, *name));
}

static void write_processes(struct profiler_rows *rows, struct imports *imports, struct trace_writer *writer) {
    struct profiler_row row;
    profiler_rows_rewind(rows);
    bool more = profiler_rows_next(rows, &row);
    array_each (place, imports) {
        struct profiler_import *import = *place;
        start(import, writer);
        for (; more && row.process <= import->process && !trace_writer_failure(writer);
             more = profiler_rows_next(rows, &row))
            if (row.process == import->process) profiler_write_row(import, &row);
        note_facts(import, imports->count == 1);
        struct trace_stream *stream = import->stream;
        destroy(import);
        *place = NULL;
        trace_stream_finish(stream);
    }
}

static bool check_contents(const struct profiler_rows *rows, struct error *error) {
    if (rows->memory_events) return true;
    if (!rows->has_events)
        return error_set(error, "it is JSON, but no torch.profiler trace: it has no 'traceEvents'; write one with "
                                "export_chrome_trace()");
    return error_set(
        error, "this profiler trace has no memory events; profile with profile_memory=True, or record with memcap");
}

bool profiler_import(struct source *source, struct trace_writer *writer, struct error *error) {
    struct profiler_rows rows;
    struct imports imports = {0};
    bool done = profiler_read(&rows, source, error) && check_contents(&rows, error);
    if (done) survey(&rows, &imports);
    if (imports.count > MOST_PROCESSES)
        done = error_set(error, "the profiler trace has over %d processes, which is past our limit", MOST_PROCESSES);
    if (done) write_processes(&rows, &imports, writer);
    done = spool_check(&rows.sorted, error) && done;
    array_each (import, &imports) destroy(*import);
    array_clear(&imports);
    profiler_rows_clear(&rows);
    return done;
}
