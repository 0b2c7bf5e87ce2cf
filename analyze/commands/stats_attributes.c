#include "analyze/commands/stats_attributes.h"

#include "analyze/report/phrases.h"
#include "formats/base/text.h"

#include <inttypes.h>

enum { LEVEL = COLUMN_HIDE_EMPTY | COLUMN_MINOR | COLUMN_VARIES };

static const struct column columns[] = {
    {"module", COLUMN_TREE, "Module, by its path from the root"},
    {"function", COLUMN_TEXT, "The profiled function in which it ran"},
    {"call", COLUMN_INTEGER, "Which call of that function, from 1"},
    {"saved_activation_bytes", COLUMN_BYTES, "Saved for backward in its last forward: each storage once, no weights"},
    {"npp_diff", COLUMN_BYTES, "The same, but counting duplicates and views of weights"},
    {"rss_diff", COLUMN_CHANGE, "Growth of the process's RSS, summed over its forwards in the call", COLUMN_VARIES},
    {"npp_pre_forward", COLUMN_BYTES, "The counter of packed bytes before its last forward", LEVEL},
    {"npp_post_forward", COLUMN_BYTES, "That counter after it", LEVEL},
    {"rss_pre_forward", COLUMN_BYTES, "The process's RSS before its last forward", LEVEL},
    {"rss_post_forward", COLUMN_BYTES, "The process's RSS after it", LEVEL},
    {"other_attributes", COLUMN_TEXT, "The rest of save_hook_attrs, as name=value", COLUMN_HIDE_EMPTY},
};

enum { FIRST_FIGURE = 3, FIGURE_COUNT = COUNT_OF(columns) - FIRST_FIGURE - 1 };

const struct table_spec attributes_table = {"module_attributes", "Modules' attributes", COLUMNS(columns)};

struct sample {
    const struct collected_call *call;
    uint32_t node;
    size_t order;
    struct cell figures[FIGURE_COUNT];
    char *others;
};

struct gatherer {
    const struct profile *profile;
    uint32_t root;
    unsigned deepest;
    const struct collected_call **shown; /* by function; NULL for every call */
    ARRAY(struct sample) samples;
    bool has_deeper;
};

static void take_field(struct sample *sample, const struct record_field *field, struct buffer *others) {
    int figure = table_column(&attributes_table, field->name) - FIRST_FIGURE;
    if (figure >= 0 && figure < FIGURE_COUNT && field->type == RECORD_INTEGER) {
        sample->figures[figure] = (struct cell){true, .integer = field->integer};
        return;
    }
    buffer_print(others, "%s%s=", others->size ? ", " : "",
                 field->name + (text_starts_with(field->name, JSON_PREFIX) ? strlen(JSON_PREFIX) : 0));
    switch (field->type) {
    case RECORD_INTEGER: buffer_print(others, "%" PRId64, field->integer); break;
    case RECORD_NUMBER: buffer_print(others, "%g", field->number); break;
    default: buffer_print(others, "%s", field->text);
    }
}

static bool take_sample(const struct record *record, void *context) {
    struct gatherer *gatherer = context;
    const struct tree *tree = &gatherer->profile->process->tree;
    struct sample sample = {profile_call_of(gatherer->profile, record),
                            tree_node_of(tree, (uint32_t)record_integer(record, "@module", 0)),
                            gatherer->samples.count};
    if (!sample.call || !sample.node || !tree_contains(tree, gatherer->root, sample.node)) return true;
    if (gatherer->shown && gatherer->shown[sample.call->function] != sample.call) return true;
    if (tree->nodes.items[sample.node].depth > gatherer->deepest) return gatherer->has_deeper = true;
    struct buffer others = {0};
    for (size_t i = 0; i < record->field_count; i++)
        if (*record->fields[i].name != '@') take_field(&sample, &record->fields[i], &others);
    sample.others = buffer_text(&others);
    *array_push(&gatherer->samples) = sample;
    return true;
}

static int in_tree_order(const void *first, const void *second) {
    const struct sample *a = first, *b = second;
    if (a->call != b->call) return COMPARE(a->call, b->call);
    return a->node != b->node ? COMPARE(a->node, b->node) : COMPARE(a->order, b->order);
}

static struct row *start_row(const struct gatherer *gatherer, const struct collected_call *call, uint32_t node,
                             struct document *document) {
    const struct process *process = gatherer->profile->process;
    const struct node *about = &process->tree.nodes.items[node];
    struct origin origin = process_origin(process, ANY);
    struct row *row = table_add_row(document_table(document, &attributes_table), &origin);
    row->key = node;
    row_label(row, node == gatherer->root ? about->name : about->label, about->depth);
    row_text(row, about->name);
    row_text(row, call_name(gatherer->profile, call));
    row_integer(row, call->number);
    return row;
}

/* A container is never called, and still needs a line above its children. `previous` has the last row. */
static void add_containers(const struct gatherer *gatherer, const struct sample *sample, uint32_t previous,
                           struct document *document) {
    const struct tree *tree = &gatherer->profile->process->tree;
    for (unsigned depth = tree->nodes.items[gatherer->root].depth; depth < tree->nodes.items[sample->node].depth;
         depth++) {
        uint32_t ancestor = tree_ancestor(tree, sample->node, depth);
        if (ancestor > previous) start_row(gatherer, sample->call, ancestor, document)->people_only = true;
    }
}

static void add_rows(const struct gatherer *gatherer, struct document *document) {
    const struct sample *previous = NULL;
    array_each (sample, &gatherer->samples) {
        uint32_t above = previous && previous->call == sample->call ? previous->node : NODE_NONE;
        if (above == sample->node) continue; /* a wrapper, and the module inside it */
        add_containers(gatherer, sample, above, document);
        struct row *row = start_row(gatherer, sample->call, sample->node, document);
        for (size_t i = 0; i < FIGURE_COUNT; i++) row_maybe(row, sample->figures[i].known, sample->figures[i].integer);
        row_text(row, sample->others);
        previous = sample;
    }
}

void attributes_add(const struct request *request, const struct profile *profile, struct document *document) {
    const struct tree *tree = &profile->process->tree;
    struct gatherer gatherer = {profile};
    if (request->root && *request->root && !tree_find(tree, request->root, &gatherer.root, NULL)) return;
    gatherer.deepest = tree->nodes.items[gatherer.root].depth + request->depth - 1;
    if (!request_shows_all(request)) {
        gatherer.shown = memory_zeroed(profile->functions.count, sizeof *gatherer.shown);
        array_each (call, &profile->calls) {
            if (call_ended(call)) gatherer.shown[call->function] = call;
        }
    }
    trace_process_records(profile->process->trace, TOPIC_MODULE, take_sample, &gatherer);
    array_sort(&gatherer.samples, in_tree_order);
    add_rows(&gatherer, document);
    if (gatherer.has_deeper) document_say(document, NULL, SENTENCE_NOTE, "A greater --depth shows more modules.");
    array_each (sample, &gatherer.samples) free(sample->others);
    array_clear(&gatherer.samples);
    free(gatherer.shown);
}
