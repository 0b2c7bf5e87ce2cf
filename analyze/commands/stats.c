#include "analyze/commands/stats_attributes.h"
#include "analyze/commands/stats_files.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"

#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

enum { MOST_CALLS_SHOWN = 20, MOST_FILES_NAMED = 3 };

static const struct option_spec options[] = {
    {"save-dir", 0, "DIR", "Write the files here (default: the trace's folder)"},
    {"newest", 0, NULL, "Where another file has a name, move that one to a numbered name, and not the new one"},
    {"no-files", 0, NULL, "Only show the tables"},
    {"brief", 0, NULL, "Only say which files were written, and any warnings"},
    {"quiet", 'q', NULL, "Only give the warnings"},
};

static const struct column call_columns[] = {
    {"function", COLUMN_TEXT, "The profiled function"},
    {"call", COLUMN_INTEGER, "Which of its calls, from 1"},
    {"call_peak_allocated", COLUMN_BYTES, "The device's highest total during the call"},
    {"saved_in_call", COLUMN_BYTES, "Saved for backward in the whole call: each storage once, no weights",
     COLUMN_HIDE_EMPTY},
    {"npp_diff", COLUMN_BYTES, "Packed in the root's last forward, with duplicates and views of weights",
     COLUMN_HIDE_EMPTY},
    {"rss_start", COLUMN_BYTES, "The process's RSS before the call", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"rss_end", COLUMN_BYTES, "The process's RSS after it", COLUMN_HIDE_EMPTY},
    {"failed", COLUMN_BOOLEAN, "It raised an exception, or the process died in it", COLUMN_HIDE_EMPTY},
};

static const struct column file_columns[] = {{"path", COLUMN_PATH, "A file that was written"}};

static const struct table_spec calls_table = {"calls", NULL, COLUMNS(call_columns), TABLE_OF_DEVICES};
static const struct table_spec files_table = {"files", NULL, COLUMNS(file_columns), TABLE_DATA_ONLY};

struct statistics {
    const struct request *request;
    ARRAY(struct profile) profiles;
    struct written_files written;
    struct document *document;
};

static void add_calls(const struct statistics *statistics, const struct profile *profile) {
    size_t left = profile->calls.count, hidden = 0;
    array_each (call, &profile->calls) {
        struct origin origin = process_origin(profile->process, (int)call->device);
        struct row *row = table_add_row(document_table(statistics->document, &calls_table), &origin);
        row->key = call->range.first;
        hidden += row->data_only = left-- > MOST_CALLS_SHOWN && !statistics->request->render.unfold;
        row_text(row, call_name(profile, call));
        row_integer(row, call->number);
        int64_t figures[] = {call->peak, call->saved_bytes, call->npp_diff, call->rss_start, call->rss_end};
        for (size_t i = 0; i < COUNT_OF(figures); i++) row_maybe(row, figures[i] != UNKNOWN, figures[i]);
        row_integer(row, call->failed || !call_ended(call));
    }
    if (hidden)
        document_say(statistics->document, NULL, SENTENCE_NOTE, "These are the last %d calls; --unfold shows all.",
                     MOST_CALLS_SHOWN);
}

/* The save_dir in a trace is never used: the trace may be anyone's. memcap passes its own as --save-dir. */
static char *base_folder(const struct request *request, const struct process *process) {
    const char *folder = arguments_value(request->arguments, "save-dir");
    if (folder && *folder) return memory_string(folder);
    char *path = memory_string(process->path);
    folder = dirname(path);
    bool is_stream = !strcmp(folder, "/dev") || !strcmp(folder, "/dev/fd") || text_starts_with(folder, "/proc/");
    char *beside = memory_string(is_stream ? "." : folder);
    free(path);
    return beside;
}

/* A rank that ran several times, as after a restart, would write over its own files. The last run keeps the names. */
static char *folder_for(const struct statistics *statistics, const struct profile *profile, struct error *error) {
    size_t earlier = 0, later = 0;
    array_each (other, &statistics->profiles) {
        if (other->process->rank != profile->process->rank || !other->calls.count) continue;
        earlier += other < profile;
        later += other > profile;
    }
    char *base = base_folder(statistics->request, profile->process);
    if (!later) return base;
    char *folder = text_format("%s/earlier_%zu", base, earlier + 1);
    struct stat status;
    if (!lstat(folder, &status) && !S_ISDIR(status.st_mode)) { /* a link that came with the trace leads anywhere */
        error_set(error, "cannot write into %s: it is a link or a file", folder);
        free(folder);
        folder = NULL;
    }
    free(base);
    return folder;
}

static bool write_files(struct statistics *statistics, struct error *error) {
    array_each (profile, &statistics->profiles) {
        size_t first = statistics->written.paths.count;
        char *folder = folder_for(statistics, profile, error);
        bool done = folder && files_write(statistics->request, profile, folder, &statistics->written, error);
        free(folder);
        if (!done) return error_set(error, "%s; --save-dir names another folder", error->message);
        struct origin origin = process_origin(profile->process, ANY);
        for (size_t i = first; i < statistics->written.paths.count; i++)
            row_text(table_add_row(document_table(statistics->document, &files_table), &origin),
                     statistics->written.paths.items[i]);
    }
    return true;
}

