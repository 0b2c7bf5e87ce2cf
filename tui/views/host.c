/* Host memory and CPU along time, above the report `host`. */
#include "tui/views/view.h"

#include "analyze/measure/host/samples.h"

#include <math.h>

enum { MOST_POINTS = 1 << 13, LEGEND_WIDTH = 27 };
enum series { RSS, PSS_TOTAL, RSS_TOTAL, CGROUP, LIMIT, CPU, WORKERS, SERIES_COUNT };

/* In a long run, the highest of each series among several samples. A figure that is not known is negative. */
struct point {
    uint64_t time, position;
    double values[SERIES_COUNT];
};

struct history {
    struct document answer;
    ARRAY(struct point) points;
    size_t seen, stride;
    struct point highest;
};

struct state {
    struct area chart;
    struct window window;
    uint64_t time, cursor; /* the sample that was chosen, which holds while the cursor stays there */
};

static void merge(struct point *point, const struct point *other) {
    for (size_t i = 0; i < SERIES_COUNT; i++) point->values[i] = fmax(point->values[i], other->values[i]);
}

static bool note_sample(const struct host_sample *sample, void *context) {
    struct history *history = context;
    struct host_pressure pressure = host_pressure_of(&sample->machine);
    struct point point = {sample->time,
                          sample->position,
                          {[RSS] = (double)sample->rss,
                           [PSS_TOTAL] = (double)sample->pss_total,
                           [RSS_TOTAL] = (double)sample->rss_total,
                           [CGROUP] = pressure.is_cgroup ? (double)pressure.used : -1,
                           [LIMIT] = pressure.is_cgroup ? (double)pressure.limit : -1,
                           [CPU] = sample->cpu_percent,
                           [WORKERS] = (double)sample->child_count}};
    merge(&history->highest, &point);
    if (history->seen++ % history->stride) {
        merge(array_last(&history->points), &point);
        return true;
    }
    if (history->points.count == MOST_POINTS) {
        for (size_t i = 0; i < MOST_POINTS / 2; i++) {
            history->points.items[i] = history->points.items[2 * i];
            merge(&history->points.items[i], &history->points.items[2 * i + 1]);
        }
        history->points.count /= 2;
        history->stride *= 2;
    }
    *array_push(&history->points) = point;
    return true;
}

static void *make(const struct order *order) {
    struct history *history = memory_zeroed(1, sizeof *history);
    history->stride = 1;
    host_samples_each(order->process, note_sample, history);
    order_report(order, "host", &history->answer);
    return history;
}

static void destroy(void *result) {
    struct history *history = result;
    document_clear(&history->answer);
    array_clear(&history->points);
    free(history);
}

static const struct task_kind kind = {make, destroy};

static void update(struct scene *scene, struct pane *pane) {
    const struct history *history = pane_await(pane, scene, &kind, false);
    if (pane_renew(pane, scene, HOLDS_TEXT, pane->task.results) && history)
        pager_document(&pane->pager, &history->answer, pane->width, scene->request.render.unit);
}

/* The last one at or before that time, or else the first. */
static const struct point *point_at(const struct history *history, uint64_t time) {
    const struct point *point = history->points.items;
    while (point < array_last(&history->points) && point[1].time <= time) point++;
    return point;
}

static uint64_t cursor_time(struct scene *scene, const struct state *state) {
    if (state->time && state->cursor == scene->subject.cursor) return state->time;
    return subject_cursor(&scene->subject)->moment->instant.time;
}

static struct point column_point(const struct history *history, const struct window *window, int column) {
    const struct point *point = point_at(history, window_start(window, column));
    struct point highest = *point;
    while (point < array_last(&history->points) && (++point)->time < window_end(window, column)) merge(&highest, point);
    return highest;
}

static void draw_entry(struct area *area, struct style style, const char *shape, const char *name, const char *value) {
    struct pen pen = pen_at(area_take_top(area, 1), 0);
    pen_print(&pen, style, " %s ", shape);
    pen_text(&pen, STYLE_PLAIN, name);
    pen_right(&pen, STYLE_PLAIN, value, pen_room(&pen) - 1);
}

