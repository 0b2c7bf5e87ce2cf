#include "analyze/replay/groups.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"

static const struct column columns[] = {
    {"module", COLUMN_TREE, "Module, by its path from the root"},
    {"depth", COLUMN_INTEGER, "1 for a root, or for the module that --root names", COLUMN_DATA_ONLY},
    {"calls", COLUMN_INTEGER, "Forward calls, without recomputations", COLUMN_MINOR},
    {"at_peak", COLUMN_BYTES, "Held by this module and its children when the device peaked"},
    {"peak_during", COLUMN_BYTES, "The device's highest total while this module or a child ran", COLUMN_VARIES},
    {"peak_owned", COLUMN_BYTES, "The most that this module and its children held at once"},
    CATEGORY_COLUMNS,
    {"class", COLUMN_TEXT, "The module's class", COLUMN_DATA_ONLY},
    {"compiled", COLUMN_BOOLEAN, "It runs as one compiled region, so its children make no calls", COLUMN_DATA_ONLY},
};

static const struct table_spec table = {"modules", NULL, COLUMNS(columns), TABLE_OF_DEVICES};

static void add_row(const struct scope *scope, uint32_t index, unsigned depth, const struct ownership *owned,
                    struct document *document) {
    const struct node *node = &scope->process->tree.nodes.items[index];
    const struct node_activity *activity = &scope->survey->nodes[index];
    bool compiled = node->flags & MODULE_COMPILED;
    struct row *row = table_add_row(document_table(document, &table), &scope->origin);
    char *label = text_format("%s%s", depth == 1 ? node->name : node->label, compiled ? " (compiled)" : "");
    row_label(row, label, depth);
    free(label);
    row->key = index;
    row_text(row, node->name);
    row_integer(row, depth);
    row_maybe(row, index != NODE_NONE, (int64_t)activity->calls);
    row_integer(row, (int64_t)owned->bytes);
    row_maybe(row, activity->ran || index == NODE_NONE, (int64_t)scope->levels->nodes[index].during);
    row_integer(row, (int64_t)scope->levels->nodes[index].owned);
    row_categories(row, owned->categories);
    row_text(row, index ? node->class_name : NULL);
    row_integer(row, compiled);
}

/* A model that never runs and holds nothing here, such as a copy on the meta device, would only be noise. */
static bool takes_part(const struct scope *scope, uint32_t node) {
    uint32_t root = tree_ancestor(&scope->process->tree, node, 1);
    return survey_of(scope->process)->nodes[root].ran || scope->levels->nodes[root].owned;
}

static bool build(const struct request *request, const struct scope *scope, struct document *document,
                  struct error *error) {
    const struct process *process = scope->process;
    const char *at = arguments_value(request->arguments, "at");
    uint64_t position;
    if (!scope_position(scope, at, &position, error)) return false;
    struct replay *replay = replay_open_after(process, position);
    const struct moment *moment = replay_moment(replay);
    say_moment(request, scope, moment, document);

    struct ownership *owned = ownership_gather(process, moment, scope->device);
    const struct node *nodes = process->tree.nodes.items;
    uint32_t end = scope->root ? nodes[scope->root].end : (uint32_t)process->tree.nodes.count;
    for (uint32_t node = MAXIMUM(scope->root, 1); node < end; node++) {
        unsigned depth = nodes[node].depth - nodes[scope->root].depth + 1;
        if (depth <= request->depth && (scope->root || takes_part(scope, node)))
            add_row(scope, node, depth, &owned[node], document);
    }
    if (!scope->root) add_row(scope, NODE_NONE, 1, &owned[NODE_NONE], document);
    if (process->tree.nodes.count == 1)
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "This trace names no modules. Record a run that calls an nn.Module with `memcap -- python ...`.");
    free(owned);
    replay_close(replay);
    return true;
}

static const struct option_spec options[] = {AT_OPTION};

const struct report modules_report = {
    .name = "modules",
    .about = "Peaks by module depth",
    .description =
        "Only at_peak adds up: the rows of depth 1 sum to the device's peak, and each row's categories sum to "
        "its at_peak. With --at, those columns are of that moment instead.",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = {&table},
    .build_scope = build,
};
