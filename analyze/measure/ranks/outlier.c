#include "analyze/measure/ranks/outlier.h"

#include "analyze/report/phrases.h"

enum { MOST_ROWS = 10, NOTABLE_PERCENT = 5, EXPLAINED_PERCENT = 80, MOST_PARTS = 3, MOST_LINES = 64 };

static const struct column columns[] = {
    {"module", COLUMN_PATH, "A module that owns more at the outlier's peak than at the typical rank's"},
    {"excess", COLUMN_CHANGE, "How much more"},
    {"at_peak", COLUMN_BYTES, "What it owns on the outlier"},
    {"typical", COLUMN_BYTES, "What it owns on the typical rank"},
    {"category", COLUMN_TEXT, "The category that differs most"},
};

const struct table_spec outlier_table = {"outlier", "Modules that make the difference", COLUMNS(columns),
                                         TABLE_OF_DEVICES};

/* A rank at its own peak. */
struct side {
    const struct scope *scope;
    struct replay *replay;
    struct ownership *owned;
};

struct part {
    uint32_t node;
    int64_t excess;
};

struct comparison {
    const struct tree *tree;
    struct side high, low;
    struct ownership *typical; /* by the outlier's nodes: ranks number their modules apart, so names join them */
    int64_t notable;
    ARRAY(struct part) parts;
};

static struct side open_side(const struct scope *scope) {
    struct side side = {scope, replay_open_after(scope->process, scope->levels->peak.position)};
    side.owned = ownership_gather(scope->process, replay_moment(side.replay), scope->device);
    return side;
}

static void close_side(struct side *side) {
    free(side->owned);
    replay_close(side->replay);
}

static uint64_t text_key(const char *text) { return map_hash(text, strlen(text)); }

static void match_modules(struct comparison *comparison) {
    const struct tree *tree = comparison->tree, *other = &comparison->low.scope->process->tree;
    struct map nodes = {0};
    for (size_t node = 0; node < other->nodes.count; node++)
        map_put(&nodes, text_key(other->nodes.items[node].name), node + 1);
    comparison->typical = memory_zeroed(tree->nodes.count, sizeof *comparison->typical);
    for (size_t node = 0; node < tree->nodes.count; node++) {
        uint64_t match = map_get(&nodes, text_key(tree->nodes.items[node].name));
        if (match) comparison->typical[node] = comparison->low.owned[match - 1];
    }
    map_clear(&nodes);
}

static int64_t excess_of(const struct comparison *comparison, uint32_t node) {
    return (int64_t)(comparison->high.owned[node].bytes - comparison->typical[node].bytes);
}

/* Lists the module, or else its children where they explain it: a few of them, or any number down to `depth`. */
static void choose(struct comparison *comparison, uint32_t node, unsigned depth) {
    const struct node *nodes = comparison->tree->nodes.items;
    int64_t excess = excess_of(comparison, node);
    double explained = 0;
    size_t notable = 0;
    if (excess < comparison->notable) return;
    for (uint32_t child = node + 1; child < nodes[node].end; child = nodes[child].end) {
        if (excess_of(comparison, child) < comparison->notable) continue;
        explained += (double)excess_of(comparison, child);
        notable++;
    }
    if (explained * 100 < (double)excess * EXPLAINED_PERCENT || (notable > MOST_PARTS && nodes[node].depth >= depth)) {
        *array_push(&comparison->parts) = (struct part){node, excess};
        return;
    }
    for (uint32_t child = node + 1; child < nodes[node].end; child = nodes[child].end) choose(comparison, child, depth);
}

static int largest_first(const void *first, const void *second) {
    const struct part *a = first, *b = second;
    return a->excess != b->excess ? COMPARE(b->excess, a->excess) : COMPARE(a->node, b->node);
}

static enum category widest_category(const uint64_t *high, const uint64_t *low) {
    enum category widest = 0;
    for (enum category category = 1; category < CATEGORY_COUNT; category++)
        if ((int64_t)(high[category] - low[category]) > (int64_t)(high[widest] - low[widest])) widest = category;
    return widest;
}

