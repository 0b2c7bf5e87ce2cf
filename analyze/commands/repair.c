#include "analyze/export/copy.h"
#include "analyze/export/destination.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <inttypes.h>

static const struct column loss_columns[] = {
    {"lost_events", COLUMN_INTEGER, "Events that were damaged, or that depended on damaged ones"},
    {"from", COLUMN_SECONDS, "The time of the last event before them"},
    {"to", COLUMN_SECONDS, "The time at which the trace carries on; null if it does not"},
};

static const struct table_spec losses = {"losses", "Lost", COLUMNS(loss_columns), TABLE_ACROSS};

struct tally {
    uint64_t kept, lost, unended;
};

static bool copy_all(const struct request *request, struct run *run, struct trace_writer *writer, struct tally *tally,
                     struct document *found, struct error *error) {
    struct process_list everyone = copy_everyone(run);
    struct copy copy = {.progress = request->progress};
    bool done = true;
    array_each (process, &everyone) progress_expect(request->progress, (*process)->trace->event_count);
    for (size_t i = 0; done && i < everyone.count; i++) {
        const struct process *process = everyone.items[i];
        done = copy_process(&copy, process, writer, error);
        tally->kept += copy.kept_events;
        tally->unended += !catalog_fact(process->catalog, FACT_ENDED);
        array_each (loss, &copy.losses) {
            struct row *row = table_add_row(document_table(found, &losses),
                                            &(struct origin){NULL, process->rank, process->attempt, -1});
            row_integer(row, (int64_t)loss->events);
            row_number(row, (double)loss->from_time / 1e6);
            if (loss->to_time != UINT64_MAX) row_number(row, (double)loss->to_time / 1e6);
            tally->lost += loss->events;
        }
    }
    if (!everyone.count) done = error_set(error, "%s: nothing in it can be read", request->paths[0]);
    array_clear(&copy.losses);
    array_clear(&everyone);
    return done;
}

static bool say_damage(const struct run_file *file, const struct tally *tally, struct document *document) {
    struct trace_damage damage = trace_reader_damage(file->reader);
    if (damage.skipped_bytes)
        document_say(document, NULL, SENTENCE_TEXT, "%s: %s belonged to no chunk, and had to be left out.", file->path,
                     size_text(damage.skipped_bytes, UNIT_AUTO).text);
    if (damage.bad_chunks)
        document_say(document, NULL, SENTENCE_TEXT, "%s: some chunks failed their checksums, and had to be left out.",
                     file->path);
    if (damage.torn_bytes)
        document_say(document, NULL, SENTENCE_TEXT,
                     "%s: its last %s were only part of a chunk, and had to be left out.", file->path,
                     size_text(damage.torn_bytes, UNIT_AUTO).text);
    if (damage.unfinished)
        document_say(document, NULL, SENTENCE_TEXT, "%s: it ended early, %s.", file->path,
                     tally->unended ? "so whatever came after that is lost, and cannot be counted"
                                    : "but after every process had ended");
    return damage.skipped_bytes || damage.bad_chunks || damage.torn_bytes || damage.unfinished;
}

static void say_result(const struct run *run, const struct destination *destination, const struct tally *tally,
                       struct document *document) {
    document_say(document, NULL, SENTENCE_LEAD,
                 "Wrote %s (%s): %" PRIu64 " event%s kept, and %" PRIu64 " known to be lost.", destination->name,
                 size_text(destination->size, UNIT_AUTO).text, tally->kept, text_plural(tally->kept), tally->lost);
    bool damaged = tally->lost;
    array_each (file, &run->files) damaged |= say_damage(file, tally, document);
    if (!damaged) document_say(document, NULL, SENTENCE_TEXT, "No damage was found, so nothing was lost.");
    if (tally->lost)
        document_say(document, NULL, SENTENCE_NOTE,
                     "After each loss the trace carries on from the true state, but a peak inside one is gone, so "
                     "reports call its figures inexact.");
    /* The table was filled first, and belongs after the answer. */
    if (!document->items.items[0].table) return;
    struct document_item table = document->items.items[0];
    array_remove(&document->items, 0, 1);
    *array_push(&document->items) = table;
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct destination destination;
    if (!destination_open(&destination, request, error)) return false;
    struct run *run = run_open(request->paths, request->path_count, request->progress, error);
    struct tally tally = {0};
    struct trace_writer *writer = run ? destination_writer(&destination, UINT64_MAX, error) : NULL;
    bool done = writer && copy_all(request, run, writer, &tally, document, error);
    if (writer) done = trace_writer_close(writer, done ? error : NULL) && done;
    done = destination_close(&destination, done, error);
    if (done) say_result(run, &destination, &tally, document);
    run_close(run);
    return done;
}

const struct report repair_report = {
    .name = "repair",
    .about = "Rewrite a damaged trace as a clean one, and say what was lost",
    .usage = "TRACE -o FILE",
    .tables = {&losses},
    .build = build,
    .opens_traces = true,
    .writes_output = true,
};
