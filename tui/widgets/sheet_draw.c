/* Fits a sheet's columns to the screen, and draws it. */
#include "tui/widgets/sheet.h"

#include "analyze/document/cell.h"
#include "formats/base/text.h"
#include "tui/widgets/bar.h"

enum { GAP = 2, MEASURED_TEXTS = 2000, LEAST_TEXT = 14, LEAST_MAIN_TEXT = 32, LEAST_BAR = 8, MOST_BAR = 40 };

#define IMPLIED_TAIL "_allocated" /* left off headings where room is short */

/* One frame's layout. */
struct layout {
    const struct sheet *sheet;
    const struct column *columns;
    size_t count;
    int widths[SHEET_MOST_COLUMNS];                         /* 0 for a column that is left out */
    int sorted, bar, main_text, first_size, first_category; /* columns, or -1 */
    int bar_width;
    bool units_everywhere;
};

static int cell_width(const struct row *row, size_t column, enum unit unit) {
    char *text = row_cell_text(row, column, unit);
    int width = text_cells(text);
    free(text);
    return width;
}

/* The widest number is the lowest or the highest, so only those two are formatted. */
static int measure_column(const struct sheet *sheet, size_t column) {
    enum column_type type = sheet->table->spec->columns[column].type;
    const struct row *lowest = NULL, *highest = NULL;
    int width = 1;
    for (size_t i = 0; i < sheet->order.count; i++) {
        const struct row *row = sheet->order.items[i].row;
        if (column_holds_text(type) && i == MEASURED_TEXTS) break;
        if (column_holds_text(type)) {
            width = MAXIMUM(width, cell_width(row, column, sheet->unit));
        } else if (row->cells[column].known) {
            if (!lowest || cell_compare(&row->cells[column], &lowest->cells[column], type) < 0) lowest = row;
            if (!highest || cell_compare(&row->cells[column], &highest->cells[column], type) > 0) highest = row;
        }
    }
    if (!lowest) return width;
    int least = type == COLUMN_SECONDS ? 6 : column_holds_bytes(type) ? 5 : 1; /* for "<0.001" and its like */
    return MAXIMUM(least, MAXIMUM(cell_width(lowest, column, sheet->unit), cell_width(highest, column, sheet->unit)));
}

static void measure(struct sheet *sheet, enum unit unit, int bar) {
    if (sheet->measured && sheet->measured_for == unit) return;
    sheet->measured = true;
    sheet->measured_for = unit;
    sheet->unit = table_unit(sheet->table, unit);
    for (size_t i = 0; i < sheet->table->spec->column_count; i++) {
        sheet->columns[i].shown = column_is_shown(sheet->table, i);
        if (sheet->columns[i].shown && sheet->table->spec->columns[i].type != COLUMN_TREE)
            sheet->columns[i].width = measure_column(sheet, i);
    }
    sheet->bar_highest = 0;
    for (size_t i = 0; bar >= 0 && i < sheet->order.count; i++)
        sheet->bar_highest = MAXIMUM(sheet->bar_highest, sheet->order.items[i].row->cells[bar].integer);
}

static int indent_of(const struct row *row) { return 2 * (int)(MINIMUM(MAXIMUM(row->depth, 1), 64) - 1); }

static int tree_width(const struct sheet *sheet, size_t column) {
    int width = 0;
    for (size_t i = 0; i < MINIMUM(sheet->shown.count, MEASURED_TEXTS); i++) {
        const struct row *row = sheet->order.items[sheet->shown.items[i]].row;
        width = MAXIMUM(width, indent_of(row) + 2 + cell_width(row, column, sheet->unit));
    }
    return MAXIMUM(width, 24);
}

static char *heading_of(const struct layout *layout, size_t column) {
    const struct column *spec = &layout->columns[column];
    bool bare = column_holds_bytes(spec->type) && !layout->units_everywhere && (int)column != layout->first_size;
    char *name = bare ? memory_string(spec->name) : column_heading(spec, layout->sheet->unit);
    char *tail = layout->units_everywhere ? NULL : strstr(name, IMPLIED_TAIL);
    if (tail) memmove(tail, tail + strlen(IMPLIED_TAIL), strlen(tail + strlen(IMPLIED_TAIL)) + 1);
    const char *arrow = (int)column != layout->sorted ? ""
                        : layout->sheet->ascending    ? glyph("↑", "^ ")
                                                      : glyph("↓", "v ");
    char *heading = text_format("%s%s", arrow, name);
    free(name);
    return heading;
}

