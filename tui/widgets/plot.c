#include "tui/widgets/plot.h"

#include "formats/base/memory.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { LEAST_LABEL = 5 };

static double row_bytes(const struct plot *plot) {
    return fmax(plot->ceiling - plot->floor, 1) / MAXIMUM(plot->area.height, 1);
}

int plot_scale_width(uint64_t highest, enum unit unit) {
    return MAXIMUM(snprintf(NULL, 0, "%.0f", (double)highest / (double)unit_bytes(unit)), LEAST_LABEL) + 2;
}

void plot_scale(const struct plot *plot, struct area area, enum unit unit) {
    double size = (double)unit_bytes(unit), per_row = row_bytes(plot) / size;
    double step = axis_round_step(per_row * fmax(1.5, area.height / 10.0));
    int decimals = (int)fmax(0, -floor(log10(step) + 1e-9));
    for (int row = 0; row < area.height; row++) {
        double top = plot->floor / size + per_row * (row + 1), tick = floor(top / step + 1e-9) * step;
        char label[64] = "";
        if (area.height < 4 ? row + 1 == area.height : tick > top - per_row * (1 - 1e-9))
            snprintf(label, sizeof label, "%.*f", decimals, area.height < 4 ? top : tick);
        if ((int)strlen(label) >= area.width) *label = 0;
        struct pen pen = pen_at(area, area.height - 1 - row);
        pen_right(&pen, STYLE_FAINT, label, area.width - 1);
        pen_text(&pen, STYLE_FAINT, *label ? glyph("┤", "+") : glyph("│", "|"));
    }
    struct pen pen = {area.x, area.y + area.height, area.x + area.width};
    pen_right(&pen, STYLE_FAINT, unit_name(unit), area.width - 1);
    pen_text(&pen, STYLE_FAINT, plot->floor > 0 ? glyph("╧", "~") : glyph("└", "+"));
}

struct pile plot_pile(const struct plot *plot, const double *categories) {
    return pile_of(categories, plot->floor, row_bytes(plot));
}

static void put(const struct plot *plot, int column, int row, struct style style, const char *glyph) {
    int x = plot->area.x + column, y = plot->area.y + plot->area.height - 1 - row;
    if (area_contains(plot->area, x, y)) canvas_cell(x, y, style, glyph);
}

void plot_column(const struct plot *plot, int column, const struct pile *pile) {
    for (int row = 0; row < plot->area.height; row++) {
        struct patch patch = pile_patch(pile, row, true);
        if (!patch.glyph) return;
        /* A background fills the gap that some terminals leave between rows. */
        if (patch.full && !patch.style.back && category_is_solid(patch.main)) patch.style.back = patch.style.fore;
        put(plot, column, row, patch.style, patch.glyph);
    }
}

int plot_row(const struct plot *plot, double bytes) {
    return (int)fmax(-1, fmin(ceil((bytes - plot->floor) / row_bytes(plot) - 1e-6) - 1, plot->area.height));
}

/* Draws over a column, on the colour of whatever part of `pile` is there. `shy` leaves a filled cell as it is. */
static void plot_over(const struct plot *plot, int column, int row, const struct pile *pile, struct style style,
                      const char *glyph, bool shy) {
    struct patch patch = row >= 0 ? pile_patch(pile, row, true) : (struct patch){0};
    if (patch.glyph && shy) return;
    if (patch.glyph && category_is_solid(patch.main) && pile->ends[CATEGORY_COUNT - 1] - row > 0.5)
        style = (struct style){COLOUR_INK, category_style(patch.main).fore};
    put(plot, column, row, style, glyph);
}

void plot_line(const struct plot *plot, int column, int from, int to, const struct pile *pile, struct style style,
               bool shy) {
    static const char *const thin[] = {"─", "│", "╯", "╭", "╮", "╰"}, *const thick[] = {"━", "┃", "┛", "┏", "┓", "┗"};
    for (int row = MINIMUM(from, to); row <= MAXIMUM(from, to); row++) {
        size_t piece = from == to ? 0 : row == from ? (to > from ? 2 : 4) : row == to ? (to > from ? 3 : 5) : 1;
        const char *ascii = style.bold ? "*" : piece == 1 ? "|" : "-";
        plot_over(plot, column, row, pile, style, glyph((style.bold ? thick : thin)[piece], ascii), shy);
    }
}

void plot_rule(const struct plot *plot, int column, const struct pile *pile, struct style style, const char *glyph) {
    for (int row = 0; row < plot->area.height; row++)
        plot_over(plot, column, row, pile, style, glyph, pile->ends[CATEGORY_COUNT - 1] <= row + 1.0001);
}
