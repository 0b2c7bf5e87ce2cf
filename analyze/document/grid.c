#include "analyze/document/grid.h"

#include "analyze/document/cell.h"
#include "analyze/document/fold.h"
#include "analyze/document/origin.h"
#include "formats/cli/display.h"

#include <limits.h>
#include <math.h>

static struct grid_column *add_column(struct grid *grid, const struct column *spec, enum unit unit) {
    struct grid_column *column = array_push(&grid->columns);
    *column = (struct grid_column){spec, column_heading(spec, unit), column_unit(spec, unit)};
    column->cells = memory_zeroed(grid->row_count, sizeof *column->cells);
    return column;
}

static void set_cell(struct grid_column *column, size_t row, char *text) {
    size_t width = display_width(text);
    column->cells[row] = text;
    column->widest = MAXIMUM(column->widest, width);
}

static bool shows_origin_part(const struct table *table, enum origin_part part) {
    if (!(table->spec->flags & TABLE_ACROSS) || !origin_part_applies(table->spec, part)) return false;
    if (part == ORIGIN_RANK || part == ORIGIN_DEVICE) return true;
    array_each (row, &table->rows) {
        if (origin_part_differs(&(*row)->origin, &table->rows.items[0]->origin, part)) return true;
    }
    return false;
}

static void add_origin(struct grid *grid, const struct table_lines *lines, enum origin_part part) {
    struct grid_column *column = add_column(grid, &origin_columns[part], UNIT_B);
    column->is_origin = true;
    for (size_t i = 0; i < grid->row_count; i++) {
        struct cell cell = origin_cell(&lines->lines.items[i].row->origin, part);
        set_cell(column, i, cell_text(&cell, column->spec->type, UNIT_B));
    }
}

static char *indented(char *label, unsigned levels, const char *indent) {
    struct buffer text = {0};
    while (levels--) buffer_print(&text, "%s", indent);
    buffer_print(&text, "%s", label);
    free(label);
    return buffer_text(&text);
}

void grid_build(struct grid *grid, const struct table *table, const struct render_options *options,
                const char *indent) {
    struct table_lines lines = {0};
    table_lines_build(&lines, table, options->unfold);
    grid->row_count = lines.lines.count;
    grid->folded = lines.folded;
    for (enum origin_part part = 0; part < ORIGIN_PARTS; part++)
        if (shows_origin_part(table, part)) add_origin(grid, &lines, part);

    unsigned top = UINT_MAX;
    array_each (line, &lines.lines) top = MINIMUM(top, MAXIMUM(line->row->depth, 1));
    enum unit unit = table_unit(table, options->unit);
    for (size_t index = 0; index < table->spec->column_count; index++) {
        if (!column_is_shown(table, index)) continue;
        struct grid_column *column = add_column(grid, &table->spec->columns[index], unit);
        for (size_t i = 0; i < grid->row_count; i++) {
            const struct table_line *line = &lines.lines.items[i];
            char *text = table_line_text(line, index, unit, options->unicode);
            if (column_holds_bytes(column->spec->type))
                column->largest = fmax(column->largest, fabs((double)line->row->cells[index].integer));
            bool nested = column->spec->type == COLUMN_TREE && line->row->depth > top;
            set_cell(column, i, nested ? indented(text, line->row->depth - top, indent) : text);
        }
    }
    table_lines_clear(&lines);
}

void grid_clear(struct grid *grid) {
    array_each (column, &grid->columns) {
        for (size_t i = 0; i < grid->row_count; i++) free(column->cells[i]);
        free(column->cells);
        free(column->heading);
    }
    array_clear(&grid->columns);
}

void grid_put_cell(struct buffer *page, const struct grid_column *column, const char *text, size_t width) {
    size_t used = display_width(text), spare = width > used ? width - used : 0;
    bool right = column_aligns_right(column->spec->type);
    display_pad(page, ' ', right ? spare : 0);
    buffer_append(page, text, strlen(text));
    display_pad(page, ' ', right ? 0 : spare);
}
