/* The blocks at the cursor, added up by where they came from or whose they are. */
#include "tui/views/view.h"

#include "analyze/commands/live.h"
#include "analyze/replay/stacks.h"
#include "analyze/report/phrases.h"

#include <inttypes.h>

enum { GROUPING_COUNT = COUNT_OF(live_groupings), FRAMES_SHOWN = 8 };

struct state {
    enum grouping chosen, grouping; /* they differ inside a segment */
    struct focus focus;
    bool marked;
    struct groups now, before;
    uint64_t bytes;
    /* The columns depend on the grouping and the mark. */
    struct column columns[SHEET_MOST_COLUMNS];
    struct table_spec spec;
};

static void add_column(struct state *state, const char *name, enum column_type type, unsigned flags) {
    state->columns[state->spec.column_count++] = (struct column){name, type, "", flags};
}

static void choose_columns(struct state *state) {
    enum grouping grouping = state->grouping;
    state->spec = (struct table_spec){"live", NULL, state->columns, 0, TABLE_OF_DEVICES};
    add_column(state, "bytes", COLUMN_BYTES, 0);
    if (state->marked) add_column(state, "change", COLUMN_CHANGE, 0);
    add_column(state, "blocks", COLUMN_INTEGER, grouping == GROUP_BY_BLOCK ? COLUMN_DATA_ONLY : 0);
    if (grouping == GROUP_BY_STACK) add_column(state, "stack", COLUMN_TEXT, 0);
    const struct live_grouping *shared = &live_groupings[grouping];
    for (size_t i = shared->first_origin; i < shared->table->column_count; i++)
        state->columns[state->spec.column_count++] = shared->table->columns[i];
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        add_column(state, category_name(category), COLUMN_BYTES, COLUMN_DATA_ONLY);
}

/* Innermost first, by file name alone, and without PyTorch's own frames. */
static void put_frames(struct row *row, const struct process *process, uint32_t stack) {
    struct buffer text = {0};
    uint32_t frame = stack_code_frame(process, stack);
    for (unsigned shown = 0; frame && shown < FRAMES_SHOWN; shown++) {
        struct source_line line = stack_frame_line(process, frame);
        buffer_print(&text, "%s%s:%u", shown ? " < " : "", path_base_name(line.file), line.line);
        frame = stack_code_caller(process, frame);
    }
    row_text(row, stack ? buffer_text(&text) : "(no stack)");
    buffer_clear(&text);
}

/* A group that is `gone` is one of the mark's. */
static void add_row(const struct scene *scene, struct pane *pane, const struct group *group, uint64_t before,
                    bool gone) {
    static const struct group nothing;
    struct state *state = pane->state;
    const struct group *now = gone ? &nothing : group;
    struct origin origin = scene_origin(scene);
    struct row *row = table_add_row(document_table(&pane->document, &state->spec), &origin);
    row->key = group->key;
    row_integer(row, (int64_t)now->bytes);
    if (state->marked) row_integer(row, (int64_t)(now->bytes - before));
    row_integer(row, (int64_t)now->blocks);
    if (state->grouping == GROUP_BY_STACK) put_frames(row, scene->subject.process, group->holding->block.stack);
    live_put_origin(row, scene->subject.process, group, state->grouping);
    row_categories(row, now->categories);
    state->bytes += now->bytes;
}

static void gather(struct groups *groups, const struct scene *scene, const struct probe *probe,
                   enum grouping grouping) {
    const struct focus *focus = &scene->focus;
    groups->count = 0;
    if (!probe) return;
    groups->ownerless = focus->has_node && focus->node == NODE_NONE;
    groups_gather(groups, scene->subject.process, probe->moment, scene->subject.device, focus->node, grouping);
    size_t kept = 0;
    array_each (group, groups) {
        if (!focus->size || group->holding->block.address - focus->address < focus->size)
            groups->items[kept++] = *group;
    }
    groups->count = kept;
}

static void fill(struct scene *scene, struct pane *pane) {
    struct state *state = pane->state;
    gather(&state->now, scene, subject_cursor(&scene->subject), state->grouping);
    gather(&state->before, scene, subject_mark(&scene->subject), state->grouping);
    struct map before = {0};
    array_each (group, &state->before) map_put(&before, group->key, group->bytes + 1);
    state->bytes = 0;
    array_each (group, &state->now) {
        uint64_t found = map_remove(&before, group->key);
        add_row(scene, pane, group, found - (found > 0), false);
    }
    array_each (group, &state->before) {
        if (map_get(&before, group->key)) add_row(scene, pane, group, group->bytes, true);
    }
    map_clear(&before);
}

