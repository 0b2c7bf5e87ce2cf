#include "analyze/commands/live.h"

#include "analyze/replay/stacks.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"

enum { DEFAULT_ROWS = 20, FRAMES_FOR_PEOPLE = 4, AMOUNT_COUNT = 3, STACK_COUNT = 2 };

#define AMOUNT_COLUMNS                                                                                                 \
    {"bytes", COLUMN_BYTES, "Live at that moment"}, {"blocks", COLUMN_INTEGER, "In how many blocks"}, {                \
        "percent", COLUMN_PERCENT, "Of all that is live on the device", COLUMN_MINOR                                   \
    }
#define LINE_COLUMNS                                                                                                   \
    {"file", COLUMN_PATH, "Where they were allocated; for backward, the forward call", COLUMN_DATA_ONLY},              \
        {"line", COLUMN_INTEGER, "The line in that file", COLUMN_DATA_ONLY},                                           \
        {"function", COLUMN_TEXT, "The function at that line", COLUMN_DATA_ONLY}, {                                    \
        "where", COLUMN_PATH, "Those three, in short", COLUMN_PEOPLE_ONLY                                              \
    }
#define OWNER_COLUMNS                                                                                                  \
    {"category", COLUMN_TEXT, "The category of most of the bytes"}, {                                                  \
        "module", COLUMN_PATH, "The deepest module that owns them all", COLUMN_HIDE_EMPTY | COLUMN_MINOR               \
    }

