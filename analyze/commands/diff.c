#include "analyze/measure/comparison.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"

enum { ROWS_FOR_PEOPLE = 8 };

#define AMOUNT_COLUMNS                                                                                                 \
    {"before", COLUMN_BYTES, "At the first one's peak"}, {"after", COLUMN_BYTES, "At the second one's"}, {             \
        "change", COLUMN_CHANGE, "The second less the first"                                                           \
    }

static const struct column peak_columns[] = {
    AMOUNT_COLUMNS,
    {"reserved_before", COLUMN_BYTES, "The first one's reserved peak"},
    {"reserved_after", COLUMN_BYTES, "The second one's"},
};
static const struct column category_columns[] = {{"category", COLUMN_TEXT, "What the memory is for"}, AMOUNT_COLUMNS};
static const struct column module_columns[] = {{"module", COLUMN_PATH, "The owner, or its ancestor at --depth"},
                                               AMOUNT_COLUMNS};
static const struct column line_columns[] = {SOURCE_COLUMNS, AMOUNT_COLUMNS};

static const struct table_spec peaks_table = {"peaks", NULL, COLUMNS(peak_columns), TABLE_OF_DEVICES | TABLE_DATA_ONLY};
static const struct table_spec aspect_tables[] = {
    [ASPECT_CATEGORY] = {"categories", NULL, COLUMNS(category_columns), TABLE_OF_DEVICES},
    [ASPECT_MODULE] = {"modules", NULL, COLUMNS(module_columns), TABLE_OF_DEVICES},
    [ASPECT_LINE] = {"lines", NULL, COLUMNS(line_columns), TABLE_OF_DEVICES},
};

struct side {
    struct request request;
    struct scopes scopes;
    char *name;
};

static void put_amounts(struct row *row, const struct change *change) {
    row_integer(row, (int64_t)change->bytes[0]);
    row_integer(row, (int64_t)change->bytes[1]);
    row_integer(row, change_amount(change));
}

static void add_changes(const struct request *request, const struct scope *scope, enum aspect aspect,
                        const struct changes *changes, struct document *document) {
    bool folds = !request_shows_all(request);
    size_t shown = folds ? MINIMUM(changes->count, ROWS_FOR_PEOPLE) : changes->count;
    bool tells_nothing = aspect == ASPECT_MODULE && changes->count == 1 && scope->process->tree.nodes.count == 1;
    for (size_t i = 0; i < shown; i++) {
        const struct change *change = &changes->items[i];
        struct row *row = table_add_row(document_table(document, &aspect_tables[aspect]), &scope->origin);
        row->data_only = tells_nothing;
        row_text(row, aspect == ASPECT_LINE && change->preexisting ? BEFORE_RECORDING : change->name);
        if (aspect == ASPECT_LINE) row_frame(row, change->process, change->frame);
        put_amounts(row, change);
    }
    if (shown < changes->count)
        document_say(document, &scope->origin, SENTENCE_NOTE, "--unfold lists all %zu %s that changed.", changes->count,
                     aspect_tables[aspect].name);
}

static void say_peaks(const struct side *sides, const struct scope *before, const struct scope *after,
                      struct document *document) {
    const struct request *request = &sides[1].request;
    uint64_t from = before->levels->peak_allocated, to = after->levels->peak_allocated;
    uint64_t by = MAXIMUM(from, to) - MINIMUM(from, to);
    if (!by)
        document_say(document, &after->origin, SENTENCE_LEAD, "The peak on %s is %s in both %s and %s.",
                     device_name(after->device), request_size(request, to).text, sides[0].name, sides[1].name);
    else
        document_say(document, &after->origin, SENTENCE_LEAD,
                     "The peak on %s %s by %s (%s), from %s in %s to %s in %s.", device_name(after->device),
                     to > from ? "rose" : "fell", request_size(request, by).text, phrase_percent(by, from).text,
                     request_size(request, from).text, sides[0].name, request_size(request, to).text, sides[1].name);
    const struct instant *was = &before->levels->peak, *is = &after->levels->peak;
    if (process_knows_phases(before->process) && process_knows_phases(after->process) &&
        was->context.phase != is->context.phase)
        document_say(document, &after->origin, SENTENCE_TEXT,
                     "It moved from %s to %s, so different things are live at it.",
                     phrase_instant(before->process, was).text, phrase_instant(after->process, is).text);
    struct row *row = table_add_row(document_table(document, &peaks_table), &after->origin);
    put_amounts(row, &(struct change){.bytes = {from, to}});
    row_maybe(row, before->levels->has_reserved, (int64_t)before->levels->peak_reserved);
    row_maybe(row, after->levels->has_reserved, (int64_t)after->levels->peak_reserved);
}

