#include "analyze/export/chart.h"

#include "analyze/document/escape.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <math.h>

enum {
    LEFT = 64,
    TOP = 48,
    RIGHT = LEFT + TIMELINE_COLUMNS,
    BOTTOM = CHART_HEIGHT - 66,
    LEGEND_LEFT = RIGHT + 24,
    LEGEND_RIGHT = CHART_WIDTH - 8,
    LEGEND_STEP = 19,
    BAND_HEIGHT = 18,
    PROBE_COLUMNS = 7,
    LETTER_WIDTH = 7,
    MOST_CHARTS = 8,
};

/* The five large ones stay apart for people who are colour-blind. */
static const char *const colours[CATEGORY_COUNT] = {[CATEGORY_PARAMETER] = "#2b6cb0",
                                                    [CATEGORY_BUFFER] = "#7b6fd0",
                                                    [CATEGORY_GRADIENT] = "#1a9e7a",
                                                    [CATEGORY_OPTIMIZER] = "#6cb8e6",
                                                    [CATEGORY_ACTIVATION] = "#eda72c",
                                                    [CATEGORY_TEMPORARY] = "#d1552b",
                                                    [CATEGORY_INPUT] = "#cf7fae",
                                                    [CATEGORY_WORKSPACE] = "#8a6a4f",
                                                    [CATEGORY_OTHER] = "#9aa1a9",
                                                    [CATEGORY_UNSHARDED_PARAMETER] = "#5546a8",
                                                    [CATEGORY_UNSHARDED_GRADIENT] = "#7bc96f",
                                                    [CATEGORY_ALL_GATHER] = "#b79ce8",
                                                    [CATEGORY_REDUCE_SCATTER] = "#3d6b35"};

void chart_style(struct buffer *buffer) {
    buffer_print(
        buffer, "%s",
        ":root{--paper:#fff;--ink:#1c2128;--faint:#5c6570;--rule:#e1e4e8;--alarm:#c01f2f}"
        "@media(prefers-color-scheme:dark){:root{--paper:#14181d;--ink:#e4e8ec;--faint:#9aa4af;--rule:#30363d;--alarm:#"
        "ff7b72}}\n"
        "svg text{font:12px system-ui,sans-serif;fill:var(--faint)}"
        "svg .ink{fill:var(--ink)}svg .title{font-size:15px;font-weight:600;fill:var(--ink)}"
        "svg .alarm{fill:var(--alarm);font-weight:600}svg .end{text-anchor:end}svg .middle{text-anchor:middle}"
        "svg .halo{paint-order:stroke;stroke:var(--paper);stroke-width:3px}"
        ".paper{fill:var(--paper)}.rule{stroke:var(--rule)}.band{fill:var(--rule)}"
        ".reserved{fill:none;stroke:var(--faint);stroke-dasharray:4 3}.failure{stroke:var(--alarm);stroke-width:1.5}"
        ".probe{fill:var(--ink);fill-opacity:0}.probe:hover{fill-opacity:.15}\n");
    for (int category = 0; category < CATEGORY_COUNT; category++)
        buffer_print(buffer, ".c%d{fill:%s;background:%s}", category, colours[category], colours[category]);
}

struct chart {
    struct buffer *svg;
    const struct scope *scope;
    const struct timeline *timeline;
    enum unit unit;
    double ceiling; /* bytes, at the top of the plot */
};

static double height_of(const struct chart *chart, uint64_t bytes) {
    return BOTTOM - (double)bytes / chart->ceiling * (BOTTOM - TOP);
}

static void draw_sizes(struct chart *chart) {
    double unit = (double)unit_bytes(chart->unit), highest = (double)MAXIMUM(chart->timeline->highest, 1) / unit;
    double step = axis_round_step(highest / 6);
    chart->ceiling = highest * 1.08 * unit;
    for (int i = 0; i * step <= highest * 1.08; i++) {
        double y = BOTTOM - i * step * unit / chart->ceiling * (BOTTOM - TOP);
        buffer_print(chart->svg, "<path class='rule' d='M%d %.1fH%d'/><text class='end' x='%d' y='%.1f'>%.10g</text>\n",
                     LEFT, y, RIGHT, LEFT - 8, y + 4, i * step);
    }
    buffer_print(chart->svg, "<text class='end' x='%d' y='%d'>%s</text>\n", LEFT - 8, TOP - 8, unit_name(chart->unit));
}

