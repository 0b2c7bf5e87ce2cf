#include "analyze/document/render.h"

#include "analyze/document/formats.h"

#include <strings.h>

static const char *const format_names[] = {"table", "csv", "json", "yaml", "markdown", "rst"};

static const struct column note_columns[] = {
    {"kind", COLUMN_TEXT, "lead, text, code, note or warning"},
    {"text", COLUMN_TEXT, "What the report says in words"},
};
static const struct table_spec notes_spec = {"notes", NULL, COLUMNS(note_columns), TABLE_OF_DEVICES};

bool format_parse(const char *text, enum format *format, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(format_names); i++) {
        if (strcasecmp(text, format_names[i]) != 0) continue;
        *format = (enum format)i;
        return true;
    }
    return error_set(error, "unknown format '%s'; choose from table, csv, json, yaml, markdown, rst", text);
}

static struct table *gather_notes(const struct document *document, struct document *holder) {
    static const char *const kinds[] = {"lead", "text", "code", "note", "warning"};
    static const struct origin nobody = {NULL, -1, -1, -1};
    struct table *notes = document_table(holder, &notes_spec);
    array_each (item, &document->items) {
        if (item->table) continue;
        struct row *row = table_add_row(notes, item->has_origin ? &item->origin : &nobody);
        row_text(row, kinds[item->kind]);
        row_text(row, item->text);
    }
    return notes;
}

static bool refuse_table(const struct document *document, const char *name, struct error *error) {
    struct buffer names = {0};
    array_each (item, &document->items) {
        if (item->table) buffer_print(&names, "%s%s", names.size ? ", " : "", item->table->spec->name);
    }
    error_set(error, "this report has no table '%s'; it has %s", name, names.size ? buffer_text(&names) : "none");
    buffer_clear(&names);
    return false;
}

bool render_document(const struct document *document, const struct render_options *options, FILE *stream,
                     struct error *error) {
    struct document holder = {0}, whole = {0}; /* `whole` borrows its items */
    array_each (item, &document->items) *array_push(&whole.items) = *item;
    bool for_people = format_is_for_people(options->format);
    if (!for_people && !document_find(document, notes_spec.name))
        array_push(&whole.items)->table = gather_notes(document, &holder);

    const struct table *only = options->table ? document_find(&whole, options->table) : NULL;
    bool found = only || !options->table || refuse_table(&whole, options->table, error);
    if (found && for_people) render_for_people(&whole, only, options, stream);
    if (found && !for_people) render_data(&whole, only, options->format, stream);
    array_clear(&whole.items);
    document_clear(&holder);
    return found;
}
