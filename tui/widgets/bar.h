/* Amounts of several categories, drawn end to end in eighths of a cell. */
#pragma once

#include "analyze/measure/timeline.h"
#include "tui/terminal/canvas.h"

/* Where each category of `stacking_order` ends, in cells from the start. */
struct pile {
    double ends[CATEGORY_COUNT];
};

/* `offset` bytes at the start are out of sight. */
struct pile pile_of(const double *categories, double offset, double bytes_per_cell);

struct patch {
    const char *glyph; /* NULL for an empty cell */
    struct style style;
    bool full;
    enum category main;
};

/* What one cell of it shows. Anything above zero shows as at least an eighth. */
struct patch pile_patch(const struct pile *pile, int cell, bool upright);

/* A bar in the pen's next `width` cells, which `whole` bytes would fill. */
void bar_draw(struct pen *pen, int width, const double *categories, double whole);
