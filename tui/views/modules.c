/* The module tree, with what each module owns at the cursor. */
#include "tui/views/view.h"

#include "analyze/report/phrases.h"
#include "formats/base/text.h"

#define OWN_COLUMNS                                                                                                    \
    {"module", COLUMN_TREE, "Module, by its path from the root"}, {                                                    \
        "at_cursor", COLUMN_BYTES, "Held by this module and its children at the cursor"                                \
    }
#define RUN_COLUMNS                                                                                                    \
    {"at_peak", COLUMN_BYTES, "The same, when the device peaked"},                                                     \
        {"peak_during", COLUMN_BYTES, "The device's highest total while this module or a child ran"},                  \
        {"peak_owned", COLUMN_BYTES, "The most that this module and its children held at once"},                       \
        {"calls", COLUMN_INTEGER, "Forward calls, without recomputations", COLUMN_MINOR}, CATEGORY_COLUMNS, {          \
        "class", COLUMN_TEXT, "The module's class", COLUMN_MINOR | COLUMN_HIDE_EMPTY                                   \
    }

static const struct column plain_columns[] = {OWN_COLUMNS, RUN_COLUMNS};
static const struct column marked_columns[] = {
    OWN_COLUMNS,
    {"change", COLUMN_CHANGE, "From the mark to the cursor"},
    {"at_mark", COLUMN_BYTES, "Held at the mark"},
    RUN_COLUMNS,
};

static const struct table_spec plain_table = {"modules", NULL, COLUMNS(plain_columns), TABLE_OF_DEVICES},
                               marked_table = {"modules", NULL, COLUMNS(marked_columns), TABLE_OF_DEVICES};

struct state {
    bool marked;
    uint32_t root;
};

static void add_row(struct table *table, const struct scene *scene, uint32_t index, unsigned depth,
                    const struct ownership *now, const struct ownership *marked) {
    const struct subject *subject = &scene->subject;
    const struct survey *survey = subject->survey;
    const struct node *node = &subject->process->tree.nodes.items[index];
    struct node_activity activity = survey ? survey->nodes[index] : (struct node_activity){0};
    struct node_peaks peaks = survey ? survey->devices[subject->device]->nodes[index] : (struct node_peaks){0};
    struct origin origin = scene_origin(scene);
    struct row *row = table_add_row(table, &origin);
    char *label =
        text_format("%s%s", depth == 1 ? node->name : node->label, node->flags & MODULE_COMPILED ? " (compiled)" : "");
    row_label(row, label, depth);
    free(label);
    row->key = index;
    row_text(row, node->name);
    row_integer(row, (int64_t)now[index].bytes);
    if (marked) {
        row_integer(row, (int64_t)(now[index].bytes - marked[index].bytes));
        row_integer(row, (int64_t)marked[index].bytes);
    }
    row_integer(row, (int64_t)subject->at_peak[index].bytes);
    row_maybe(row, survey && (activity.ran || index == NODE_NONE), (int64_t)peaks.during);
    row_maybe(row, survey, (int64_t)peaks.owned);
    row_maybe(row, survey && index != NODE_NONE, (int64_t)activity.calls);
    row_categories(row, now[index].categories);
    row_text(row, index ? node->class_name : "");
}

/* As in memreport, a model that never runs and holds nothing here is left out. */
static bool takes_part(const struct subject *subject, uint32_t node, const struct ownership *now) {
    const struct survey *survey = subject->survey;
    uint32_t root = tree_ancestor(&subject->process->tree, node, 1);
    if (survey) return survey->nodes[root].ran || survey->devices[subject->device]->nodes[root].owned;
    return now[root].bytes || subject->at_peak[root].bytes;
}

