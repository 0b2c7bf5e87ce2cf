#include "tui/widgets/sheet.h"

#include "analyze/document/cell.h"
#include "analyze/document/render.h"

static int sort_column(const struct sheet *sheet) {
    return sheet->sort_name ? table_column(sheet->table->spec, sheet->sort_name) : -1;
}

static int compare_rows(const void *first, const void *second, void *context) {
    const struct sheet *sheet = ((const struct sheet **)context)[0];
    const struct column *column = ((const struct column **)context)[1];
    size_t a = *(const size_t *)first, b = *(const size_t *)second,
           index = (size_t)(column - sheet->table->spec->columns);
    struct cell one = sheet->table->rows.items[a]->cells[index], other = sheet->table->rows.items[b]->cells[index];
    if (column->type == COLUMN_CHANGE) { /* a large fall matters as much as a large rise */
        one.integer = llabs(one.integer);
        other.integer = llabs(other.integer);
    }
    int order = cell_compare(&one, &other, column->type);
    return !order ? COMPARE(a, b) : sheet->ascending ? order : -order;
}

static size_t subtree_end(const struct table *table, size_t index) {
    size_t end = index + 1;
    while (end < table->rows.count && table->rows.items[end]->depth > table->rows.items[index]->depth) end++;
    return end;
}

static void add_siblings(struct sheet *sheet, size_t first, size_t end, size_t parent) {
    const struct table *table = sheet->table;
    ARRAY(size_t) siblings = {0};
    for (size_t index = first; index < end; index = subtree_end(table, index)) *array_push(&siblings) = index;
    int column = sort_column(sheet);
    if (column >= 0 && siblings.count > 1)
        qsort_r(siblings.items, siblings.count, sizeof(size_t), compare_rows,
                (const void *[]){sheet, &table->spec->columns[column]});
    array_each (index, &siblings) {
        size_t children_end = subtree_end(table, *index);
        *array_push(&sheet->order) = (struct sheet_line){table->rows.items[*index], parent, children_end > *index + 1};
        add_siblings(sheet, *index + 1, children_end, sheet->order.count);
    }
    array_clear(&siblings);
}

bool sheet_is_open(const struct sheet *sheet, const struct sheet_line *line) {
    return line->has_children && (line->row->depth < sheet->depth) != (map_get(&sheet->toggled, line->row->key) != 0);
}

static void flip(struct sheet *sheet, const struct sheet_line *line) {
    if (!map_remove(&sheet->toggled, line->row->key)) map_put(&sheet->toggled, line->row->key, 1);
}

/* A selected row that is folded away hands the selection to the ancestor that stands for it. */
static void refold(struct sheet *sheet) {
    unsigned hidden_below = UINT32_MAX;
    sheet->shown.count = 0;
    if (!sheet->has_selection) sheet->scroll.selected = 0;
    for (size_t i = 0; i < sheet->order.count; i++) {
        const struct sheet_line *line = &sheet->order.items[i];
        if (line->row->depth <= hidden_below) {
            *array_push(&sheet->shown) = i;
            hidden_below = sheet_is_open(sheet, line) ? UINT32_MAX : line->row->depth;
        }
        if (sheet->has_selection && line->row->key == sheet->selected_key)
            sheet->scroll.selected = sheet->shown.count - 1;
    }
    sheet->scroll.selected = MINIMUM(sheet->scroll.selected, sheet->shown.count - (sheet->shown.count > 0));
}

static void reorder(struct sheet *sheet) {
    sheet->order.count = 0;
    if (sheet->table) add_siblings(sheet, 0, sheet->table->rows.count, 0);
    refold(sheet);
}

void sheet_show(struct sheet *sheet, const struct table *table) {
    sheet->table = table;
    sheet->measured = false;
    reorder(sheet);
}

void sheet_reset(struct sheet *sheet) {
    map_clear(&sheet->toggled);
    sheet->has_selection = false;
}

void sheet_clear(struct sheet *sheet) {
    sheet_reset(sheet);
    array_clear(&sheet->order);
    array_clear(&sheet->shown);
    sheet->table = NULL;
}

static const struct sheet_line *selected_line(const struct sheet *sheet) {
    return sheet->shown.count ? &sheet->order.items[sheet->shown.items[sheet->scroll.selected]] : NULL;
}

const struct row *sheet_selected(const struct sheet *sheet) {
    return sheet->shown.count ? selected_line(sheet)->row : NULL;
}

static void keep_selection(struct sheet *sheet) {
    sheet->has_selection = sheet->shown.count;
    if (sheet->has_selection) sheet->selected_key = sheet_selected(sheet)->key;
}

static void select_line(struct sheet *sheet, const struct sheet_line *line) {
    sheet->has_selection = true;
    sheet->selected_key = line->row->key;
    while (line->parent) {
        line = &sheet->order.items[line->parent - 1];
        if (!sheet_is_open(sheet, line)) flip(sheet, line);
    }
    refold(sheet);
}