static void add_rows(struct comparison *comparison, unsigned depth, struct document *document) {
    const struct scope *scope = comparison->high.scope;
    const struct node *nodes = comparison->tree->nodes.items;
    uint32_t end = scope->root ? scope->root + 1 : (uint32_t)comparison->tree->nodes.count;
    for (uint32_t node = scope->root; node < end; node = nodes[node].end) choose(comparison, node, depth);
    array_sort(&comparison->parts, largest_first);
    for (size_t i = 0; i < MINIMUM(comparison->parts.count, MOST_ROWS); i++) {
        uint32_t node = comparison->parts.items[i].node;
        const struct ownership *high = &comparison->high.owned[node], *low = &comparison->typical[node];
        struct row *row = table_add_row(document_table(document, &outlier_table), &scope->origin);
        row->key = node;
        row_text(row, nodes[node].name);
        row_integer(row, comparison->parts.items[i].excess);
        row_integer(row, (int64_t)high->bytes);
        row_integer(row, (int64_t)low->bytes);
        row_text(row, category_name(widest_category(high->categories, low->categories)));
    }
}

static struct groups lines_of(const struct side *side) {
    struct groups lines = {0};
    groups_gather(&lines, side->scope->process, replay_moment(side->replay), side->scope->device, side->scope->root,
                  GROUP_BY_LINE);
    return lines;
}

/* The user's line whose blocks differ most. Returns by how much. */
static int64_t widest_line(const struct comparison *comparison, struct phrase *widest) {
    struct groups high = lines_of(&comparison->high), low = lines_of(&comparison->low);
    struct map typical = {0};
    int64_t most = 0;
    array_each (line, &low)
        map_put(&typical, text_key(phrase_group_line(comparison->low.scope->process, line).text),
                MAXIMUM(line->bytes, 1));
    for (size_t i = 0; i < MINIMUM(high.count, MOST_LINES); i++) {
        struct phrase line = phrase_group_line(comparison->high.scope->process, &high.items[i]);
        int64_t excess = (int64_t)(high.items[i].bytes - map_get(&typical, text_key(line.text)));
        if (excess <= most || !high.items[i].frame) continue;
        most = excess;
        *widest = line;
    }
    map_clear(&typical);
    array_clear(&high);
    array_clear(&low);
    return most;
}

static void say_difference(const struct request *request, const struct comparison *comparison,
                           struct document *document) {
    const struct scope *high = comparison->high.scope, *low = comparison->low.scope;
    const uint64_t *more = replay_moment(comparison->high.replay)->devices[high->device].categories;
    const uint64_t *less = replay_moment(comparison->low.replay)->devices[low->device].categories;
    enum category category = widest_category(more, less);
    struct buffer text = {0};
    buffer_print(&text, "Each at its own peak, rank %d has more than rank %d: %s of %s", high->process->rank,
                 low->process->rank, request_size(request, more[category] - less[category]).text,
                 category_name(category));
    struct phrase line;
    int64_t excess = widest_line(comparison, &line);
    if (excess >= comparison->notable)
        buffer_print(&text, ", and %s from %s", request_size(request, (uint64_t)excess).text, line.text);
    document_say(document, &high->origin, SENTENCE_TEXT, "%s.", buffer_text(&text));
    buffer_clear(&text);
}

void outlier_explain(const struct request *request, const struct scope *outlier, const struct scope *typical,
                     struct document *document) {
    struct comparison comparison = {&outlier->process->tree, open_side(outlier), open_side(typical)};
    uint64_t excess = outlier->levels->peak_allocated - typical->levels->peak_allocated;
    comparison.notable = (int64_t)MAXIMUM(excess / 100 * NOTABLE_PERCENT, 1);
    match_modules(&comparison);
    say_difference(request, &comparison, document);
    add_rows(&comparison, comparison.tree->nodes.items[outlier->root].depth + request->depth - 1, document);
    array_clear(&comparison.parts);
    free(comparison.typical);
    close_side(&comparison.high);
    close_side(&comparison.low);
}