static void draw_legend(const struct history *history, const struct point *point, enum unit unit, struct area area) {
    const struct {
        const char *name, *shape;
        struct style style;
    } looks[] = {
        [RSS] = {"mem_rss", category_glyph(CATEGORY_PARAMETER), category_style(CATEGORY_PARAMETER)},
        [PSS_TOTAL] = {"mem_pss_total", history->highest.values[WORKERS] > 0 ? glyph("━", "*") : " ", STYLE_BOLD},
        [RSS_TOTAL] = {"mem_rss_total", " "},
        [CGROUP] = {"cgroup, no cache", glyph("─", "-"), STYLE_WARNING},
        [LIMIT] = {"cgroup_limit", glyph("─", "-"), STYLE_ALARM},
    };
    char text[40];
    snprintf(text, sizeof text, "%.1f s", (double)point->time / 1e6);
    draw_entry(&area, STYLE_ACCENT, glyph("▲", "^"), "sample at", text);
    for (size_t i = 0; i < COUNT_OF(looks); i++)
        if (history->highest.values[i] > 0)
            draw_entry(&area, looks[i].style, looks[i].shape, looks[i].name,
                       point->values[i] < 0 ? "-" : size_number((uint64_t)point->values[i], unit).text);
    snprintf(text, sizeof text, "%.0f", point->values[WORKERS]);
    draw_entry(&area, STYLE_PLAIN, " ", "workers", point->values[WORKERS] < 0 ? "-" : text);
    snprintf(text, sizeof text, "%.1f", point->values[CPU]);
    draw_entry(&area, category_style(CATEGORY_ACTIVATION), category_glyph(CATEGORY_ACTIVATION), "cpu_percent",
               point->values[CPU] < 0 ? "-" : text);
}

static void draw_columns(const struct history *history, const struct window *window, const struct plot *memory,
                         const struct plot *cpu, int cursor) {
    const struct style styles[] = {[PSS_TOTAL] = STYLE_BOLD, [CGROUP] = STYLE_WARNING, [LIMIT] = {COLOUR_ALARM}};
    static const enum series lines[] = {LIMIT, CGROUP, PSS_TOTAL};
    int rows[SERIES_COUNT] = {0};
    for (int column = 0; column < window->columns; column++) {
        struct point point = column_point(history, window, column);
        struct pile pile = plot_pile(cpu, (double[CATEGORY_COUNT]){[CATEGORY_ACTIVATION] = fmax(point.values[CPU], 0)});
        plot_column(cpu, column, &pile);
        pile = plot_pile(memory, (double[CATEGORY_COUNT]){[CATEGORY_PARAMETER] = fmax(point.values[RSS], 0)});
        plot_column(memory, column, &pile);
        if (column == cursor) plot_rule(memory, column, &pile, STYLE_BOLD, glyph("│", "|"));
        for (const enum series *line = lines; line < lines + COUNT_OF(lines); line++) {
            int row = plot_row(memory, point.values[*line]);
            bool shown = row >= 0 && (*line != PSS_TOTAL || history->highest.values[WORKERS] > 0);
            if (shown)
                plot_line(memory, column, column && rows[*line] >= 0 ? rows[*line] : row, row, &pile, styles[*line],
                          false);
            rows[*line] = row;
        }
    }
}

/* A cgroup that is far above the process would flatten it, and is then left out of sight. */
static double ceiling_of(const struct point *highest) {
    double own = fmax(highest->values[RSS], highest->values[PSS_TOTAL]), ceiling = own;
    for (enum series series = CGROUP; series <= LIMIT; series++)
        if (highest->values[series] < 3 * own) ceiling = fmax(ceiling, highest->values[series]);
    return ceiling;
}

static void draw_axis(const struct window *window, struct area area, int cursor) {
    char last[32];
    struct pen pen = pen_at(area, 0);
    int length = snprintf(last, sizeof last, " %.1f s", (double)(window->first + window->span) / 1e6);
    pen_print(&pen, STYLE_FAINT, "%.1f s ", (double)window->first / 1e6);
    pen_repeat(&pen, STYLE_FAINT, glyph("─", "-"), pen_room(&pen) - length);
    pen_text(&pen, STYLE_FAINT, last);
    canvas_cell(area.x + cursor, area.y, STYLE_ACCENT, glyph("▲", "^"));
}

