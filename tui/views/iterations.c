/* The report `iterations`, with the cursor's iteration selected. */
#include "tui/views/view.h"

struct state {
    uint64_t cursor; /* that the selection was last made for */
};

static void *make(const struct order *order) {
    struct document *answer = memory_zeroed(1, sizeof *answer);
    struct order unfolded = *order;
    unfolded.request.render.unfold = true;
    order_report(&unfolded, "iterations", answer);
    return answer;
}

static void destroy(void *answer) {
    document_clear(answer);
    free(answer);
}

static const struct task_kind kind = {make, destroy};

/* A row's key is the position of its peak. */
static void select_at_cursor(const struct subject *subject, struct sheet *sheet) {
    const struct device_survey *levels = subject->survey->devices[subject->device];
    if (levels->iterations.count)
        sheet_select(sheet, levels->iterations.items[travel_iteration(subject)].peak_position);
}

static void update(struct scene *scene, struct pane *pane) {
    struct state *state = pane->state;
    const struct document *answer = pane_await(pane, scene, &kind, true);
    if (pane_renew(pane, scene, 0, pane->task.results) && answer) {
        pane->sheet.bar_name = "peak_allocated";
        sheet_show(&pane->sheet, document_find(answer, "iterations"));
        if (!pane->sheet.table) pager_document(&pane->pager, answer, pane->width, scene->request.render.unit);
    }
    if (!answer || (state->cursor == scene->subject.cursor && pane->sheet.has_selection)) return;
    state->cursor = scene->subject.cursor;
    select_at_cursor(&scene->subject, &pane->sheet);
}

static void draw(struct scene *scene, struct pane *pane, struct area area) {
    scene_draw_strip(scene, &area);
    if (pane->sheet.table)
        sheet_draw(&pane->sheet, area, scene->request.render.unit);
    else if (pane->pager.lines.count)
        pager_draw(&pane->pager, area);
    else
        draw_notice(area, "The iterations are shown once the whole run is loaded.");
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    const struct row *row = sheet_selected(&pane->sheet);
    if (!row || action != ACTION_OPEN) return false;
    const char *remark;
    travel_to(&scene->subject, row->key);
    travel_act(&scene->subject, ACTION_ZOOM_ITERATION, &remark);
    scene->next_view = &timeline_view;
    return true;
}

const struct view iterations_view = {
    .name = "Iterations",
    .hints = {ACTION_OPEN, ACTION_NEXT_ITERATION, ACTION_SORT, ACTION_SEARCH, ACTION_MARK, ACTION_SAVE},
    .state_size = sizeof(struct state),
    .update = update,
    .draw = draw,
    .act = act,
};