static void update(struct scene *scene, struct pane *pane) {
    struct state *state = pane->state;
    const struct focus *focus = &scene->focus;
    if (focus->node >= scene->subject.process->tree.nodes.count) scene->focus = (struct focus){0};
    bool refocused = focus->has_node != state->focus.has_node || focus->node != state->focus.node ||
                     focus->address != state->focus.address;
    /* Inside one module, the user's own line is nearly always the one call of the model. */
    if (refocused && state->chosen <= GROUP_BY_CODE) state->chosen = focus->node ? GROUP_BY_CODE : GROUP_BY_LINE;
    enum grouping grouping = focus->size ? GROUP_BY_BLOCK : state->chosen;
    bool changed = refocused || grouping != state->grouping;
    if (changed) pane->stamp.edition = 0;
    if (!pane_renew(pane, scene, FOLLOWS_CURSOR, 0)) return;

    if (changed) sheet_reset(&pane->sheet);
    if (changed || !pane->sheet.sort_name || state->marked != scene->subject.has_mark) {
        pane->sheet.sort_name = scene->subject.has_mark ? "change" : "bytes";
        pane->sheet.ascending = false;
    }
    state->focus = *focus;
    state->grouping = grouping;
    state->marked = scene->subject.has_mark;
    choose_columns(state);
    fill(scene, pane);
    pane->sheet.bar_name = "bytes";
    sheet_show(&pane->sheet, document_table(&pane->document, &state->spec));
}

static void draw_title(const struct scene *scene, const struct state *state, struct pen pen) {
    pen_text(&pen, STYLE_FAINT, "   by");
    for (enum grouping grouping = 0; grouping <= GROUP_BY_BLOCK; grouping++) {
        bool chosen = grouping == state->grouping;
        if (chosen || (!state->focus.has_node && !state->focus.size))
            pen_print(&pen, chosen ? STYLE_ACCENT : STYLE_FAINT, chosen ? " [%s]" : " %s",
                      live_groupings[grouping].name);
    }
    if (!state->focus.has_node && !state->focus.size) return;
    pen_print(&pen, STYLE_PLAIN, "  %s in ", request_size(&scene->request, state->bytes).text);
    if (state->focus.size)
        pen_print(&pen, STYLE_BOLD, "the segment at 0x%" PRIx64, state->focus.address);
    else
        pen_field(&pen, STYLE_BOLD, scene->subject.process->tree.nodes.items[state->focus.node].name, pen_room(&pen),
                  SHORTEN_START);
}

static void draw(struct scene *scene, struct pane *pane, struct area area) {
    scene_draw_strip(scene, &area);
    draw_title(scene, pane->state, pen_at(area_take_top(&area, 1), 0));
    sheet_draw(&pane->sheet, area, scene->request.render.unit);
    area_take_top(&area, 1);
    if (!pane->sheet.shown.count) draw_notice(area, "Nothing is live here at the cursor.");
}

static const struct group *find(const struct groups *groups, uint64_t key) {
    array_each (group, groups) {
        if (group->key == key) return group;
    }
    return NULL;
}

static void open_stack(struct scene *scene, struct pane *pane) {
    struct state *state = pane->state;
    const struct row *row = sheet_selected(&pane->sheet);
    if (!row) return;
    /* The groups' blocks only last while the replays stand still, and another view may have moved them since. */
    gather(&state->now, scene, subject_cursor(&scene->subject), state->grouping);
    gather(&state->before, scene, subject_mark(&scene->subject), state->grouping);
    const struct group *group = find(&state->now, row->key);
    if (!group && !(group = find(&state->before, row->key))) return;
    scene->story = (struct origin_story){group->bytes, group->blocks, group->holding->block, group->share};
    scene->next_view = &stack_view;
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    struct state *state = pane->state;
    if (action == ACTION_OPEN) {
        open_stack(scene, pane);
    } else if (action == ACTION_GROUP) {
        state->chosen = (state->chosen + !scene->focus.size) % GROUPING_COUNT;
    } else {
        return false;
    }
    return true;
}

static void clear(struct pane *pane) {
    struct state *state = pane->state;
    array_clear(&state->now);
    array_clear(&state->before);
}

const struct view live_view = {
    .name = "Live",
    .hints = {ACTION_OPEN, ACTION_GROUP, ACTION_SORT, ACTION_SEARCH, ACTION_LEFT, ACTION_MARK, ACTION_SAVE},
    .state_size = sizeof(struct state),
    .update = update,
    .draw = draw,
    .act = act,
    .clear = clear,
};