void sheet_select(struct sheet *sheet, uint64_t key) {
    array_each (line, &sheet->order) {
        if (line->row->key == key) select_line(sheet, line);
    }
}

bool sheet_toggle(struct sheet *sheet) {
    const struct sheet_line *line = selected_line(sheet);
    if (!line || !line->has_children) return false;
    flip(sheet, line);
    select_line(sheet, line);
    return true;
}

bool sheet_leave(struct sheet *sheet) {
    const struct sheet_line *line = selected_line(sheet);
    if (line && sheet_is_open(sheet, line)) return sheet_toggle(sheet);
    if (!line || !line->parent) return false;
    select_line(sheet, &sheet->order.items[line->parent - 1]);
    return true;
}

void sheet_set_depth(struct sheet *sheet, unsigned depth) {
    sheet->depth = depth;
    map_clear(&sheet->toggled);
    refold(sheet);
    if (sheet->has_selection) keep_selection(sheet);
}

void sheet_sort_by(struct sheet *sheet, size_t column) {
    const struct column *spec = &sheet->table->spec->columns[column];
    sheet->ascending = (int)column == sort_column(sheet)
                           ? !sheet->ascending
                           : column_holds_text(spec->type) || (!column && spec->type == COLUMN_INTEGER);
    sheet->sort_name = spec->name;
    reorder(sheet);
}

static void sort_by_next(struct sheet *sheet) {
    size_t count = sheet->table->spec->column_count, from = (size_t)sort_column(sheet) + 1;
    for (size_t distance = 0; distance < count; distance++) {
        if (!column_is_shown(sheet->table, (from + distance) % count)) continue;
        sheet_sort_by(sheet, (from + distance) % count);
        return;
    }
}

bool sheet_act(struct sheet *sheet, enum key_action action) {
    if (!sheet->table) return false;
    if (action == ACTION_SORT || (action == ACTION_REVERSE && sort_column(sheet) < 0))
        sort_by_next(sheet);
    else if (action == ACTION_REVERSE)
        sheet_sort_by(sheet, (size_t)sort_column(sheet));
    else if (scroll_act(&sheet->scroll, action, sheet->shown.count))
        keep_selection(sheet);
    else
        return false;
    return true;
}

/* A module matches by the end of its name, or else every descendant of a match would be one too. */
static bool name_matches(const struct row *row, const char *name, const char *text) {
    size_t length = strlen(name), reach = (row->label ? strlen(row->label) : length) + strlen(text) - 1;
    return strcasestr(name + (length - MINIMUM(length, reach)), text);
}

static bool row_matches(const struct row *row, const char *text) {
    for (size_t i = 0; i < row->spec->column_count; i++) {
        const struct column *column = &row->spec->columns[i];
        const struct cell *cell = &row->cells[i];
        if (!cell->known) continue;
        if (column->type == COLUMN_TREE ? name_matches(row, cell->text, text)
                                        : column_holds_text(column->type) && strcasestr(cell->text, text))
            return true;
        char *end;
        if (!i && column->type == COLUMN_INTEGER && strtoll(text, &end, 10) == cell->integer && !*end) return true;
    }
    return false;
}

bool sheet_search(struct sheet *sheet, const char *text, int step) {
    size_t count = sheet->order.count, from = count ? sheet->shown.items[sheet->scroll.selected] : 0;
    for (size_t distance = step != 0; *text && count && distance <= count; distance++) {
        const struct sheet_line *line =
            &sheet->order.items[(step < 0 ? from + count - distance : from + distance) % count];
        if (!row_matches(line->row, text)) continue;
        select_line(sheet, line);
        return true;
    }
    return false;
}

void sheet_write_csv(const struct sheet *sheet, FILE *stream) {
    struct table table = {sheet->table->spec};
    array_each (index, &sheet->shown) *array_push(&table.rows) = sheet->order.items[*index].row;
    struct document document = {.items = {&(struct document_item){&table}, 1}};
    render_document(&document, &(struct render_options){.format = FORMAT_CSV}, stream, NULL);
    array_clear(&table.rows);
}

bool sheet_click(struct sheet *sheet, int x, int y) {
    if (!sheet->table || !area_contains(sheet->area, x, y)) return false;
    if (y == sheet->area.y) {
        for (size_t i = 0; i < sheet->table->spec->column_count; i++)
            if (x >= sheet->columns[i].x && x < sheet->columns[i].x + sheet->columns[i].drawn_width)
                sheet_sort_by(sheet, i);
        return false;
    }
    size_t index = sheet->scroll.top + (size_t)(y - sheet->area.y - 1), before = sheet->scroll.selected;
    if (index >= sheet->shown.count) return false;
    sheet->scroll.selected = index;
    keep_selection(sheet);
    return index == before;
}
