#include "analyze/export/chart.h"
#include "analyze/export/copy.h"
#include "analyze/export/destination.h"
#include "analyze/export/html.h"
#include "analyze/export/perfetto.h"
#include "analyze/export/snapshot.h"

#define KINDS "snapshot|perfetto|trace|html|svg"

struct export {
    struct request request; /* for people, whatever format the words about it take */
    struct destination destination;
    struct document notes; /* they follow the lead */
    struct error *error;
};

static bool write_snapshot(struct export *export) {
    struct scopes scopes;
    if (!request_scopes(&export->request, NULL, &scopes, export->error)) return false;
    const struct scope *scope = scopes.items;
    export_snapshot(scope->process, export->request.device, scope->range, export->destination.stream);
    if (array_last(&scopes)->process != scope->process)
        document_say(&export->notes, NULL, SENTENCE_NOTE,
                     "A snapshot holds one process, so this is rank %d; choose another with --rank.",
                     scope->process->rank);
    if (!device_has_caching_allocator(scope->device))
        document_say(&export->notes, NULL, SENTENCE_NOTE,
                     "A snapshot knows no CPU, so its memory appears as device 0.");
    scopes_clear(&scopes);
    return true;
}

static bool write_perfetto(struct export *export) {
    struct scopes scopes;
    struct request every_device = export->request;
    every_device.render.format = FORMAT_JSON;
    if (!request_scopes(&every_device, NULL, &scopes, export->error)) return false;
    export_perfetto(&scopes, export->destination.stream);
    scopes_clear(&scopes);
    return true;
}

/* Ranks that are alike are drawn once. */
static bool write_picture(struct export *export, bool is_page) {
    struct scopes scopes;
    struct document notes = {0};
    bool done = request_scopes(&export->request, &notes, &scopes, export->error);
    array_each (item, &notes.items) document_say(&export->notes, NULL, item->kind, "%s", item->text);
    array_each (scope, &scopes) report_warn(scope->process, true, &notes);
    if (done && is_page) export_html(&export->request, &scopes, &notes, export->destination.stream);
    if (done && !is_page) export_svg(&export->request, &scopes, export->destination.stream);
    scopes_clear(&scopes);
    document_clear(&notes);
    return done;
}

static bool write_html(struct export *export) { return write_picture(export, true); }
static bool write_svg(struct export *export) { return write_picture(export, false); }

/* A rank that lacks the iterations is left out, unless all do. */
static bool copy_processes(struct export *export, const struct process_list *list, struct trace_writer *writer) {
    const struct request *request = &export->request;
    struct range range;
    struct copy copy = {request->first_iteration == ANY ? NULL : &(struct ranges){&range, 1, 1},
                        .progress = request->progress};
    bool done = true, copied = false;
    for (size_t i = 0; done && i < list->count; i++) {
        if (!request_range(request, list->items[i], &range, export->error)) continue;
        progress_expect(request->progress, list->items[i]->trace->event_count);
        copied = done = copy_process(&copy, list->items[i], writer, export->error);
    }
    array_clear(&copy.losses);
    return copied;
}

static bool write_trace(struct export *export) {
    const struct request *request = &export->request;
    struct process_list list;
    if (!request_processes(request, &list, export->error)) return false;
    if (request->rank == ANY && request->attempt == ANY && request->first_iteration == ANY)
        array_each (helper, &request->run->helpers) *array_push(&list) = *helper;
    uint64_t events = 0;
    array_each (process, &list) events += (*process)->trace->event_count;
    struct trace_writer *writer = destination_writer(&export->destination, events, export->error);
    bool done = writer && copy_processes(export, &list, writer);
    if (writer) done = trace_writer_close(writer, done ? export->error : NULL) && done;
    array_clear(&list);
    return done;
}

static const struct kind {
    const char *name, *ending, *viewer;
    bool (*write)(struct export *export);
} kinds[] = {
    {"snapshot", ".pickle", "pytorch.org/memory_viz", write_snapshot},
    {"perfetto", ".json", "ui.perfetto.dev", write_perfetto},
    {"trace", ".zst", "memreport or memview", write_trace},
    {"html", ".html", "any browser", write_html},
    {"svg", ".svg", "any browser", write_svg},
};

static const struct kind *kind_of(const struct request *request) {
    const char *name = arguments_value(request->arguments, "to");
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        const char *ending = request->output ? strstr(request->output, kind->ending) : NULL;
        if (ending) ending += strlen(kind->ending);
        if (name ? !strcmp(name, kind->name) : ending && (!*ending || !strcmp(ending, ".gz"))) return kind;
    }
    return NULL;
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct export export = {*request, .error = error};
    const struct kind *kind = kind_of(request);
    export.request.render.format = FORMAT_TABLE;
    if (!kind) return error_set(error, "say what to write, with --to " KINDS);
    if (!destination_open(&export.destination, request, error)) return false;
    bool done = destination_close(&export.destination, kind->write(&export), error);
    if (done)
        document_say(document, NULL, SENTENCE_LEAD, "Wrote %s (%s), which opens in %s.", export.destination.name,
                     size_text(export.destination.size, UNIT_AUTO).text, kind->viewer);
    document_take(document, &export.notes);
    return done;
}

static const struct option_spec options[] = {
    {"to", 0, "KIND", "What to write; by default, what the file's name suggests", KINDS}};

const struct report export_report = {
    .name = "export",
    .about = "Write the trace for another viewer, as a page, or as a picture",
    .usage = "TRACE... --to KIND -o FILE [--iteration N-M]",
    .description = "  snapshot  A pickle for pytorch.org/memory_viz and torch.cuda._memory_viz\n"
                   "  perfetto  Counters by category, and slices for modules and phases, for ui.perfetto.dev\n"
                   "  trace     memcap's own format, in which one of PyTorch's dumps is far smaller\n"
                   "  html      One page that works offline: summary, timeline, modules and top lines\n"
                   "  svg       The timeline alone\n\n"
                   "A name that ends in .gz is compressed. Nothing private is removed; `share` does that.",
    .options = options,
    .option_count = COUNT_OF(options),
    .build = build,
    .writes_output = true,
};