static void update(struct scene *scene, struct pane *pane) {
    struct subject *subject = &scene->subject;
    struct state *state = pane->state;
    if (!pane->sheet.depth) pane->sheet.depth = scene->request.depth;
    if (pane->sheet.depth != scene->request.depth) sheet_set_depth(&pane->sheet, scene->request.depth);
    if (!pane_renew(pane, scene, FOLLOWS_CURSOR, *scene->root != 0)) return;
    const struct tree *tree = &subject->process->tree;
    if (!*scene->root || !tree_find(tree, scene->root, &state->root, NULL)) state->root = NODE_NONE;

    const struct probe *mark = subject_mark(subject);
    const struct moment *moment = subject_cursor(subject)->moment;
    struct ownership *now = ownership_gather(subject->process, moment, subject->device);
    struct ownership *marked = mark ? ownership_gather(subject->process, mark->moment, subject->device) : NULL;
    struct table *table = document_table(&pane->document, mark ? &marked_table : &plain_table);
    unsigned above = tree->nodes.items[state->root].depth - 1;
    for (uint32_t node = 1; node < tree->nodes.count; node++)
        if (state->root ? tree_contains(tree, state->root, node) : takes_part(subject, node, now))
            add_row(table, scene, node, tree->nodes.items[node].depth - above, now, marked);
    if (!state->root) add_row(table, scene, NODE_NONE, 1, now, marked);
    free(now);
    free(marked);

    if (!pane->sheet.sort_name || state->marked != subject->has_mark) {
        pane->sheet.sort_name = mark ? "change" : "at_cursor";
        pane->sheet.ascending = false;
    }
    state->marked = subject->has_mark;
    pane->sheet.bar_name = "at_cursor";
    sheet_show(&pane->sheet, table);
}

static void draw_selected(const struct scene *scene, const struct sheet *sheet, struct area area) {
    const struct row *row = sheet_selected(sheet);
    const struct node *node = &scene->subject.process->tree.nodes.items[row->key];
    const struct cell *cells = &row->cells[table_column(row->spec, category_name(CATEGORY_PARAMETER))];
    uint64_t categories[CATEGORY_COUNT];
    for (size_t i = 0; i < CATEGORY_COUNT; i++) categories[i] = (uint64_t)cells[i].integer;
    struct pen pen = pen_at(area, 0);
    pen_print(&pen, STYLE_FAINT, "%s ", glyph("──", "--"));
    pen_text(&pen, STYLE_BOLD, node->name);
    if (node->depth > 1) pen_print(&pen, STYLE_PLAIN, " (%s)", node->class_name);
    pen_text(&pen, STYLE_PLAIN, " ");
    pen_repeat(&pen, STYLE_FAINT, glyph("─", "-"), pen_room(&pen));
    pen = pen_at(area, 1);
    pen_print(&pen, STYLE_FAINT, " %s", row->cells[1].integer ? unit_name(sheet->unit) : "Holds nothing at the cursor");
    draw_split(&pen, categories, sheet->unit);
}

static void draw(struct scene *scene, struct pane *pane, struct area area) {
    scene_draw_strip(scene, &area);
    struct area selected = area_take_bottom(&area, area.height > 5 ? 2 : 0);
    sheet_draw(&pane->sheet, area, scene->request.render.unit);
    draw_selected(scene, &pane->sheet, selected);
    area_take_top(&area, 2);
    if (scene->subject.process->tree.nodes.count == 1)
        draw_notice(area, "This trace names no modules. The Live view shows where the memory was allocated.");
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    if (action == ACTION_BACK) {
        if (!sheet_leave(&pane->sheet)) *scene->root = 0;
        return true;
    }
    if (action != ACTION_OPEN && action != ACTION_BLOCKS) return false;
    if (action == ACTION_OPEN && sheet_toggle(&pane->sheet)) return true;
    uint32_t node = (uint32_t)sheet_selected(&pane->sheet)->key;
    scene->focus = (struct focus){.has_node = true, .node = node};
    scene->next_view = &live_view;
    return true;
}

const struct view modules_view = {
    .name = "Modules",
    .hints = {ACTION_OPEN, ACTION_BLOCKS, ACTION_DEPTH, ACTION_SORT, ACTION_SEARCH, ACTION_LEFT, ACTION_MARK,
              ACTION_SAVE},
    .state_size = sizeof(struct state),
    .update = update,
    .draw = draw,
    .act = act,
};
