#include "analyze/commands/stats_files.h"

#include "analyze/commands/commands.h"
#include "analyze/export/snapshot.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/cli/display.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { SNAPSHOT_HISTORY = 1 << 20 }; /* events, so that a late call's snapshot still opens in a browser */

struct writer {
    const struct request *request;
    const struct profile *profile;
    const char *folder;
    struct written_files *written;
    struct error *error;
    struct output output;
};

/* A failure shows when the file is opened, with the reason. */
static void make_folders(const char *folder) {
    char *path = text_format("%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0777);
    }
    free(path);
}

/* Takes over `name`. A function's name in it comes from the trace, and so is kept from being a path. */
static bool begin_file(struct writer *writer, char *name) {
    char *safe = display_safe(name);
    for (char *next = safe; (next = strpbrk(next, "/\\"));) *next = '_';
    const char *separator = text_ends_with(writer->folder, "/") ? "" : "/";
    char *path =
        strcmp(writer->folder, ".") != 0 ? text_format("%s%s%s", writer->folder, separator, safe) : memory_string(safe);
    make_folders(writer->folder);
    bool opened = output_open_new(&writer->output, path, writer->error);
    free(path);
    free(safe);
    free(name);
    return opened;
}

static bool end_file(struct writer *writer, bool filled) {
    if (!filled) {
        output_discard(&writer->output);
        return false;
    }
    bool takes_name = arguments_value(writer->request->arguments, "newest");
    char *path = output_commit_beside(&writer->output, takes_name, writer->error);
    if (path) *array_push(&writer->written->paths) = path;
    return path;
}

static bool write_entries(struct writer *writer, enum config_key wanted, const char *ending,
                          void (*fill)(const struct profile *profile, FILE *stream)) {
    const struct process *process = writer->profile->process;
    if (!configured_on(process, wanted) || !entries_exist(writer->profile)) return true;
    if (!begin_file(writer, text_format("rank_%d_memory_stats.%s", process->rank, ending))) return false;
    fill(writer->profile, writer->output.stream);
    return end_file(writer, true);
}

static bool fill_log(struct writer *writer, const struct collected_call *call) {
    const struct process *process = writer->profile->process;
    struct request request = *writer->request;
    uint32_t root;
    request.range = call->range;
    if (request.root && !tree_find(&process->tree, request.root, &root, NULL)) request.root = NULL;
    request.render = (struct render_options){configured_on(process, CONFIG_TABULATE) ? FORMAT_RST : FORMAT_TABLE,
                                             request.render.unit, .table = "states"};
    struct scope scope;
    if (!scope_make(&request, process, call->device, &scope, writer->error)) return false;
    char *name = display_safe(call_name(writer->profile, call));
    fprintf(writer->output.stream, "Call %" PRId64 " of %s, on rank %d: %s peaked at %s.\n\n", call->number, name,
            process->rank, device_name(call->device), request_size(&request, scope.levels->peak_allocated).text);
    free(name);

    struct document document = {0};
    bool filled = report_find("states")->build_scope(&request, &scope, &document, writer->error);
    if (filled && !render_document(&document, &request.render, writer->output.stream, NULL))
        fputs("No module of this depth ran in it.\n", writer->output.stream);
    document_clear(&document);
    scope_clear(&scope);
    return filled;
}

static bool write_log(struct writer *writer, const struct collected_call *call) {
    const struct process *process = writer->profile->process;
    const char *function = call_name(writer->profile, call);
    if (!configured_on(process, CONFIG_TRACK_FSDP) || !configured_for(process, CONFIG_FSDP_FUNCTIONS, function) ||
        !process_uses(process, call->device))
        return true;
    return begin_file(writer,
                      text_format("fsdp_mem_rank_%d_%s_%" PRId64 ".log", process->rank, function, call->number)) &&
           end_file(writer, fill_log(writer, call));
}

static bool write_snapshot(struct writer *writer, const struct collected_call *call, const char *edge,
                           uint64_t position) {
    const struct process *process = writer->profile->process;
    const char *function = call_name(writer->profile, call);
    if (!configured_on(process, CONFIG_ALLOCATOR_HISTORY) ||
        !configured_for(process, CONFIG_HISTORY_FUNCTIONS, function) ||
        !device_is_accelerator(process_main_device(process)) || !position || position == POSITION_END)
        return true;
    if (!begin_file(writer, text_format("cuda_alloc_rank_%d.%s.%" PRId64 ".%s.pickle", process->rank, function,
                                        call->number, edge)))
        return false;
    struct range history = {position - MINIMUM(position, SNAPSHOT_HISTORY), position - 1};
    export_snapshot(process, ANY, history, writer->output.stream);
    return end_file(writer, true);
}

bool files_write(const struct request *request, const struct profile *profile, const char *folder,
                 struct written_files *written, struct error *error) {
    struct writer writer = {request, profile, folder, written, error};
    if (!write_entries(&writer, CONFIG_DUMP_YAML, "yaml", entries_write_yaml) ||
        !write_entries(&writer, CONFIG_DUMP_PICKLE, "pickle", entries_write_pickle))
        return false;
    array_each (call, &profile->calls) {
        if (!write_snapshot(&writer, call, "start", call->range.first) ||
            !write_snapshot(&writer, call, "end", call->range.last) || !write_log(&writer, call))
            return false;
    }
    return true;
}