static void draw_times(const struct chart *chart) {
    const struct window *window = &chart->timeline->window;
    double span = (double)window->span;
    const char *name = !window->by_time ? "events" : span > 2e10 ? "hours" : span > 3e8 ? "minutes" : "seconds";
    double scale = !window->by_time ? 1 : span > 2e10 ? 3.6e9 : span > 3e8 ? 6e7 : 1e6;
    double from = (double)window->first / scale, step = MAXIMUM(axis_round_step(span / scale / 8), 1 / scale);
    for (int i = 0; i <= 10; i++) {
        double tick = (ceil(from / step) + i) * step, x = LEFT + (tick - from) * scale / span * TIMELINE_COLUMNS;
        if (x > RIGHT) break;
        buffer_print(chart->svg,
                     "<path class='rule' d='M%.1f %dv5'/><text class='middle' x='%.1f' y='%d'>%.10g</text>\n", x,
                     BOTTOM, x, BOTTOM + 18, tick);
    }
    buffer_print(chart->svg, "<text x='%d' y='%d'>%s</text>\n", LEGEND_LEFT, BOTTOM + 18, name);
}

/* The top of the first `layers` categories; or with none, what is reserved. */
static void draw_outline(const struct chart *chart, size_t layers) {
    double last = -1;
    for (size_t i = 0; i < TIMELINE_COLUMNS; i++) {
        const struct levels *levels = &chart->timeline->columns[i].levels;
        uint64_t bytes = layers ? 0 : levels->reserved;
        for (size_t layer = 0; layer < layers; layer++) bytes += levels->categories[stacking_order[layer]];
        double y = round(height_of(chart, bytes) * 10) / 10;
        if (y != last) buffer_print(chart->svg, i ? "H%zuV%.1f" : "M%zu %.1f", LEFT + i, y);
        last = y;
    }
    buffer_print(chart->svg, "H%d", RIGHT);
}

static bool is_drawn(const struct chart *chart, enum category category) {
    for (size_t i = 0; i < TIMELINE_COLUMNS; i++)
        if (chart->timeline->columns[i].levels.categories[category]) return true;
    return false;
}

static void draw_entry(const struct chart *chart, int y, const char *name, uint64_t bytes) {
    buffer_print(chart->svg, "<text class='ink' x='%d' y='%d'>%s</text><text class='end' x='%d' y='%d'>",
                 LEGEND_LEFT + 18, y, name, LEGEND_RIGHT, y);
    escape_html(chart->svg, size_number(bytes, chart->unit).text, 40);
    buffer_print(chart->svg, "</text>\n");
}

/* Each area reaches the floor and the next covers its lower part, which leaves no seams. */
static void draw_areas(const struct chart *chart) {
    const struct levels *peak = &chart->timeline->columns[chart->timeline->peak].levels;
    int y = TOP - 8;
    buffer_print(chart->svg, "<text class='end' x='%d' y='%d'>at the peak (%s)</text>\n", LEGEND_RIGHT, y,
                 unit_name(chart->unit));
    if (chart->scope->levels->has_reserved) {
        y += LEGEND_STEP;
        buffer_print(chart->svg, "<path class='reserved' d='M%d %dh12", LEGEND_LEFT, y - 4);
        draw_outline(chart, 0);
        buffer_print(chart->svg, "'/>");
        draw_entry(chart, y, "reserved", peak->reserved);
    }
    for (size_t layers = CATEGORY_COUNT; layers; layers--) {
        enum category category = stacking_order[layers - 1];
        if (!is_drawn(chart, category)) continue;
        y += LEGEND_STEP;
        buffer_print(chart->svg, "<path class='c%d' d='M%d %dh12v12h-12z", category, LEGEND_LEFT, y - 10);
        draw_outline(chart, layers);
        buffer_print(chart->svg, "V%dH%dz'/>", BOTTOM, LEFT);
        draw_entry(chart, y, category_name(category), peak->categories[category]);
    }
}

