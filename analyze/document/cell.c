#include "analyze/document/cell.h"

#include "formats/base/text.h"
#include "formats/cli/display.h"

#include <inttypes.h>
#include <math.h>

static uint64_t magnitude(int64_t value) { return value < 0 ? 0 - (uint64_t)value : (uint64_t)value; }

static bool is_empty(const struct cell *cell, enum column_type type) {
    if (!cell->known) return true;
    return column_holds_text(type) ? !*cell->text : column_holds_number(type) ? cell->number == 0 : !cell->integer;
}

bool column_is_shown(const struct table *table, size_t column) {
    const struct column *spec = &table->spec->columns[column];
    if (spec->flags & COLUMN_DATA_ONLY) return false;
    if (!(spec->flags & COLUMN_HIDE_EMPTY)) return true;
    array_each (row, &table->rows) {
        if (!(*row)->data_only && !is_empty(&(*row)->cells[column], spec->type)) return true;
    }
    return false;
}

enum unit table_unit(const struct table *table, enum unit unit) {
    uint64_t largest = 0;
    for (size_t i = 0; unit == UNIT_AUTO && i < table->spec->column_count; i++) {
        const struct column *column = &table->spec->columns[i];
        if (!column_holds_bytes(column->type) || column->flags & COLUMN_DATA_ONLY) continue;
        array_each (row, &table->rows) {
            if (!(*row)->data_only) largest = MAXIMUM(largest, magnitude((*row)->cells[i].integer));
        }
    }
    return unit_resolve(unit, largest);
}

const char *column_unit(const struct column *column, enum unit unit) {
    if (column_holds_bytes(column->type)) return unit_name(unit);
    if (column->type == COLUMN_PERCENT && !strstr(column->name, "percent")) return "%";
    if (column->type == COLUMN_SECONDS && !strstr(column->name, "seconds")) return "s";
    return "";
}

char *column_heading(const struct column *column, enum unit unit) {
    struct buffer heading = {0};
    display_append(&heading, column->name);
    if (*column_unit(column, unit)) buffer_print(&heading, " (%s)", column_unit(column, unit));
    return buffer_text(&heading);
}

static char *decimal_text(double number, int decimals) {
    if (number > 0 && number * pow(10, decimals) < 0.5) return text_format("<0.%0*d", decimals, 1);
    return text_format(fabs(number) < 1e15 ? "%.*f" : "%.*e", decimals, number);
}

char *cell_text(const struct cell *cell, enum column_type type, enum unit unit) {
    if (!cell->known) return memory_string("-");
    switch (type) {
    case COLUMN_BYTES:
    case COLUMN_CHANGE: {
        const char *sign = cell->integer < 0 ? "-" : cell->integer && type == COLUMN_CHANGE ? "+" : "";
        return text_format("%s%s", sign, size_number(magnitude(cell->integer), unit).text);
    }
    case COLUMN_INTEGER: return text_format("%" PRId64, cell->integer);
    case COLUMN_NUMBER: return decimal_text(cell->number, 2);
    case COLUMN_PERCENT: return decimal_text(cell->number, 1);
    case COLUMN_SECONDS: return decimal_text(cell->number, 3);
    case COLUMN_BOOLEAN: return memory_string(cell->integer ? "yes" : "no");
    default: return display_safe(cell->text);
    }
}

char *row_cell_text(const struct row *row, size_t column, enum unit unit) {
    enum column_type type = row->spec->columns[column].type;
    return type == COLUMN_TREE && row->label ? display_safe(row->label) : cell_text(&row->cells[column], type, unit);
}

int cell_compare(const struct cell *a, const struct cell *b, enum column_type type) {
    if (!a->known || !b->known) return COMPARE(a->known, b->known);
    if (column_holds_text(type)) return strverscmp(a->text, b->text);
    return column_holds_number(type) ? COMPARE(a->number, b->number) : COMPARE(a->integer, b->integer);
}
