/* What stands under the plot: iterations, phases and microbatches. */
#include "tui/widgets/chart.h"

#include <stdio.h>

int axis_column(const struct subject *subject, const struct probe *probe) {
    if (!probe) return -1;
    return window_find(&subject->window, &(struct instant){probe->position, probe->moment->instant.time});
}

static int64_t iteration_of(const struct slot *slot) { return slot->sample ? (int64_t)slot->sample->iteration : -1; }

/* Where iterations are too many to label each, only some get a tick. A label is never drawn under a pointer. */
static void draw_iterations(const struct slot *slots, struct area area, int cursor, int mark) {
    for (int column = 0, free_from = 0; column < area.width; column++) {
        int64_t iteration = iteration_of(&slots[column]);
        bool begins = column && iteration != iteration_of(&slots[column - 1]);
        if (iteration < 0 || column < free_from || (column && !begins)) continue;
        char label[24] = "set-up";
        int length = iteration ? snprintf(label, sizeof label, "%u", (unsigned)iteration) : 6;
        if (!iteration && (area.width < length + 2 || iteration_of(&slots[length + 1]))) continue;
        if (begins) canvas_cell(area.x + column, area.y, STYLE_FAINT, glyph("┬", "+"));
        int start = column + 1;
        while ((cursor >= start && cursor < start + length) || (mark >= start && mark < start + length)) start++;
        if (start + length > area.width) return;
        struct pen pen = {area.x + start, area.y, area.x + area.width};
        pen_text(&pen, STYLE_PLAIN, label);
        free_from = start + length + (iteration > 9 ? 4 : iteration > 0);
    }
}

void axis_draw(const struct chart *chart, const struct slot *slots, struct area area) {
    struct subject *subject = chart->subject;
    int mark = axis_column(subject, subject_mark(subject)), cursor = axis_column(subject, subject_cursor(subject));
    struct pen pen = pen_at(area, 0);
    pen_repeat(&pen, STYLE_FAINT, glyph("─", "-"), area.width);
    if (slots) draw_iterations(slots, area, cursor, mark);
    if (mark >= 0) canvas_cell(area.x + mark, area.y, STYLE_WARNING, glyph("◆", "M"));
    if (cursor >= 0) canvas_cell(area.x + cursor, area.y, STYLE_ACCENT, glyph("▲", "^"));
}

enum { PHASE_EVALUATION = PHASE_COUNT };

static const struct {
    const char *names[3]; /* from the longest */
    enum category colour;
} phase_looks[PHASE_COUNT + 1] = {
    [PHASE_FORWARD] = {{"forward", "fwd", "f"}, CATEGORY_ACTIVATION},
    [PHASE_BACKWARD] = {{"backward", "bwd", "b"}, CATEGORY_GRADIENT},
    [PHASE_OPTIMIZER] = {{"optimizer step", "step", "s"}, CATEGORY_OPTIMIZER},
    [PHASE_EVALUATION] = {{"evaluation", "eval", "e"}, CATEGORY_INPUT},
};

static int phase_of(const struct slot *slot) {
    if (!slot->sample || slot->sample->phase >= PHASE_COUNT) return PHASE_OTHER;
    return slot->sample->evaluating && slot->sample->phase == PHASE_FORWARD ? PHASE_EVALUATION : slot->sample->phase;
}

static void draw_band(struct pen *pen, struct style style, const char *name, int width) {
    int length = (int)strlen(name);
    pen_text(pen, style, name);
    pen_repeat(pen, style, glyph("╌", "."), width - length);
}

void axis_draw_phases(const struct chart *chart, const struct slot *slots, struct area area) {
    struct pen pen = pen_at(area, 0);
    int64_t first = iteration_of(&slots[0]), last = iteration_of(&slots[area.width - 1]);
    if (last - first > area.width / 3) { /* a column's phase would be that of its peak, which says nothing */
        pen_print(&pen, STYLE_FAINT, "iterations, spaced by %s; + zooms in to their phases",
                  chart->subject->window.by_time ? "time" : "events");
        return;
    }
    for (int start = 0, end; start < area.width; start = end) {
        int phase = phase_of(&slots[start]);
        for (end = start + 1; end < area.width && phase_of(&slots[end]) == phase &&
                              iteration_of(&slots[end]) == iteration_of(&slots[start]);)
            end++;
        const char *const *name = phase_looks[phase].names;
        if (!*name) {
            pen_repeat(&pen, STYLE_PLAIN, " ", end - start);
            continue;
        }
        while (name[0][1] && (int)strlen(*name) >= end - start) name++;
        draw_band(&pen, category_style(phase_looks[phase].colour), *name, end - start);
    }
}

static int64_t time_of_column(const struct window *window, const struct curve *curve, int column) {
    uint64_t place = window_start(window, column);
    if (window->by_time || !curve->samples.count) return (int64_t)MINIMUM(place, INT64_MAX / 4);
    size_t index = MINIMUM(curve_count_before(curve, place, false), curve->samples.count - 1);
    return (int64_t)MINIMUM(curve->samples.items[index].time, INT64_MAX / 4);
}

static const struct stint *stint_in(const struct chart *chart, const struct curve *curve, const struct lane *lane,
                                    int column) {
    int64_t start = time_of_column(&chart->subject->window, curve, column);
    int64_t end = time_of_column(&chart->subject->window, curve, column + 1);
    return lane_stint(lane, start, MAXIMUM(end, start + 1));
}

static void draw_stint(struct pen *pen, const struct stint *stint, int width) {
    enum category colour = stint->letter == 'F'   ? CATEGORY_ACTIVATION
                           : stint->letter == 'B' ? CATEGORY_GRADIENT
                           : stint->letter == 'W' ? CATEGORY_OPTIMIZER
                                                  : CATEGORY_INPUT;
    struct style style = {COLOUR_INK, category_style(colour).fore};
    char label[16];
    int length = snprintf(label, sizeof label, "%c%u", stint->letter, stint->microbatch);
    if (length > width) label[length = 1] = 0;
    pen_text(pen, style, label);
    pen_repeat(pen, style, theme_has_colour() ? " " : "-", width - length);
}

void axis_draw_lanes(const struct chart *chart, const struct curve *curve, struct area area, int margin) {
    const struct lane *lanes = chart->lanes->lanes.items;
    int count = (int)chart->lanes->lanes.count, own = 0, columns = chart->subject->window.columns;
    while (own + 1 < count && lanes[own].rank != chart->subject->process->rank) own++;
    int first = MAXIMUM(0, MINIMUM(own - area.height / 2, count - area.height));
    for (int row = 0; row < area.height; row++) {
        const struct lane *lane = &lanes[first + row];
        struct pen pen = pen_at(area, row);
        char label[24];
        snprintf(label, sizeof label, lane->rank < 10 ? "rank %d " : "r%d ", lane->rank);
        pen_right(&pen, first + row == own ? STYLE_BOLD : STYLE_FAINT, label, margin);
        for (int start = 0, end; start < columns; start = end) {
            if ((uint64_t)time_of_column(&chart->subject->window, curve, start) > chart->lanes->last) {
                pen_text(&pen, STYLE_FAINT, " zoom in for later microbatches");
                break;
            }
            const struct stint *stint = stint_in(chart, curve, lane, start);
            for (end = start + 1; end < columns && stint_in(chart, curve, lane, end) == stint;) end++;
            stint ? draw_stint(&pen, stint, end - start) : pen_repeat(&pen, STYLE_FAINT, glyph("·", "."), end - start);
        }
    }
}
