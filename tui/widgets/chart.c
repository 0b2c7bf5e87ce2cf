#include "tui/widgets/chart.h"

#include <math.h>

/* What is drawn for each column. */
struct columns {
    struct slot *recorded, *predicted;
    struct pile *piles;
    int count;
};

static struct columns gather(const struct chart *chart, const struct curve *curve) {
    const struct window *window = &chart->subject->window;
    size_t count = (size_t)window->columns;
    struct columns columns = {memory_zeroed(count, sizeof(struct slot)), memory_zeroed(count, sizeof(struct slot)),
                              memory_zeroed(count, sizeof(struct pile)), window->columns};
    const struct curve *other = chart->prediction ? chart->prediction->curve : NULL;
    for (int column = 0; column < columns.count; column++) {
        columns.recorded[column] = window_slot(window, curve, column);
        if (other && other->samples.count &&
            window_start(window, column) <= sample_place(array_last(&other->samples), window->by_time))
            columns.predicted[column] = window_slot(window, other, column);
    }
    return columns;
}

static void choose_scale(const struct chart *chart, const struct columns *columns, struct plot *plot) {
    double lowest = INFINITY;
    for (int column = 0; column < columns->count; column++) {
        const struct slot *slots[] = {&columns->recorded[column], &columns->predicted[column]};
        for (size_t i = 0; i < COUNT_OF(slots); i++) {
            if (!slots[i]->sample) continue;
            lowest = fmin(lowest, (double)slots[i]->sample->allocated);
            plot->ceiling = fmax(plot->ceiling, (double)slots[i]->sample->allocated);
        }
        if (!chart->from_lowest) plot->ceiling = fmax(plot->ceiling, (double)slots[0]->reserved);
    }
    if (chart->from_lowest && plot->ceiling > 0)
        plot->floor = fmax(0, lowest - fmax((plot->ceiling - lowest) / 8, 1024));
}

static void draw_piles(const struct plot *plot, const struct columns *columns) {
    for (int column = 0; column < columns->count; column++) {
        const struct sample *sample = columns->recorded[column].sample;
        double categories[CATEGORY_COUNT] = {0};
        for (size_t i = 0; sample && i < CATEGORY_COUNT; i++) categories[i] = sample->categories[i];
        columns->piles[column] = plot_pile(plot, categories);
        plot_column(plot, column, &columns->piles[column]);
    }
}

static void draw_line(const struct plot *plot, const struct columns *columns, bool predicted) {
    int before = -1;
    for (int column = 0; column < columns->count; column++) {
        const struct slot *slot = predicted ? &columns->predicted[column] : &columns->recorded[column];
        uint64_t bytes = !slot->sample ? 0 : predicted ? slot->sample->allocated : slot->reserved;
        int row = bytes ? plot_row(plot, (double)bytes) : -1;
        if (row >= 0)
            plot_line(plot, column, before < 0 ? row : before, row, &columns->piles[column],
                      predicted ? STYLE_BOLD : STYLE_FAINT, !predicted);
        before = row;
    }
}

static void draw_failures(const struct subject *subject, const struct plot *plot, const struct columns *columns,
                          int cursor) {
    for (size_t i = 0; subject->survey && i < subject->survey->failures.count; i++) {
        const struct failure *failure = &subject->survey->failures.items[i];
        int column = window_find(&subject->window, &failure->instant);
        if (failure->event.device != subject->device || column < 0) continue;
        plot_rule(plot, column, &columns->piles[column], STYLE_ALARM, "!");
        if (column != cursor)
            canvas_cell(plot->area.x + column, plot->area.y + plot->area.height,
                        (struct style){COLOUR_ALARM, .bold = true, .reverse = true}, "!");
    }
}

static void draw_plot(const struct chart *chart, const struct plot *plot, const struct columns *columns) {
    struct subject *subject = chart->subject;
    draw_piles(plot, columns);
    draw_line(plot, columns, false);
    int mark = axis_column(subject, subject_mark(subject)), cursor = axis_column(subject, subject_cursor(subject));
    if (mark >= 0) plot_rule(plot, mark, &columns->piles[mark], STYLE_WARNING, glyph("┊", "'"));
    if (cursor >= 0) plot_rule(plot, cursor, &columns->piles[cursor], STYLE_BOLD, glyph("│", "|"));
    draw_line(plot, columns, true);
    draw_failures(subject, plot, columns, cursor);
}

struct area chart_show(const struct chart *chart, struct area area) {
    struct subject *subject = chart->subject;
    const struct chunk_totals *totals = subject->process->trace->devices[subject->device];
    uint64_t highest = MAXIMUM(totals->peak_allocated, totals->peak_reserved);
    enum unit unit = unit_resolve(chart->unit, highest);
    int margin = plot_scale_width(highest, unit);
    if (area.width <= margin + 1 || area.height < 3) return (struct area){0};

    int lane_count = chart->lanes ? MINIMUM((int)chart->lanes->lanes.count, area.height / 3) : 0;
    struct area lanes = area_take_bottom(&area, lane_count), scale = area_take_left(&area, margin);
    lanes.width -= area_take_right(&area, 1).width;
    struct area phases = area_take_bottom(&area, !chart->brief), axis = area_take_bottom(&area, 1);
    scale.height = area.height;
    subject->window.columns = area.width;

    const struct curve *curve = subject_curve(subject);
    struct columns columns = gather(chart, curve);
    struct plot plot = {area};
    choose_scale(chart, &columns, &plot);
    plot_scale(&plot, scale, unit);
    axis_draw(chart, curve->coarse ? NULL : columns.recorded, axis);
    draw_plot(chart, &plot, &columns);
    if (!curve->coarse) axis_draw_phases(chart, columns.recorded, phases);
    if (lane_count) axis_draw_lanes(chart, curve, lanes, margin);
    free(columns.recorded);
    free(columns.predicted);
    free(columns.piles);
    area.height += axis.height + phases.height + lanes.height;
    return area;
}
