/* The first screen: the chart, the event at the cursor, and the module tree. */
#include "tui/views/view.h"

#include <inttypes.h>

enum { LEAST_CHART = 5, LEAST_TABLE = 6 };

static void draw_event(struct scene *scene, struct pen pen) {
    struct subject *subject = &scene->subject;
    const struct probe *cursor = subject_cursor(subject);
    char *text = probe_describe(cursor, subject->process, scene->request.render.unit);
    pen_print(&pen, STYLE_FAINT, "   #%" PRIu64 " ", cursor->position);
    pen_text(&pen, cursor->event.kind == EVENT_OUT_OF_MEMORY ? STYLE_ALARM : STYLE_FAINT, text);
    free(text);
}

/* The height of the chart must not depend on what is unfolded, or it would jump at every key. */
static void draw(struct scene *scene, struct pane *pane, struct area area) {
    int lanes = scene->lanes ? (int)scene->lanes->lanes.count : 0;
    int height = MINIMUM(area.height * 11 / 20 + lanes, area.height - 2 - LEAST_TABLE);
    scene_draw_chart(scene, &area, MAXIMUM(height, LEAST_CHART));
    scene_draw_cursor(scene, &area);
    draw_event(scene, pen_at(area_take_top(&area, 1), 0));
    sheet_draw(&pane->sheet, area, scene->request.render.unit);
}

const struct view timeline_view = {
    .name = "Timeline",
    .hints = {ACTION_LEFT, ACTION_ZOOM_IN, ACTION_PEAK, ACTION_OPEN, ACTION_MARK, ACTION_NEXT_ITERATION, ACTION_WHAT_IF,
              ACTION_NEXT_EVENT, ACTION_AXIS},
    .shares_pane_of = &modules_view,
    .draw = draw,
};