static void draw_marks(const struct chart *chart) {
    const struct timeline *timeline = chart->timeline;
    int failure = -1;
    array_each (each, &chart->scope->survey->failures) {
        int column = window_find(&timeline->window, &each->instant);
        if (each->event.device != chart->scope->device || column <= failure) continue;
        buffer_print(chart->svg, "<path class='failure' d='M%d.5 %dV%d'/>", LEFT + (failure = column), TOP - 4, BOTTOM);
    }
    if (failure >= 0)
        buffer_print(chart->svg, "<text class='alarm%s' x='%d' y='%d'>out of memory</text>\n",
                     failure > TIMELINE_COLUMNS / 2 ? " end" : "", LEFT + failure, TOP - 8);
    uint64_t peak = timeline->columns[timeline->peak].levels.allocated;
    bool is_late = timeline->peak > TIMELINE_COLUMNS * 3 / 4;
    double x = LEFT + (double)timeline->peak + 0.5, y = height_of(chart, peak);
    buffer_print(
        chart->svg,
        "<circle class='ink' cx='%.1f' cy='%.1f' r='3'/><text class='ink halo%s' x='%.1f' y='%.1f'>peak %s</text>\n", x,
        y, is_late ? " end" : "", x + (is_late ? -7 : 7), y - 5, size_text(peak, chart->unit).text);
}

static uint32_t band_key(const struct chart *chart, size_t column, bool by_phase) {
    const struct context *context = &chart->timeline->columns[column].instant.context;
    return by_phase ? context->phase : context->iteration;
}

/* Under the plot, a strip of iterations; or of phases, where there is only one. */
static void draw_band(const struct chart *chart) {
    bool by_phase = band_key(chart, TIMELINE_COLUMNS - 1, false) - band_key(chart, TIMELINE_COLUMNS / 2, false) == 0 &&
                    band_key(chart, TIMELINE_COLUMNS / 50, false) == band_key(chart, TIMELINE_COLUMNS / 2, false);
    int y = BOTTOM + 28, free_from = 0;
    buffer_print(chart->svg, "<text x='%d' y='%d'>%s</text>\n", LEGEND_LEFT, y + 13, by_phase ? "phase" : "iteration");
    for (int from = 0, to; from < TIMELINE_COLUMNS; from = to) {
        uint32_t key = band_key(chart, from, by_phase);
        for (to = from + 1; to < TIMELINE_COLUMNS && band_key(chart, to, by_phase) == key;) to++;
        char label[24];
        if (by_phase || !key)
            snprintf(label, sizeof label, "%s", by_phase && key ? phase_name(key) : "set-up");
        else
            snprintf(label, sizeof label, "%u", key);
        int width = (int)strlen(label) * LETTER_WIDTH;
        if (to - from >= width + 4) {
            buffer_print(chart->svg,
                         "<rect class='band' x='%d' y='%d' width='%d' height='%d' rx='2'/><text class='middle' x='%d' "
                         "y='%d'>%s</text>\n",
                         LEFT + from, y, to - from - 1, BAND_HEIGHT, LEFT + (from + to) / 2, y + 13, label);
            free_from = to;
        } else if (by_phase && key != PHASE_OTHER) {
            buffer_print(chart->svg,
                         "<rect class='band' x='%d' y='%d' width='%d' height='%d' rx='2'><title>%s</title></rect>\n",
                         LEFT + from, y, to - from - 1, BAND_HEIGHT, label);
        } else if (!by_phase && key && from >= free_from && from + 60 < TIMELINE_COLUMNS &&
                   band_key(chart, from + 60, false) > key + 3) {
            buffer_print(chart->svg, "<path class='rule' d='M%d.5 %dv%d'/><text x='%d' y='%d'>%s</text>\n", LEFT + from,
                         y, BAND_HEIGHT, LEFT + from + 3, y + 13, label);
            free_from = from + MAXIMUM(width + 12, 60);
        }
    }
}