static void compare(const struct side *sides, const struct scope *before, const struct scope *after,
                    struct document *document) {
    const struct request *request = &sides[1].request;
    struct comparison comparison;
    comparison_make(&comparison, before, after, request->depth);
    say_peaks(sides, before, after, document);
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        add_changes(request, after, aspect, &comparison.aspects[aspect], document);
    report_warn_unlike(before, after, document);
    report_warn(before->process, true, document);
    report_warn(after->process, true, document);
    comparison_clear(&comparison);
}

/* People get the worst process's devices. */
static bool compare_sides(const struct side *sides, struct document *document, struct error *error) {
    const struct request *request = &sides[1].request;
    bool folds = !request_shows_all(request);
    const struct process *first = NULL;
    array_each (after, &sides[1].scopes) {
        const struct scope *before = comparison_partner(after, sides[0].scopes.items, sides[0].scopes.count);
        if (!before) continue;
        if (folds && first && first != after->process) {
            document_say(document, NULL, SENTENCE_NOTE,
                         "That is rank %d, the highest; --rank R or --unfold shows others.", first->rank);
            break;
        }
        first = after->process;
        compare(sides, before, after, document);
    }
    return first || error_set(error, "the two have no rank and device in common; choose one with --rank and --device");
}

/* Two iterations are `--iteration N --iteration M`, or for one trace `--iteration N-M`. */
static bool choose_iterations(struct side *sides, const struct request *request, struct error *error) {
    int64_t chosen[2];
    size_t count = 0;
    if (request->arguments)
        array_each (option, &request->arguments->options) {
            if (strcmp(option->name, "iteration") != 0) continue;
            if (count == 2) return error_set(error, "diff compares two iterations, and more were given");
            if (!text_to_integer(option->value, &chosen[count]) || chosen[count] < 0 || chosen[count] > UINT32_MAX)
                break;
            count++;
        }
    if (count < 2 && request->path_count == 2) return true;
    if (count < 2 && request->first_iteration == request->last_iteration)
        return error_set(error,
                         "diff takes two traces, or one and two iterations: diff TRACE --iteration 2 --iteration 5");
    for (int side = 0; side < 2; side++) {
        int64_t number = count == 2 ? chosen[side] : side ? request->last_iteration : request->first_iteration;
        sides[side].request.first_iteration = sides[side].request.last_iteration = number;
    }
    return true;
}

static bool open_side(struct side *side, const char *const *path, struct run *shared, struct error *error) {
    struct request *request = &side->request;
    request->run = shared ? shared : run_open(path, 1, request->progress, error);
    if (!request->run) return false;
    if (request->first_iteration == ANY || request->first_iteration != request->last_iteration)
        side->name = memory_string(*path);
    else if (request->path_count == 1)
        side->name = text_format("iteration %lld", (long long)request->first_iteration);
    else
        side->name = text_format("iteration %lld of %s", (long long)request->first_iteration, *path);
    return request_scopes(request, NULL, &side->scopes, error);
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    if (!request->path_count || request->path_count > 2)
        return error_set(error, "diff takes two traces, or one and two iterations, and %zu were given",
                         request->path_count);
    struct side sides[2] = {{*request}, {*request}};
    sides[0].request.run = sides[1].request.run = NULL;
    bool alone = request->path_count == 1;
    bool built = choose_iterations(sides, request, error) && open_side(&sides[0], request->paths, NULL, error) &&
                 open_side(&sides[1], request->paths + !alone, alone ? sides[0].request.run : NULL, error) &&
                 compare_sides(sides, document, error);
    document_set_host(document, NULL); /* the two may differ, and the document outlives both runs */
    for (int side = 0; side < 2; side++) {
        scopes_clear(&sides[side].scopes);
        free(sides[side].name);
    }
    if (!alone) run_close(sides[1].request.run);
    run_close(sides[0].request.run);
    return built;
}

const struct report diff_report = {
    .name = "diff",
    .about = "What changed at the peak, between two traces or two iterations",
    .usage = "BEFORE AFTER [OPTION...]",
    .description = "To compare two iterations of one trace:\n\n  memreport diff TRACE --iteration 2 --iteration 5",
    .tables = {&peaks_table, &aspect_tables[ASPECT_CATEGORY], &aspect_tables[ASPECT_MODULE],
               &aspect_tables[ASPECT_LINE]},
    .build = build,
    .opens_traces = true,
};
