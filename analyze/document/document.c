#include "analyze/document/document.h"

#include "analyze/document/cell.h"
#include "formats/base/buffer.h"

#include <assert.h>
#include <math.h>

static void destroy_table(struct table *table) {
    for (size_t index = 0; index < table->rows.count; index++) {
        struct row *row = table->rows.items[index];
        for (size_t i = 0; i < table->spec->column_count; i++)
            if (row->cells[i].known && column_holds_text(table->spec->columns[i].type)) free(row->cells[i].text);
        free(row->label);
        free(row);
    }
    array_clear(&table->rows);
    free(table);
}

void document_clear(struct document *document) {
    array_each (item, &document->items) {
        if (item->table) destroy_table(item->table);
        free(item->text);
    }
    array_clear(&document->items);
    free(document->host);
    *document = (struct document){0};
}

struct table *document_table(struct document *document, const struct table_spec *spec) {
    array_each (item, &document->items) {
        if (item->table && item->table->spec == spec) return item->table;
    }
    struct table *table = memory_zeroed(1, sizeof *table);
    table->spec = spec;
    array_push(&document->items)->table = table;
    return table;
}

struct table *document_find(const struct document *document, const char *name) {
    array_each (item, &document->items) {
        if (item->table && !strcmp(item->table->spec->name, name)) return item->table;
    }
    return NULL;
}

static bool is_about(const struct document_item *item, const struct origin *origin) {
    if (!origin || !item->has_origin) return !origin && !item->has_origin;
    return item->origin.rank == origin->rank && item->origin.attempt == origin->attempt &&
           item->origin.device == origin->device && item->origin.host == origin->host;
}

static bool shares_section(const struct origin *a, const struct origin *b) {
    return a->rank == b->rank && a->attempt == b->attempt && a->host == b->host &&
           (a->device == b->device || a->device < 0 || b->device < 0);
}

/* Every scope's rows go into the same tables, so a later scope's sentence goes before those that it has not reached. */
static size_t place_for(const struct document *document, const struct origin *origin) {
    size_t place = document->items.count;
    for (size_t i = place; origin && i--;) {
        const struct document_item *item = &document->items.items[i];
        if (!item->table && item->has_origin && shares_section(&item->origin, origin)) break;
        if (!item->table || !item->table->rows.count || item->table->spec->flags & (TABLE_ACROSS | TABLE_NO_SCOPE))
            continue;
        if (shares_section(&(*array_last(&item->table->rows))->origin, origin)) break;
        place = i;
    }
    return place;
}

void document_say(struct document *document, const struct origin *origin, enum sentence_kind kind, const char *format,
                  ...) {
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&text, format, arguments);
    va_end(arguments);
    struct document_item said = {.kind = kind, .text = buffer_text(&text), .has_origin = origin};
    if (origin) said.origin = *origin;
    array_each (item, &document->items) {
        if (item->table || !is_about(item, origin) || strcmp(item->text, said.text) != 0) continue;
        buffer_clear(&text);
        return;
    }
    size_t place = place_for(document, origin);
    *array_insert(&document->items, place) = said;
}

void document_take(struct document *document, struct document *notes) {
    array_each (item, &notes->items) document_say(document, NULL, item->kind, "%s", item->text);
    document_clear(notes);
}

void document_set_host(struct document *document, const char *host) {
    free(document->host);
    document->host = host ? memory_string(host) : NULL;
    array_each (item, &document->items) {
        item->origin.host = document->host;
        if (item->table)
            array_each (row, &item->table->rows) (*row)->origin.host = document->host;
    }
}

struct row *table_add_row(struct table *table, const struct origin *origin) {
    struct row *row = memory_zeroed(1, sizeof *row + table->spec->column_count * sizeof *row->cells);
    row->spec = table->spec;
    row->cells = (struct cell *)(row + 1);
    row->origin = origin ? *origin : (struct origin){.device = -1};
    *array_push(&table->rows) = row;
    return row;
}

int table_column(const struct table_spec *spec, const char *name) {
    for (size_t i = 0; i < spec->column_count; i++)
        if (!strcmp(spec->columns[i].name, name)) return (int)i;
    return -1;
}

static enum column_type next_type(const struct row *row) {
    assert(row->filled < row->spec->column_count);
    return row->spec->columns[row->filled].type;
}

void row_null(struct row *row) {
    next_type(row);
    row->filled++;
}

void row_maybe(struct row *row, bool known, int64_t value) {
    assert(!column_holds_text(next_type(row)) && !column_holds_number(next_type(row)));
    row->cells[row->filled++] = (struct cell){.known = known, .integer = known ? value : 0};
}

void row_integer(struct row *row, int64_t value) { row_maybe(row, true, value); }

void row_number(struct row *row, double value) {
    assert(column_holds_number(next_type(row)));
    row->cells[row->filled++] = (struct cell){.known = isfinite(value), .number = isfinite(value) ? value : 0};
}

void row_text(struct row *row, const char *text) {
    assert(column_holds_text(next_type(row)));
    row->cells[row->filled++] = (struct cell){.known = text, .text = text ? memory_string(text) : NULL};
}

void row_label(struct row *row, const char *label, unsigned depth) {
    free(row->label);
    row->label = memory_string(label);
    row->depth = depth;
}