static int least_width(const struct layout *layout, size_t column) {
    if (!column_holds_text(layout->columns[column].type)) return layout->widths[column];
    return MINIMUM(layout->widths[column], (int)column == layout->main_text ? LEAST_MAIN_TEXT : LEAST_TEXT);
}

static int total_width(const struct layout *layout, bool least) {
    int total = layout->bar_width ? layout->bar_width + GAP : 0;
    for (size_t i = 0; i < layout->count; i++)
        if (layout->widths[i]) total += (least ? least_width(layout, i) : layout->widths[i]) + GAP;
    return total - GAP;
}

static void take_natural_widths(struct layout *layout) {
    for (size_t i = 0; i < layout->count; i++) {
        if (!layout->sheet->columns[i].shown) continue;
        char *heading = heading_of(layout, i);
        int width =
            layout->columns[i].type == COLUMN_TREE ? tree_width(layout->sheet, i) : layout->sheet->columns[i].width;
        layout->widths[i] = MAXIMUM(width, text_cells(heading));
        free(heading);
    }
}

static void drop_columns(struct layout *layout, int room, bool minor) {
    for (int i = (int)layout->count; i-- && total_width(layout, !minor) > room;) {
        bool needed = i == layout->sorted || i == layout->main_text || i == layout->first_size || i == layout->bar;
        if (!needed && (!minor || layout->columns[i].flags & COLUMN_MINOR)) layout->widths[i] = 0;
    }
}

/* A few of the categories would mislead, and the bar shows them all. */
static void drop_categories(struct layout *layout) {
    for (int i = layout->first_category; i >= 0 && i < layout->first_category + CATEGORY_COUNT; i++)
        if (i != layout->sorted) layout->widths[i] = 0;
}

static void fit(struct layout *layout, int room) {
    if (layout->bar >= 0) layout->bar_width = MAXIMUM(LEAST_BAR, layout->sheet->paint ? room / 2 - 4 : room / 8);
    layout->units_everywhere = true;
    take_natural_widths(layout);
    layout->units_everywhere = total_width(layout, false) <= room;
    take_natural_widths(layout);
    if (total_width(layout, false) > room) drop_categories(layout);
    drop_columns(layout, room, true);
    if (layout->count && layout->columns[0].type == COLUMN_INTEGER && total_width(layout, true) > room)
        layout->bar_width = 0; /* in a list of numbers, another number says more than a bar */
    drop_columns(layout, room, false);
    for (int i = (int)layout->count; i--;) {
        int excess = total_width(layout, false) - room;
        if (excess > 0 && i != layout->main_text)
            layout->widths[i] = MAXIMUM(least_width(layout, (size_t)i), layout->widths[i] - excess);
    }
    if (total_width(layout, true) > room + LEAST_MAIN_TEXT / 2) layout->bar_width = 0;
    int spare = room - total_width(layout, false);
    if (spare < 0 && layout->main_text >= 0)
        layout->widths[layout->main_text] = MAXIMUM(4, layout->widths[layout->main_text] + spare);
    if (spare > 0 && layout->bar_width)
        layout->bar_width = MINIMUM(layout->bar_width + spare, layout->sheet->paint ? room : MOST_BAR);
}

static struct layout lay_out(struct sheet *sheet, enum unit unit, int room) {
    const struct table_spec *spec = sheet->table->spec;
    struct layout layout = {sheet, spec->columns, spec->column_count, .main_text = -1, .first_size = -1};
    layout.sorted = sheet->sort_name ? table_column(spec, sheet->sort_name) : -1;
    layout.bar = sheet->bar_name ? table_column(spec, sheet->bar_name) : -1;
    layout.first_category = table_column(spec, category_name(CATEGORY_PARAMETER));
    measure(sheet, unit, layout.bar);
    for (int i = (int)spec->column_count; i--;) {
        if (!sheet->columns[i].shown) continue;
        if (column_holds_bytes(spec->columns[i].type)) layout.first_size = i;
        if (column_holds_text(spec->columns[i].type) && !(spec->columns[i].flags & COLUMN_MINOR)) layout.main_text = i;
    }
    fit(&layout, room);
    return layout;
}

static void draw_bar(const struct layout *layout, struct pen *pen, const struct row *row) {
    const struct sheet *sheet = layout->sheet;
    if (sheet->paint) {
        sheet->paint(pen, layout->bar_width, row, sheet->context);
        return;
    }
    double categories[CATEGORY_COUNT] = {[CATEGORY_OTHER] = (double)row->cells[layout->bar].integer};
    for (int i = 0; layout->first_category >= 0 && i < CATEGORY_COUNT; i++)
        categories[i] = (double)row->cells[layout->first_category + i].integer;
    bar_draw(pen, layout->bar_width, categories, (double)sheet->bar_highest);
}

