/* The timeline's key, which also gives each category's bytes at the cursor. */
#include "tui/widgets/chart.h"

#include "analyze/document/cell.h"

struct legend {
    enum unit unit;
    int name_width, number_width;
    const struct levels *now, *marked; /* `marked` may be NULL */
};

static struct legend measure(const struct chart *chart) {
    struct subject *subject = chart->subject;
    const struct chunk_totals *totals = subject->process->trace->devices[subject->device];
    uint64_t highest = MAXIMUM(totals->peak_allocated, totals->peak_reserved);
    const struct probe *mark = subject_mark(subject);
    struct legend legend = {unit_resolve(chart->unit, highest),
                            subject->process->trace->flags & CHUNK_HAS_FSDP ? 19 : 10,
                            .now = &subject_cursor(subject)->moment->devices[subject->device],
                            .marked = mark ? &mark->moment->devices[subject->device] : NULL};
    legend.number_width = MAXIMUM((int)strlen(size_number(highest, legend.unit).text), 5) + 1;
    return legend;
}

int legend_width(const struct chart *chart) {
    struct legend legend = measure(chart);
    return 3 + legend.name_width + legend.number_width + (legend.marked ? legend.number_width + 1 : 0);
}

static void draw_entry(const struct legend *legend, struct pen *pen, struct style style, const char *name,
                       uint64_t bytes, uint64_t before) {
    pen_text(pen, STYLE_PLAIN, " ");
    pen_field(pen, style, name, legend->name_width, SHORTEN_END);
    pen_right(pen, style, size_number(bytes, legend->unit).text, legend->number_width);
    if (!legend->marked) return;
    char *change = cell_text(&(struct cell){true, {.integer = (int64_t)(bytes - before)}}, COLUMN_CHANGE, legend->unit);
    struct style changed = {bytes > before ? COLOUR_WARNING : bytes < before ? COLOUR_ACCENT : COLOUR_FAINT};
    pen_right(pen, changed, change, legend->number_width + 1);
    free(change);
}

/* How much a category matters, for a legend that has no room for all: by its highest anywhere, so that the entries
 * stay in place as the cursor moves. */
static uint64_t weight_of(const struct subject *subject, const struct legend *legend, enum category category) {
    if (subject->survey) return subject->survey->devices[subject->device]->category_peaks[category];
    return legend->now->categories[category];
}

static bool has_room(const struct subject *subject, const struct legend *legend, enum category category, int rows) {
    uint64_t weight = weight_of(subject, legend, category);
    for (enum category other = 0; other < CATEGORY_COUNT; other++)
        rows -= weight_of(subject, legend, other) > weight ||
                (weight_of(subject, legend, other) == weight && other < category);
    return weight && rows > 0;
}

void legend_draw(const struct chart *chart, struct area area) {
    struct legend legend = measure(chart);
    const struct levels *now = legend.now, *before = legend.marked ? legend.marked : now;
    int row = 0;
    struct pen pen = pen_at(area, row);
    if (chart->prediction && chart->prediction->curve) {
        pen_print(&pen, STYLE_BOLD, "%s %s", glyph("━", "*"), chart->prediction->predicted ? "what-if" : "other trace");
        pen = pen_at(area, ++row);
    }
    if (now->has_reserved) {
        pen_text(&pen, STYLE_FAINT, glyph("─", "-"));
        draw_entry(&legend, &pen, STYLE_PLAIN, "reserved", now->reserved, before->reserved);
        pen = pen_at(area, ++row);
    }
    pen_text(&pen, STYLE_PLAIN, " ");
    draw_entry(&legend, &pen, STYLE_BOLD, "allocated", now->allocated, before->allocated);
    int rows = area.height - ++row;
    for (size_t i = CATEGORY_COUNT; i--;) {
        enum category category = stacking_order[i];
        if (!has_room(chart->subject, &legend, category, rows)) continue;
        pen = pen_at(area, row++);
        pen_text(&pen, category_style(category), category_is_solid(category) ? "■" : category_glyph(category));
        draw_entry(&legend, &pen, now->categories[category] ? STYLE_PLAIN : STYLE_FAINT, category_name(category),
                   now->categories[category], before->categories[category]);
    }
}
