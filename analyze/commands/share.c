#include "analyze/commands/share_text.h"
#include "analyze/export/destination.h"
#include "analyze/export/scrub.h"
#include "analyze/replay/kept_ranges.h"

#include <sys/stat.h>

enum { DEFAULT_MOST_BYTES = 25 * 1000 * 1000, SHRINK_PERCENT = 70 };

struct sharing {
    const struct request *request;
    struct process_list everyone;
    struct scrub scrub;
    uint64_t most_bytes, events, kept_events, longest, stored_bytes;
    struct destination destination;
};

/* How much of the run one try keeps. */
struct extent {
    bool is_whole, whole_iterations;
    uint64_t reach;
};

static bool write_try(struct sharing *sharing, struct extent extent, uint64_t *size, struct error *error) {
    uint64_t expected = extent.is_whole ? sharing->events : MINIMUM(sharing->events, sharing->most_bytes);
    struct trace_writer *writer = destination_writer(&sharing->destination, expected, error);
    if (!writer) return false;
    struct copy_editor editor = scrub_editor(&sharing->scrub);
    struct ranges ranges = {0};
    struct copy copy = {extent.is_whole ? NULL : &ranges, &editor, 2 * sharing->most_bytes, sharing->request->progress};
    progress_expect(copy.progress, expected);
    bool done = true;
    sharing->kept_events = 0;
    for (size_t i = 0; done && i < sharing->everyone.count; i++) {
        if (!extent.is_whole)
            excerpt_choose(sharing->everyone.items[i], extent.reach, extent.whole_iterations, &ranges);
        done = copy_process(&copy, sharing->everyone.items[i], writer, error);
        sharing->kept_events += copy.kept_events;
    }
    array_clear(&ranges);
    array_clear(&copy.losses);
    done = trace_writer_close(writer, done ? error : NULL) && done;
    struct stat status;
    *size = fstat(sharing->destination.scratch, &status) ? UINT64_MAX : (uint64_t)status.st_size;
    return done;
}

/* The next try's extent, from how far the last one overshot. False if nothing smaller is left to try. */
static bool shrink(const struct sharing *sharing, struct extent *extent, uint64_t size) {
    double share = (double)sharing->most_bytes / (double)size;
    if (extent->is_whole) { /* there are two moments at least, with a reach on three sides of them */
        *extent = (struct extent){false, true, (uint64_t)((double)sharing->longest * share / 3)};
    } else if (extent->reach) {
        extent->reach = (uint64_t)((double)extent->reach * share * SHRINK_PERCENT / 100);
        if (extent->reach < 256) extent->reach = 0;
    } else if (extent->whole_iterations) {
        *extent = (struct extent){false, false, sharing->most_bytes / 16 / sharing->everyone.count};
    } else {
        return false;
    }
    return true;
}

static bool write_within_limit(struct sharing *sharing, struct error *error) {
    struct extent extent = {.is_whole = true};
    uint64_t size = sharing->stored_bytes;
    if (size > 2 * sharing->most_bytes) shrink(sharing, &extent, size);
    do {
        if (!extent.is_whole) survey_prepare(sharing->everyone.items, sharing->everyone.count);
        if (!write_try(sharing, extent, &size, error)) return false;
        if (size <= sharing->most_bytes) return true;
    } while (shrink(sharing, &extent, size));
    return error_set(error, "the state at the peak alone takes %s%s, which is more than --max-size; raise that%s",
                     size > 2 * sharing->most_bytes ? "over " : "", size_text(size, UNIT_AUTO).text,
                     sharing->everyone.count > 1 ? ", or share one --rank" : "");
}

static bool read_options(struct sharing *sharing, struct error *error) {
    const struct request *request = sharing->request;
    const char *limit = arguments_value(request->arguments, "max-size");
    uint64_t most = DEFAULT_MOST_BYTES;
    if (limit && !size_parse(limit, &most, error)) return error_prefix(error, "--max-size");
    if (request->first_iteration != ANY)
        return error_set(error,
                         "share chooses its own iterations; to choose them, first use `export --to trace --iteration`");
    most = MINIMUM(most, UINT64_MAX / 4);
    uint64_t gzip_overhead = sharing->destination.is_gzipped ? most / 1000 + 64 : 0;
    sharing->most_bytes = most > gzip_overhead ? most - gzip_overhead : 1;
    return true;
}

static bool gather(struct sharing *sharing, struct run *run, struct error *error) {
    struct request own = *sharing->request;
    own.run = run;
    struct process_list all = copy_everyone(run);
    scrub_init(&sharing->scrub, &all, arguments_value(own.arguments, "anonymize"));
    bool done = request_processes(&own, &sharing->everyone, error);
    if (own.rank == ANY && own.attempt == ANY)
        array_each (helper, &run->helpers) *array_push(&sharing->everyone) = *helper;
    array_clear(&all);
    array_each (process, &sharing->everyone) {
        const struct trace_process *trace = (*process)->trace;
        sharing->events += trace->event_count;
        sharing->longest = MAXIMUM(sharing->longest, trace->event_count);
        array_each (chunk, &trace->events) sharing->stored_bytes += chunk->chunk.stored_size;
    }
    return done;
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct sharing sharing = {.request = request};
    struct destination *destination = &sharing.destination;
    if (!request->output)
        return error_set(error, "name the file to write, as in `memreport share trace.zst -o bug.zst.gz`");
    if (!destination_open(destination, request, error)) return false;
    struct run *run = NULL;
    bool done = read_options(&sharing, error) &&
                (run = run_open(request->paths, request->path_count, request->progress, error)) &&
                gather(&sharing, run, error) && write_within_limit(&sharing, error) &&
                share_say_summary(request, destination->scratch, document, error);
    if ((done = destination_close(destination, done, error)))
        share_say_result(sharing.events - MINIMUM(sharing.kept_events, sharing.events), &sharing.scrub, destination,
                         document);
    scrub_clear(&sharing.scrub);
    array_clear(&sharing.everyone);
    run_close(run);
    return done;
}

static const struct option_spec options[] = {
    {"anonymize", 0, NULL, "Also rename your own files, functions, modules and spans"},
    {"max-size", 0, "SIZE", "Keep the file under this size; the default is 25MB"},
};

const struct report share_report = {
    .name = "share",
    .about = "Make a trace safe and small enough to attach to a bug report",
    .usage = "TRACE... -o FILE [--anonymize] [--max-size SIZE]",
    .description =
        "It removes user and host names, command lines, and folders from paths. A run that is too large keeps the "
        "iterations around its peak, its failures and its end. GitHub may refuse a .zst file, so end FILE in "
        ".zst.gz. What is printed is Markdown, to paste into the report.",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = {&share_versions_table, &share_removed_table},
    .build = build,
    .opens_traces = true,
    .writes_output = true,
    .prefers_markdown = true,
};