static const struct column line_columns[] = {AMOUNT_COLUMNS, LINE_COLUMNS, OWNER_COLUMNS};
static const struct column stack_columns[] = {
    AMOUNT_COLUMNS,
    {"stack", COLUMN_TEXT, "Every frame, innermost first, one a line", COLUMN_DATA_ONLY},
    {"frames", COLUMN_TEXT, "The innermost frames outside PyTorch", COLUMN_PEOPLE_ONLY},
    OWNER_COLUMNS,
};
static const struct column module_columns[] = {
    AMOUNT_COLUMNS,
    {"module", COLUMN_PATH, "Their owner, or its ancestor at --depth if that is given"},
    {"category", COLUMN_TEXT, "The category of most of the bytes"},
};
static const struct column category_columns[] = {AMOUNT_COLUMNS, {"category", COLUMN_TEXT, "Their category"}};
static const struct column block_columns[] = {
    AMOUNT_COLUMNS,
    LINE_COLUMNS,
    OWNER_COLUMNS,
    {"iteration", COLUMN_INTEGER, "In which the block was born; null if before recording began", COLUMN_MINOR},
    {"tensor", COLUMN_TEXT, "Its name and shape, where it has a role", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
};

static const struct table_spec by_line = {"live", NULL, COLUMNS(line_columns), TABLE_OF_DEVICES},
                               by_stack = {"live", NULL, COLUMNS(stack_columns), TABLE_OF_DEVICES},
                               by_module = {"live", NULL, COLUMNS(module_columns), TABLE_OF_DEVICES},
                               by_category = {"live", NULL, COLUMNS(category_columns), TABLE_OF_DEVICES},
                               by_block = {"live", NULL, COLUMNS(block_columns), TABLE_OF_DEVICES};

const struct live_grouping live_groupings[] = {
    [GROUP_BY_LINE] = {"line", &by_line, AMOUNT_COUNT},
    [GROUP_BY_CODE] = {"code", &by_line, AMOUNT_COUNT},
    [GROUP_BY_STACK] = {"stack", &by_stack, AMOUNT_COUNT + STACK_COUNT},
    [GROUP_BY_MODULE] = {"module", &by_module, AMOUNT_COUNT},
    [GROUP_BY_CATEGORY] = {"category", &by_category, AMOUNT_COUNT},
    [GROUP_BY_BLOCK] = {"block", &by_block, AMOUNT_COUNT},
};

static void put_stack(struct row *row, const struct process *process, uint32_t stack) {
    char *whole = stack_text(process, stack);
    row_text(row, stack ? whole : NULL);
    free(whole);
    struct buffer frames = {0};
    uint32_t frame = stack_code_frame(process, stack), user = stack_user_frame(process, stack);
    for (unsigned shown = 0; !shown || frame; shown++) {
        char *text = stack_frame_text(process, frame);
        buffer_print(&frames, "%s%s", shown ? " < " : "", text);
        free(text);
        /* The user's own is never left out. */
        frame = shown + 2 < FRAMES_FOR_PEOPLE ? stack_code_caller(process, frame) : user < frame ? user : 0;
    }
    row_text(row, buffer_text(&frames));
    buffer_clear(&frames);
}

void live_put_origin(struct row *row, const struct process *process, const struct group *group,
                     enum grouping grouping) {
    const struct block *block = &group->holding->block;
    if (grouping == GROUP_BY_MODULE) row_text(row, process->tree.nodes.items[group->key].name);
    if (grouping <= GROUP_BY_CODE || grouping == GROUP_BY_BLOCK) {
        row_frame(row, process, group->frame);
        row_text(row, phrase_group_line(process, group).text);
    }
    row_text(row, category_name(group_main_category(group)));
    if (grouping == GROUP_BY_MODULE || grouping == GROUP_BY_CATEGORY) return;
    row_text(row, node_name(process, group->common));
    if (grouping != GROUP_BY_BLOCK) return;
    row_maybe(row, !(block->marks & BLOCK_PREEXISTING), block->iteration);
    row_text(row, group->share.label ? catalog_string(process->catalog, group->share.label) : NULL);
}

static bool read_top(const struct request *request, size_t *top, struct error *error) {
    const char *text = arguments_value(request->arguments, "top");
    int64_t number = request_shows_all(request) ? INT64_MAX : DEFAULT_ROWS;
    if (text && (!text_to_integer(text, &number) || number < 1))
        return error_set(error, "--top takes a whole number from 1, not '%s'", text);
    *top = (size_t)number;
    return true;
}

static bool build(const struct request *request, const struct scope *scope, struct document *document,
                  struct error *error) {
    const char *by = arguments_value(request->arguments, "by");
    enum grouping grouping = GROUP_BY_LINE;
    for (size_t i = 0; by && i < COUNT_OF(live_groupings); i++)
        if (!strcmp(by, live_groupings[i].name)) grouping = (enum grouping)i;
    uint64_t position;
    size_t top = 0;
    if (!read_top(request, &top, error) ||
        !scope_position(scope, arguments_value(request->arguments, "at"), &position, error))
        return false;

    struct replay *replay = replay_open_after(scope->process, position);
    const struct moment *moment = replay_moment(replay);
    struct groups groups = {0};
    if (arguments_value(request->arguments, "depth"))
        groups.depth = scope->process->tree.nodes.items[scope->root].depth + request->depth - 1;
    groups_gather(&groups, scope->process, moment, scope->device, scope->root, grouping);
    say_moment(request, scope, moment, document);
    struct table *table = document_table(document, live_groupings[grouping].table);
    uint64_t rest = 0;
    for (size_t i = 0; i < groups.count; i++) {
        const struct group *group = &groups.items[i];
        rest += i < top ? 0 : group->bytes;
        if (i >= top) continue;
        struct row *row = table_add_row(table, &scope->origin);
        row_integer(row, (int64_t)group->bytes);
        row_integer(row, (int64_t)group->blocks);
        row_number(row, 100.0 * (double)group->bytes / (double)moment->devices[scope->device].allocated);
        if (grouping == GROUP_BY_STACK) put_stack(row, scope->process, group->holding->block.stack);
        live_put_origin(row, scope->process, group, grouping);
    }
    if (groups.count > top)
        document_say(document, &scope->origin, SENTENCE_NOTE, "%zu more row%s %s; --top N shows more.",
                     groups.count - top, groups.count - top == 1 ? " holds" : "s hold",
                     request_size(request, rest).text);
    array_clear(&groups);
    replay_close(replay);
    return true;
}

static const struct option_spec options[] = {
    AT_OPTION,
    {"by", 0, "WHAT", "Add up by your own line (the default), the innermost line outside PyTorch (code), and so on",
     GROUPING_CHOICES},
    {"top", 0, "N", "Only the N largest rows (default: 20 for people, and all for data)"},
};

const struct report live_report = {
    .name = "live",
    .about = "What was in memory at one moment, and where it came from",
    .description = "The table `live` has bytes, blocks and percent; then file, line and function, or stack, module or "
                   "category, as --by says.",
    .options = options,
    .option_count = COUNT_OF(options),
    .build_scope = build,
};
