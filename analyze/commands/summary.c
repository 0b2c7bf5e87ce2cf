#include "analyze/findings/findings.h"
#include "analyze/measure/owners.h"
#include "analyze/replay/ending.h"
#include "analyze/report/peaks.h"
#include "analyze/report/phrases.h"
#include "formats/event/facts.h"

/* People get few rows, so that the whole answer fits one screen. */
enum { CATEGORIES_SHOWN = 4, OWNERS_SHOWN = 3, LINES_SHOWN = 3, ROWS_IN_DATA = 10 };

static const struct column device_columns[] = {
    {"peak_allocated", COLUMN_BYTES, "The highest allocated total: on CUDA, torch.cuda.max_memory_allocated()"},
    {"peak_reserved", COLUMN_BYTES, "The most that the allocator held from the device"},
    {"end_allocated", COLUMN_BYTES, "Allocated at the end"},
    {"peak_iteration", COLUMN_INTEGER, "The first iteration to reach the peak"},
    {"peak_phase", COLUMN_TEXT, "setup, forward, backward, optimizer or other"},
    {"peak_module", COLUMN_TEXT, "The innermost module that was running"},
    {"exact", COLUMN_BOOLEAN, "No event was lost, and replay agreed with every total that PyTorch stated"},
    {"size_basis", COLUMN_TEXT, "block, or requested for PyTorch's snapshots"},
    {"peak_time", COLUMN_SECONDS, "Seconds into the trace"},
    {"peak_in_evaluation", COLUMN_BOOLEAN, "The peak fell in a pass in eval mode or without gradients"},
    {"peak_in_recomputation", COLUMN_BOOLEAN, "The peak fell in a recomputation"},
    {"preexisting", COLUMN_BYTES, "Live before recording began, and counted"},
    {"outside_storage", COLUMN_BYTES, "Parameters and buffers whose storage bypassed the allocator; not counted"},
    {"name", COLUMN_TEXT, "The device's model"},
    {"capacity", COLUMN_BYTES, "The device's memory"},
    {"first_iteration_peak", COLUMN_BYTES, "The highest allocated total in iteration 1"},
    {"steady_peak", COLUMN_BYTES, "The same in later iterations, less the one-off blocks of an algorithm search"},
};

static const struct column category_columns[] = {
    {"category", COLUMN_TEXT, "What the memory is for"},
    {"at_peak", COLUMN_BYTES, "Live when the device peaked"},
    {"percent", COLUMN_PERCENT, "Of the peak"},
    {"peak", COLUMN_BYTES, "The category's own highest"},
};

static const struct column owner_columns[] = {
    {"module", COLUMN_PATH, "The modules that held most; * stands for any layer's number"},
    {"at_peak", COLUMN_BYTES, "Held when the device peaked"},
    {"percent", COLUMN_PERCENT, "Of the peak"},
    {"mostly", COLUMN_TEXT, "The category of most of it"},
};

static const struct column line_columns[] = {
    {"file", COLUMN_PATH, "Of the lines of your own code that allocated most"},
    {"line", COLUMN_INTEGER, "The line in that file"},
    {"function", COLUMN_TEXT, "The function at that line"},
    {"at_peak", COLUMN_BYTES, "Live when the device peaked"},
    {"percent", COLUMN_PERCENT, "Of the peak"},
    {"mostly", COLUMN_TEXT, "The category of most of it"},
};

/* People see the first rows of those three as one table, which saves a third of the screen. */
static const struct column holder_columns[] = {
    {"by", COLUMN_TEXT, "category, module or line"},
    {"largest", COLUMN_PATH, "Its name"},
    {"at_peak", COLUMN_BYTES, "Live when the device peaked"},
    {"percent", COLUMN_PERCENT, "Of the peak"},
};

static const struct column process_columns[] = {
    {"pid", COLUMN_INTEGER, "The process's id"},
    {"ended", COLUMN_TEXT, "exit N, signal N or unknown"},
    {"iterations", COLUMN_INTEGER, "Completed"},
    {"events", COLUMN_INTEGER, "In the trace"},
    {"lost_events", COLUMN_INTEGER, "Dropped while recording, or taken by damage"},
    {"exception", COLUMN_TEXT, "The class of the exception that ended it"},
    {"last_iteration", COLUMN_INTEGER, "At its last event"},
    {"last_phase", COLUMN_TEXT, "At its last event"},
    {"last_module", COLUMN_TEXT, "At its last event"},
    {"out_of_memory_events", COLUMN_INTEGER, "Failed allocations, caught or not"},
};

static const struct table_spec devices = {"devices", NULL, COLUMNS(device_columns), TABLE_OF_DEVICES | TABLE_DATA_ONLY},
                               categories = {"categories", NULL, COLUMNS(category_columns),
                                             TABLE_OF_DEVICES | TABLE_DATA_ONLY},
                               top_modules = {"top_modules", NULL, COLUMNS(owner_columns),
                                              TABLE_OF_DEVICES | TABLE_DATA_ONLY},
                               top_lines = {"top_lines", NULL, COLUMNS(line_columns),
                                            TABLE_OF_DEVICES | TABLE_DATA_ONLY},
                               holders = {"holders", NULL, COLUMNS(holder_columns),
                                          TABLE_OF_DEVICES | TABLE_PEOPLE_ONLY},
                               processes = {"processes", NULL, COLUMNS(process_columns), TABLE_DATA_ONLY};