/* What a browser shows under the pointer, with no script. */
static void draw_probes(const struct chart *chart) {
    enum unit rough =
        unit_bytes(chart->unit) < unit_bytes(UNIT_MB) ? UNIT_AUTO : chart->unit; /* a curve has 7 digits */
    for (size_t from = 0; from < TIMELINE_COLUMNS; from += PROBE_COLUMNS) {
        const struct timeline_column *column = &chart->timeline->columns[from];
        for (size_t i = from; i < MINIMUM(from + PROBE_COLUMNS, TIMELINE_COLUMNS); i++)
            if (chart->timeline->columns[i].levels.allocated > column->levels.allocated)
                column = &chart->timeline->columns[i];
        buffer_print(chart->svg, "<rect class='probe' x='%zu' y='%d' width='%d' height='%d'><title>%s", LEFT + from,
                     TOP, PROBE_COLUMNS, BOTTOM - TOP, size_text(column->levels.allocated, chart->unit).text);
        if (process_knows_phases(chart->scope->process)) {
            buffer_print(chart->svg, " in ");
            escape_html(chart->svg, phrase_instant(chart->scope->process, &column->instant).text, 80);
        }
        for (size_t layer = CATEGORY_COUNT; layer--;) {
            uint64_t bytes = column->levels.categories[stacking_order[layer]];
            if (bytes > column->levels.allocated / 100)
                buffer_print(chart->svg, "\n%s: %s", category_name(stacking_order[layer]),
                             size_text(bytes, rough).text);
        }
        buffer_print(chart->svg, "</title></rect>\n");
    }
}

void chart_draw(struct buffer *svg, const struct request *request, const struct scope *scope, struct range range,
                const char *title) {
    struct timeline *timeline = timeline_create(scope, range);
    struct chart chart = {svg, scope, timeline, unit_resolve(request->render.unit, timeline->highest)};
    if (title) {
        buffer_print(svg, "<text class='title' x='8' y='20'>");
        escape_html(svg, title, 110);
        buffer_print(svg, "</text>\n");
    }
    draw_sizes(&chart);
    draw_times(&chart);
    draw_areas(&chart);
    draw_marks(&chart);
    if (process_knows_phases(scope->process)) draw_band(&chart);
    draw_probes(&chart);
    free(timeline);
}

char *chart_scope_name(const struct scope *scope) {
    const struct process *process = scope->process;
    if (process->run->processes.count == 1) return memory_string(device_name(scope->device));
    if (!process->attempt) return text_format("rank %d, %s", process->rank, device_name(scope->device));
    return text_format("rank %d, attempt %d, %s", process->rank, process->attempt, device_name(scope->device));
}

/* A picture travels without the report's notes, so it carries the shortest of them. */
static const char *caveat_of(const struct scope *scope) {
    const struct catalog *catalog = scope->process->catalog;
    if (!scope_is_exact(scope)) return " (inexact)";
    if (catalog_fact(catalog, FACT_STAND_IN)) return " (stand-in runtime)";
    return catalog_fact(catalog, FACT_INFERRED) ? " (categories inferred)" : "";
}

void export_svg(const struct request *request, const struct scopes *scopes, FILE *stream) {
    struct buffer svg = {0};
    size_t count = MINIMUM(scopes->count, MOST_CHARTS), height = count * CHART_HEIGHT;
    buffer_print(
        &svg,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' viewBox='0 0 %d %zu' role='img'>\n<style>",
        CHART_WIDTH, height, CHART_WIDTH, height);
    chart_style(&svg);
    buffer_print(&svg, "</style>\n<rect class='paper' width='100%%' height='100%%'/>\n");
    for (size_t i = 0; i < count; i++) {
        const struct scope *scope = &scopes->items[i];
        char *name = chart_scope_name(scope), *title = text_format("Memory of %s%s", name, caveat_of(scope));
        buffer_print(&svg, "<g transform='translate(0 %zu)'>\n", i * CHART_HEIGHT);
        chart_draw(&svg, request, scope, scope->range, title);
        buffer_print(&svg, "</g>\n");
        free(name);
        free(title);
    }
    buffer_print(&svg, "</svg>\n");
    fwrite(svg.bytes, 1, svg.size, stream);
    buffer_clear(&svg);
}