static void draw_text(struct pen *pen, struct style style, enum column_type type, const char *text, int width) {
    /* A path that must be cut is cut at a folder, if the rest then fits. */
    for (const char *slash = text; type == COLUMN_PATH && text_cells(text) > width && (slash = strchr(slash, '/'));)
        if (text_cells(++slash) <= width) text = slash;
    if (column_aligns_right(type))
        pen_right(pen, style, text, width);
    else
        pen_field(pen, style, text, width, type == COLUMN_PATH ? SHORTEN_START : SHORTEN_END);
}

static struct style cell_style(const struct cell *cell, enum column_type type) {
    if (!cell->known || (column_holds_bytes(type) && !cell->integer)) return STYLE_FAINT;
    if (type != COLUMN_CHANGE) return STYLE_PLAIN;
    return (struct style){cell->integer > 0 ? COLOUR_WARNING : COLOUR_ACCENT};
}

static void draw_cell(const struct layout *layout, struct pen *pen, const struct sheet_line *line, size_t column,
                      bool selected) {
    enum column_type type = layout->columns[column].type;
    struct style style = selected ? STYLE_SELECTED : cell_style(&line->row->cells[column], type);
    int end = pen->x + layout->widths[column];
    if (type == COLUMN_TREE) {
        pen_repeat(pen, style, " ", MINIMUM(indent_of(line->row), layout->widths[column] / 2));
        pen_text(pen, style,
                 !line->has_children                  ? "  "
                 : sheet_is_open(layout->sheet, line) ? glyph("▾ ", "- ")
                                                      : glyph("▸ ", "+ "));
    }
    char *text = row_cell_text(line->row, column, layout->sheet->unit);
    draw_text(pen, style, type, text, end - pen->x);
    free(text);
}

/* A picture goes last, and a bar beside its number. */
static bool bar_follows(const struct layout *layout, size_t column) {
    return layout->bar_width && (layout->sheet->paint ? column + 1 == layout->count : (int)column == layout->bar);
}

static void draw_line(const struct layout *layout, struct pen pen, const struct sheet_line *line, bool selected) {
    struct style style = selected ? STYLE_SELECTED : STYLE_PLAIN;
    pen_text(&pen, style, selected && !theme_has_colour() ? ">" : " ");
    for (size_t i = 0; i < layout->count; i++) {
        if (layout->widths[i]) {
            draw_cell(layout, &pen, line, i, selected);
            pen_repeat(&pen, style, " ", bar_follows(layout, i) ? 1 : GAP);
        }
        if (!bar_follows(layout, i)) continue;
        pen_repeat(&pen, STYLE_PLAIN, " ", layout->widths[i] > 0);
        draw_bar(layout, &pen, line->row);
        pen_repeat(&pen, STYLE_PLAIN, " ", 1);
        pen_repeat(&pen, style, " ", 1);
    }
}

static void draw_headings(struct sheet *sheet, const struct layout *layout, struct pen pen) {
    struct style rule = {COLOUR_FAINT, .underline = true};
    pen_text(&pen, rule, " ");
    for (size_t i = 0; i < layout->count; i++) {
        sheet->columns[i].x = pen.x;
        sheet->columns[i].drawn_width = layout->widths[i];
        if (layout->widths[i]) {
            char *heading = heading_of(layout, i);
            struct style style = {(int)i == layout->sorted ? COLOUR_ACCENT : COLOUR_PLAIN, .bold = true,
                                  .underline = true};
            draw_text(&pen, style, layout->columns[i].type, heading, layout->widths[i]);
            pen_repeat(&pen, rule, " ", GAP);
            free(heading);
        }
        if (bar_follows(layout, i)) pen_repeat(&pen, rule, " ", layout->bar_width + GAP);
    }
    pen_repeat(&pen, rule, " ", pen_room(&pen));
}

void sheet_draw(struct sheet *sheet, struct area area, enum unit unit) {
    sheet->area = area;
    if (!sheet->table) return;
    struct layout layout = lay_out(sheet, unit, area.width - 2);
    draw_headings(sheet, &layout, pen_at(area_take_top(&area, 1), 0));
    scroll_draw(&sheet->scroll, &area, sheet->shown.count);
    for (size_t i = sheet->scroll.top; i < MINIMUM(sheet->shown.count, sheet->scroll.top + (size_t)area.height); i++)
        draw_line(&layout, pen_at(area, (int)(i - sheet->scroll.top)), &sheet->order.items[sheet->shown.items[i]],
                  i == sheet->scroll.selected);
}