static void say_outcome(const struct statistics *statistics) {
    size_t calls = 0, files = statistics->written.paths.count;
    array_each (profile, &statistics->profiles) calls += profile->calls.count;
    struct buffer text = {0};
    buffer_print(&text, "Collected %zu call%s", calls, text_plural(calls));
    size_t named = files > MOST_FILES_NAMED ? 1 : files;
    for (size_t i = 0; i < named; i++)
        buffer_print(&text, "%s%s", i ? ", " : ", and wrote ", statistics->written.paths.items[i]);
    if (named < files) buffer_print(&text, " and %zu more files", files - named);
    document_say(statistics->document, NULL, SENTENCE_LEAD, "%s.", buffer_text(&text));
    buffer_clear(&text);
}

static void warn_of_function(const struct statistics *statistics, const char *name) {
    int64_t calls = 0;
    array_each (profile, &statistics->profiles) {
        const struct profiled_function *function = profile_function(profile, name);
        if (function && function->collected) return;
        if (function) calls = MAXIMUM(calls, function->calls_seen);
    }
    if (calls)
        document_say(statistics->document, NULL, SENTENCE_WARNING,
                     "%s was called only %" PRId64 " time%s, all within schedule.warmup_iters, so none was collected.",
                     name, calls, text_plural((uint64_t)calls));
    else
        document_say(statistics->document, NULL, SENTENCE_WARNING,
                     "%s is in collect_funcs, and was never called. Unless it is a step of Lightning or of the Hugging "
                     "Face Trainer, mark it with @memcap.memprofilable.",
                     name);
}

static void warn_of_functions(const struct statistics *statistics) {
    for (enum config_key key = CONFIG_DEFAULT_FUNCTIONS; key <= CONFIG_FSDP_FUNCTIONS; key++) {
        char *list = memory_string(configured(statistics->profiles.items[0].process, key));
        for (char *rest = *list ? list : NULL; rest;) warn_of_function(statistics, strsep(&rest, ","));
        free(list);
    }
}

static bool repeat_warning(const struct record *record, void *document) {
    document_say(document, NULL, SENTENCE_WARNING, "While profiling, %s.", record_text(record, "text", ""));
    return true;
}

static void warn_of_process(const struct profile *profile, struct document *document) {
    const struct process *process = profile->process;
    const char *root = configured(process, CONFIG_ROOT_MODULE);
    struct error error;
    uint32_t node;
    trace_process_records(process->trace, TOPIC_WARNING, repeat_warning, document);
    if (!profile->calls.count) return;
    if (*root && !tree_find(&process->tree, root, &node, &error))
        document_say(document, NULL, SENTENCE_WARNING, "fsdp_mem_tracker_root_module was ignored: %s", error.message);
    if (configured_on(process, CONFIG_ALLOCATOR_HISTORY) && !device_is_accelerator(process_main_device(process)))
        document_say(document, NULL, SENTENCE_WARNING,
                     "cuda_allocator_history gives no snapshots, as CUDA was not used.");
    array_each (call, &profile->calls) {
        if (!call_ended(call))
            document_say(document, NULL, SENTENCE_WARNING,
                         "Call %" PRId64 " of %s never ended on rank %d, so it has only a start entry.", call->number,
                         call_name(profile, call), process->rank);
    }
}

static bool tell(struct statistics *statistics, struct error *error) {
    const struct arguments *arguments = statistics->request->arguments;
    if (!arguments_value(arguments, "no-files") && !write_files(statistics, error)) return false;
    if (!arguments_value(arguments, "quiet")) say_outcome(statistics);
    if (!arguments_value(arguments, "quiet") && !arguments_value(arguments, "brief")) {
        array_each (profile, &statistics->profiles) add_calls(statistics, profile);
        array_each (profile, &statistics->profiles) attributes_add(statistics->request, profile, statistics->document);
    }
    warn_of_functions(statistics);
    array_each (profile, &statistics->profiles) warn_of_process(profile, statistics->document);
    return true;
}

static bool check_root(const struct request *request, const struct process_list *list, struct error *error) {
    uint32_t node;
    bool found = !request->root || !*request->root;
    array_each (process, list) found = found || tree_find(&(*process)->tree, request->root, &node, error);
    return found;
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct process_list list = {0};
    if (request->first_iteration != ANY)
        return error_set(error, "stats goes by the calls that the schedule chose, and takes no --iteration");
    bool done = !request->run->processes.count ||
                (request_processes(request, &list, error) && check_root(request, &list, error));
    struct statistics statistics = {request, .document = document};
    array_each (process, &list) {
        if (done && *configured(*process, CONFIG_ENABLED)) profile_load(array_push(&statistics.profiles), *process);
    }
    if (statistics.profiles.count)
        done = tell(&statistics, error);
    else if (!request->run->processes.count)
        document_say(document, NULL, SENTENCE_WARNING, "No process used PyTorch, so no listed function was called.");
    else
        document_say(
            document, NULL, SENTENCE_LEAD,
            "This trace was recorded with no configuration, so it has no statistics of functions. To get them, "
            "record with `memcap -c FILE` or `memcap --set collect_funcs.default=NAME`.");
    array_each (profile, &statistics.profiles) profile_clear(profile);
    array_each (path, &statistics.written.paths) free(*path);
    array_clear(&statistics.written.paths);
    array_clear(&statistics.profiles);
    array_clear(&list);
    return done;
}

const struct report stats_report = {
    .name = "stats",
    .about = "The profiled functions' statistics, and the files that the configuration asks for",
    .description = "memcap runs this at the end of a recording that has a configuration. It makes "
                   "rank_R_memory_stats.yaml and the rest from the trace alone, so it works after a crash too. "
                   "No file is replaced: where another has the name, the new one gets a number.",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = {&calls_table, &attributes_table, &files_table},
    .build = build,
    .quick = true,
};