/* Tied weights have two roles, and one range. */
static uint64_t outside_storage(const struct scope *scope) {
    struct map seen = {0};
    uint64_t bytes = 0;
    array_each (role, &survey_of(scope->process)->outside) {
        if (role->device == scope->device && !map_put(&seen, role->address + role->role.offset, 1)) bytes += role->size;
    }
    map_clear(&seen);
    return bytes;
}

static void add_device(const struct scope *scope, struct steady_peaks peaks, struct document *document) {
    const struct process *process = scope->process;
    const struct device_survey *levels = scope->levels;
    const struct context *peak = &levels->peak.context;
    const char *basis = catalog_fact(process->catalog, FACT_SIZE_BASIS);
    bool knows_when = process_knows_phases(process);
    struct row *row = table_add_row(document_table(document, &devices), &scope->origin);
    row->key = levels->peak.position;
    row_integer(row, (int64_t)levels->peak_allocated);
    row_maybe(row, levels->has_reserved, (int64_t)levels->peak_reserved);
    row_integer(row, (int64_t)levels->end_allocated);
    row_maybe(row, knows_when, peak->iteration);
    row_text(row, knows_when ? phase_name(peak->phase) : NULL);
    row_text(row, node_name(process, levels->peak.node));
    row_integer(row, scope_is_exact(scope));
    row_text(row, basis ? basis : "block");
    catalog_fact(process->catalog, FACT_NO_TIMES) ? row_null(row) : row_number(row, (double)levels->peak.time / 1e6);
    row_maybe(row, knows_when, peak->evaluating);
    row_maybe(row, knows_when, peak->recomputing);
    row_integer(row, (int64_t)survey_of(process)->devices[scope->device]->preexisting);
    row_maybe(row, !catalog_fact(process->catalog, FACT_ORIGIN), (int64_t)outside_storage(scope));
    row_text(row, process_device_fact(process, scope->device, FACT_DEVICE_NAME));
    row_maybe(row, process_capacity(process, scope->device), (int64_t)process_capacity(process, scope->device));
    row_maybe(row, peaks.first, (int64_t)peaks.first);
    row_maybe(row, peaks.later, (int64_t)peaks.later);
}

static void put_amount(struct row *row, const struct scope *scope, uint64_t bytes) {
    row_integer(row, (int64_t)bytes);
    row_number(row, 100.0 * (double)bytes / (double)scope->levels->peak_allocated);
}

static void add_holder(const struct scope *scope, const char *by, size_t place, const char *name, uint64_t bytes,
                       struct document *document) {
    if (!bytes || bytes < scope->levels->peak_allocated / 200) return;
    struct row *row = table_add_row(document_table(document, &holders), &scope->origin);
    row_text(row, place ? "" : by);
    row_text(row, name);
    put_amount(row, scope, bytes);
}

static void add_categories(const struct scope *scope, const uint64_t *at_peak, struct document *document) {
    struct table *table = document_table(document, &categories);
    bool taken[CATEGORY_COUNT] = {0};
    for (size_t place = 0; place < CATEGORY_COUNT; place++) {
        enum category largest = CATEGORY_COUNT;
        for (enum category next = 0; next < CATEGORY_COUNT; next++)
            if (!taken[next] && (largest == CATEGORY_COUNT || at_peak[next] > at_peak[largest])) largest = next;
        taken[largest] = true;
        if (!category_applies(scope->process, largest)) continue;
        struct row *row = table_add_row(table, &scope->origin);
        row->key = largest;
        if (place < CATEGORIES_SHOWN || at_peak[largest] > scope->levels->peak_allocated / 50)
            add_holder(scope, "category", place, category_name(largest), at_peak[largest], document);
        row_text(row, category_name(largest));
        put_amount(row, scope, at_peak[largest]);
        row_maybe(row, !scope->root, (int64_t)scope->levels->category_peaks[largest]);
    }
}

static void add_owners(const struct scope *scope, const struct moment *moment, struct document *document) {
    struct owners owners = {0};
    owners_gather(&owners, scope->process, moment, scope->device, scope->root);
    for (size_t i = 0; i < MINIMUM(owners.count, ROWS_IN_DATA); i++) {
        const struct owner *owner = &owners.items[i];
        struct row *row = table_add_row(document_table(document, &top_modules), &scope->origin);
        struct buffer name = {0};
        buffer_print(&name, "%s%s", owner->name, owner->alone ? " itself" : "");
        if (owner->count > 1) buffer_print(&name, " (%u)", owner->count);
        row->key = owner->node;
        if (i < OWNERS_SHOWN && scope->process->tree.nodes.count > 1)
            add_holder(scope, "module", i, buffer_text(&name), owner->owned.bytes, document);
        row_text(row, buffer_text(&name));
        put_amount(row, scope, owner->owned.bytes);
        row_text(row, category_name(category_largest(owner->owned.categories)));
        buffer_clear(&name);
    }
    owners_clear(&owners);
}

