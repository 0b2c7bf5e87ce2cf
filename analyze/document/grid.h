/* A table turned into the texts that people see, before a format lays them out. */
#pragma once

#include "analyze/document/render.h"
#include "formats/base/buffer.h"

struct grid_column {
    const struct column *spec;
    char *heading;    /* with its unit */
    const char *unit; /* or "" */
    char **cells;     /* one for each of the grid's rows */
    size_t widest;    /* of the cells */
    double largest;   /* of its sizes, in bytes; 0 for other types */
    bool is_origin;
};

/* Zeroed is empty. */
struct grid {
    ARRAY(struct grid_column) columns;
    size_t row_count;
    bool folded;
};

/* `indent` goes before a tree's label, once for each level. */
void grid_build(struct grid *grid, const struct table *table, const struct render_options *options, const char *indent);
void grid_clear(struct grid *grid);
/* Appends `text`, padded to `width` on the side that suits the column. */
void grid_put_cell(struct buffer *page, const struct grid_column *column, const char *text, size_t width);
