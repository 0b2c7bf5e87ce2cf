#include "tests/fuzz/harness.h"

#include "analyze/commands/commands.h"
#include "analyze/export/snapshot.h"
#include "analyze/report/report.h"
#include "formats/base/file.h"

#include <sys/mman.h>
#include <unistd.h>

static int file = -1;
static char path[32];

int harness_empty_file(void) {
    if (file < 0) file = memfd_create("input", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, 0) || lseek(file, 0, SEEK_SET)) abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return file;
}

const char *harness_path(void) { return path; }

void harness_fill_file(const char *start, const uint8_t *bytes, size_t size) {
    if (!file_write_all(harness_empty_file(), start, strlen(start)) || !file_write_all(file, bytes, size)) abort();
}

static void render(const struct report *report, struct request *request, FILE *sink) {
    struct document document = {0};
    struct error error;
    if (report_run(report, request, &document, &error)) render_document(&document, &request->render, sink, &error);
    document_clear(&document);
}

/* With no options, a prediction rewrites nothing. */
static void choose_change(size_t choice, struct arguments *arguments) {
    static const struct argument changes[][3] = {
        {{"checkpoint", "uniform"}},
        {{"checkpoint", "none"}},
        {{"checkpoint", "uniform"}, {"offload-to-cpu", ""}},
        {{"checkpoint", "uniform"}, {"offload-to-cpu", ""}, {"no-recompute", ""}},
        {{"recorded-batch", "2"}, {"batch", "3"}},
        {{"shard", "2"}},
        {{"stages", "2"}, {"microbatches", "2"}},
    };
    const struct argument *change = changes[choice % COUNT_OF(changes)];
    for (size_t i = 0; i < COUNT_OF(*changes) && change[i].name; i++)
        arguments_add(arguments, change[i].name, change[i].value);
    if (!arguments_value(arguments, "batch")) arguments_add(arguments, "layers", "*.*"); /* not the root */
}

void harness_report(size_t choice) {
    static FILE *sink;
    if (!sink && !(sink = fopen("/dev/null", "we"))) abort();
    const char *paths[] = {path};
    struct error error;
    struct request request = request_default(run_open(paths, 1, NULL, &error));
    if (!request.run) return;
    request.paths = paths;
    request.path_count = 1;
    request.output = "/dev/null";
    size_t count = 0;
    while (reports[count]) count++;
    const struct report *report = reports[choice % count];
    request.render.format = (enum format)(choice / count % (FORMAT_RST + 1));
    struct arguments arguments = {0};
    request.arguments = &arguments;
    if (!strcmp(report->name, "whatif")) choose_change(choice / count, &arguments);
    /* `stats` writes files where the trace says, and the exporters want options. */
    if (!strcmp(report->name, "export") && request.run->processes.count)
        export_snapshot(request.run->processes.items[0], ANY, WHOLE_RUN, sink);
    else if (strcmp(report->name, "stats") != 0)
        render(report, &request, sink);
    render(report_find("summary"), &request, sink);
    arguments_clear(&arguments);
    run_close(request.run);
}