static void add_lines(const struct scope *scope, const struct moment *moment, struct document *document) {
    struct groups groups = {0};
    groups_gather(&groups, scope->process, moment, scope->device, scope->root, GROUP_BY_LINE);
    for (size_t i = 0; i < MINIMUM(groups.count, ROWS_IN_DATA); i++) {
        const struct group *group = &groups.items[i];
        struct row *row = table_add_row(document_table(document, &top_lines), &scope->origin);
        row->key = group->holding->block.stack;
        if (i < LINES_SHOWN)
            add_holder(scope, "line", i, phrase_group_line(scope->process, group).text, group->bytes, document);
        row_frame(row, scope->process, group->frame);
        put_amount(row, scope, group->bytes);
        row_text(row, category_name(group_main_category(group)));
    }
    array_clear(&groups);
}

static void say_caveats(const struct request *request, const struct scope *scope, const struct moment *moment,
                        struct document *document) {
    uint64_t preexisting = 0, guessed = 0, outside = outside_storage(scope);
    moment_each_holding (holding, moment) {
        if (holding->block.device != scope->device) continue;
        if (holding->block.marks & BLOCK_PREEXISTING) preexisting += holding->block.size;
        if (holding->block.marks & BLOCK_GUESSED && !holding->block.roles.count) guessed += holding->block.size;
    }
    if (preexisting)
        document_say(document, &scope->origin, SENTENCE_TEXT, "%s of it was live before recording began.",
                     request_size(request, preexisting).text);
    if (outside)
        document_say(document, &scope->origin, SENTENCE_TEXT,
                     "Not counted: %s of tensors whose storage bypasses the allocator, as mapped files' does.",
                     request_size(request, outside).text);
    if (guessed)
        document_say(document, &scope->origin, SENTENCE_TEXT,
                     "The pass never finished, so the categories of %s are inferred from earlier ones.",
                     request_size(request, guessed).text);
}

static bool build_scope(const struct request *request, const struct scope *scope, struct document *document,
                        struct error *error) {
    (void)error;
    const struct process *process = scope->process;
    if (!document_table(document, &devices)->rows.count) say_first_failures(request, document); /* once, and first */
    struct replay *replay = replay_open_after(process, scope->levels->peak.position);
    const struct moment *moment = replay_moment(replay);
    struct tuning tuning;
    tuning_find(&tuning, process, scope->survey, scope->device);
    struct steady_peaks peaks = steady_peaks_of(scope->survey, scope->levels);
    uint64_t steady = steady_peaks_of(scope->survey, tuning_levels(&tuning, scope->survey, scope->device)).later;
    add_device(scope, (struct steady_peaks){peaks.first, steady}, document);
    say_peak(request, process, scope->device, moment, scope->levels->has_reserved ? scope->levels->peak_reserved : 0,
             document);
    steady_peaks_say(request, process, scope->device, peaks, document);
    tuning_say(request, process, scope->device, &tuning, document);
    tuning_clear(&tuning);
    if (scope->device == process_main_device(process) || request->device != ANY)
        say_ending(request, process, &survey_of(process)->end, document);
    say_caveats(request, scope, moment, document);

    struct ownership *owned = ownership_gather(process, moment, scope->device);
    add_categories(scope, scope->root ? owned[scope->root].categories : moment->devices[scope->device].categories,
                   document);
    add_owners(scope, moment, document);
    add_lines(scope, moment, document);
    free(owned);
    replay_close(replay);
    findings_add_top(request, scope, request->render.format == FORMAT_TABLE, document);
    return true;
}

static void add_process(const struct process *process, struct document *document) {
    const struct survey *survey = survey_of(process);
    struct origin origin = process_origin(process, ANY);
    int64_t pid = catalog_fact_integer(process->catalog, FACT_PID, -1);
    struct row *row = table_add_row(document_table(document, &processes), &origin);
    row_maybe(row, pid >= 0, pid);
    row_text(row, ending_of(process)->name);
    row_integer(row, survey->completed_iterations);
    row_integer(row, (int64_t)process->trace->event_count);
    row_integer(row, (int64_t)survey->lost_events);
    row_text(row, ending_of(process)->exception);
    row_integer(row, survey->end.context.iteration);
    row_text(row, phase_name(survey->end.context.phase));
    row_text(row, node_name(process, survey->end.node));
    row_integer(row, (int64_t)survey->failure_count);
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct process_list list;
    if (!request_processes(request, &list, error)) return false;
    if (!format_is_for_people(request->render.format) || request->render.table)
        array_each (process, &list) add_process(*process, document);
    array_clear(&list);
    return true;
}

const struct report summary_report = {
    .name = "summary",
    .about = "How much, when, and held by what; the default report",
    .tables = {&devices, &categories, &processes, &top_modules, &top_lines, &advice_table},
    .build_scope = build_scope,
    .build = build,
};
