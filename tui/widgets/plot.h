/* The pieces that any chart of bytes is drawn from. */
#pragma once

#include "formats/base/units.h"
#include "tui/widgets/bar.h"

struct plot {
    struct area area;
    double floor, ceiling; /* bytes */
};

/* The room that plot_scale() needs on the left of a plot that may rise to `highest`. */
int plot_scale_width(uint64_t highest, enum unit unit);
/* Round numbers and ticks in `area`, and the unit in the row below it. `unit` is not UNIT_AUTO. */
void plot_scale(const struct plot *plot, struct area area, enum unit unit);

struct pile plot_pile(const struct plot *plot, const double *categories);
void plot_column(const struct plot *plot, int column, const struct pile *pile);
/* The row, from 0 at the bottom, that a level lies in. It may be outside the plot. */
int plot_row(const struct plot *plot, double bytes);
/* One column of a line that comes in at row `from` and goes on at row `to`. `shy` leaves filled cells. */
void plot_line(const struct plot *plot, int column, int from, int to, const struct pile *pile, struct style style,
               bool shy);
/* A rule from top to bottom, which leaves the pile's upper edge as it is. */
void plot_rule(const struct plot *plot, int column, const struct pile *pile, struct style style, const char *glyph);