static void draw_chart(struct scene *scene, struct pane *pane, const struct history *history, struct area area) {
    struct state *state = pane->state;
    struct plot memory = {.ceiling = ceiling_of(&history->highest)},
                cpu = {.ceiling = fmax(history->highest.values[CPU], 100)};
    enum unit unit = unit_resolve(scene->request.render.unit, (uint64_t)memory.ceiling);
    uint64_t time = cursor_time(scene, state), first = history->points.items[0].time;
    int margin = plot_scale_width((uint64_t)memory.ceiling, unit);
    if (area.width < margin + LEGEND_WIDTH + 12 || area.height < 4) return;
    draw_legend(history, point_at(history, time), unit,
                area_take_right(&area, LEGEND_WIDTH + (unit_bytes(unit) < 1 << 20 ? 6 : 0)));
    struct area scale = area_take_left(&area, margin);
    state->chart = area;
    cpu.area = area_take_bottom(&area, MAXIMUM(area.height / 6, 1));
    struct area axis = area_take_bottom(&area, 1);
    memory.area = area;

    uint64_t last = MAXIMUM(array_last(&history->points)->time, scene->subject.process->trace->last_time);
    state->window = (struct window){first, MINIMUM(last - first, UINT64_MAX / 4) + 1, true, area.width};
    int cursor = time < first                            ? 0
                 : window_contains(&state->window, time) ? window_column(&state->window, time)
                                                         : area.width - 1;
    struct pen pen = pen_at(scale, scale.height - 1);
    pen_right(&pen, STYLE_FAINT, "CPU ", margin);
    scale.height = area.height;
    plot_scale(&memory, scale, unit);
    draw_columns(history, &state->window, &memory, &cpu, cursor);
    draw_axis(&state->window, axis, cursor);
}

static void draw(struct scene *scene, struct pane *pane, struct area area) {
    const struct history *history = pane->task.result;
    ((struct state *)pane->state)->chart = (struct area){0};
    if (!history) {
        draw_notice(area, "Reading the host samples.");
        return;
    }
    if (history->points.count) draw_chart(scene, pane, history, area_take_top(&area, area.height * 9 / 20));
    area_take_top(&area, 1);
    pager_draw(&pane->pager, area);
}

static void go_to(struct scene *scene, struct state *state, const struct point *point) {
    travel_to(&scene->subject, point->position);
    state->time = point->time;
    state->cursor = scene->subject.cursor;
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    const struct history *history = pane->task.result;
    struct state *state = pane->state;
    if (!history || !history->points.count || action < ACTION_LEFT || action > ACTION_FAR_RIGHT) return false;
    size_t count = history->points.count,
           index = (size_t)(point_at(history, cursor_time(scene, state)) - history->points.items);
    size_t step = (count / (size_t)MAXIMUM(state->window.columns, 1) + 1) * (action >= ACTION_FAR_LEFT ? 10 : 1);
    bool forward = action == ACTION_RIGHT || action == ACTION_FAR_RIGHT;
    go_to(scene, state,
          &history->points.items[forward ? MINIMUM(index + step, count - 1) : index - MINIMUM(index, step)]);
    return true;
}

static bool click(struct scene *scene, struct pane *pane, struct input input) {
    struct state *state = pane->state;
    const struct history *history = pane->task.result;
    if (!history || !history->points.count || input.press != PRESS_CLICK ||
        !area_contains(state->chart, input.x, input.y))
        return false;
    go_to(scene, state, point_at(history, window_end(&state->window, input.x - state->chart.x) - 1));
    return true;
}

static void write_csv(const struct scene *scene, FILE *stream) {
    struct order order = subject_order(&scene->subject, &scene->request);
    struct document answer = {0};
    order.request.render.format = FORMAT_CSV;
    order_report(&order, "host", &answer);
    render_document(&answer, &order.request.render, stream, NULL);
    document_clear(&answer);
}

const struct view host_view = {
    .name = "Host",
    .hints = {ACTION_LEFT, ACTION_UP, ACTION_SEARCH, ACTION_SAVE},
    .state_size = sizeof(struct state),
    .update = update,
    .draw = draw,
    .act = act,
    .click = click,
    .write_csv = write_csv,
};
