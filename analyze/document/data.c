/* JSON, YAML and CSV: every row, with whole bytes and its origin. */
#include "analyze/document/cell.h"
#include "analyze/document/escape.h"
#include "analyze/document/formats.h"
#include "analyze/document/origin.h"

#include <inttypes.h>

/* A table's fields are the parts of its origin, and then its own columns. NULL for one that data do not have. */
static const struct column *field_column(const struct table_spec *spec, size_t field) {
    if (field < ORIGIN_PARTS) return origin_part_applies(spec, field) ? &origin_columns[field] : NULL;
    const struct column *column = &spec->columns[field - ORIGIN_PARTS];
    return column->flags & COLUMN_PEOPLE_ONLY ? NULL : column;
}

static void put_value(struct buffer *page, const struct row *row, size_t field, enum column_type type, bool csv) {
    struct cell cell = field < ORIGIN_PARTS ? origin_cell(&row->origin, field) : row->cells[field - ORIGIN_PARTS];
    if (!cell.known)
        buffer_print(page, "%s", csv ? "" : "null");
    else if (column_holds_text(type))
        (csv ? escape_csv : display_quote)(page, cell.text);
    else if (column_holds_number(type))
        escape_number(page, cell.number);
    else if (type == COLUMN_BOOLEAN)
        buffer_print(page, cell.integer ? "true" : "false");
    else
        buffer_print(page, "%" PRId64, cell.integer);
}

/* With no `row`, it gives the names alone. */
static void put_fields(struct buffer *page, const struct table_spec *spec, const struct row *row, enum format format) {
    const char *separator = "";
    for (size_t field = 0; field < ORIGIN_PARTS + spec->column_count; field++) {
        const struct column *column = field_column(spec, field);
        if (!column) continue;
        buffer_append(page, separator, strlen(separator));
        separator = format == FORMAT_CSV ? "," : format == FORMAT_JSON ? ", " : "\n  ";
        if (format != FORMAT_CSV) {
            (format == FORMAT_JSON ? display_quote : escape_yaml_key)(page, column->name);
            buffer_append(page, ": ", 2);
        }
        row ? put_value(page, row, field, column->type, format == FORMAT_CSV) : escape_csv(page, column->name);
    }
}

static void write_table(const struct table *table, enum format format, FILE *stream) {
    static const struct {
        const char *first, *next, *after_row, *end, *empty;
    } marks[] = {
        [FORMAT_CSV] = {"\n", "\n", "", "\n", "\n"},
        [FORMAT_JSON] = {": [\n    {", ",\n    {", "}", "\n  ]", ": []"},
        [FORMAT_YAML] = {":\n- ", "\n- ", "", "\n", ": []\n"},
    };
    struct buffer page = {0};
    if (format == FORMAT_CSV)
        put_fields(&page, table->spec, NULL, format);
    else
        (format == FORMAT_JSON ? display_quote : escape_yaml_key)(&page, table->spec->name);
    bool any = false;
    array_each (row, &table->rows) {
        if ((*row)->people_only) continue;
        buffer_print(&page, "%s", any ? marks[format].next : marks[format].first);
        put_fields(&page, table->spec, *row, format);
        buffer_print(&page, "%s", marks[format].after_row);
        page_flush(&page, stream);
        any = true;
    }
    buffer_print(&page, "%s", any ? marks[format].end : marks[format].empty);
    page_flush(&page, stream);
    buffer_clear(&page);
}

void render_data(const struct document *document, const struct table *only, enum format format, FILE *stream) {
    bool any = false;
    if (format == FORMAT_JSON) fputs("{", stream);
    array_each (item, &document->items) {
        if (!item->table || (only ? item->table != only : item->table->spec->flags & TABLE_PEOPLE_ONLY)) continue;
        if (format == FORMAT_JSON) fputs(any ? ",\n  " : "\n  ", stream);
        write_table(item->table, format, stream);
        if (format == FORMAT_CSV) return;
        any = true;
    }
    if (format == FORMAT_JSON) fputs("\n}\n", stream);
}
