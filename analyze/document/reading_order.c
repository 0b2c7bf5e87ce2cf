/* The order in which people read a document: what concerns the whole run, and then a section for each origin. */
#include "analyze/document/formats.h"
#include "analyze/document/origin.h"
#include "formats/base/map.h"
#include "formats/cli/display.h"
#include "formats/event/event.h"

struct part {
    const struct document_item *item;
    struct table rows; /* of the item's table, those that belong here; borrowed */
};

struct section {
    struct origin origin;
    ARRAY(struct part) parts;
};

struct outline {
    const struct table *only;
    struct section opening, closing; /* about no one origin */
    ARRAY(struct section) sections;
    struct map by_origin; /* to an index in `sections`, plus 1 */
    struct map devices;   /* from a process to its device plus 1, or to SEVERAL_DEVICES */
    bool in_order;        /* one origin needs no sections */
};

enum { SEVERAL_DEVICES = DEVICE_COUNT + 1 };

struct printer {
    const struct render_options *options;
    const struct page_style *style;
    struct buffer page;
    bool started, explained_folding;
    const struct document_item *previous; /* or NULL after a heading */
};

static uint64_t origin_key(const struct origin *origin, int device) {
    uint64_t host = origin->host ? map_hash(origin->host, strlen(origin->host)) : 0;
    uint64_t parts[] = {host, (uint64_t)origin->rank, (uint64_t)origin->attempt, (uint64_t)device};
    return map_hash(parts, sizeof parts);
}

/* What is said of a process with one device goes with that device. `origin` may be NULL. */
static struct section *section_for(struct outline *outline, const struct origin *origin) {
    if (outline->in_order || !origin) return outline->sections.count ? &outline->closing : &outline->opening;
    struct origin whom = *origin;
    uint64_t device = map_get(&outline->devices, origin_key(origin, -1));
    if (device && device != SEVERAL_DEVICES) whom.device = (int)device - 1;
    uint64_t key = origin_key(&whom, whom.device), index = map_get(&outline->by_origin, key);
    if (index) return &outline->sections.items[index - 1];
    array_push(&outline->sections)->origin = whom;
    map_put(&outline->by_origin, key, outline->sections.count);
    return array_last(&outline->sections);
}

static void place(struct outline *outline, const struct document_item *item, struct row *row,
                  const struct origin *origin) {
    struct section *section = section_for(outline, origin);
    if (!section->parts.count || array_last(&section->parts)->item != item) array_push(&section->parts)->item = item;
    if (!row) return;
    struct table *rows = &array_last(&section->parts)->rows;
    rows->spec = row->spec;
    *array_push(&rows->rows) = row;
}

static void note_device(struct outline *outline, const struct document_item *item, struct row *row,
                        const struct origin *origin) {
    (void)item, (void)row;
    if (!origin || origin->device < 0) return;
    uint64_t key = origin_key(origin, -1), seen = map_get(&outline->devices, key), own = (uint64_t)origin->device + 1;
    map_put(&outline->devices, key, !seen || seen == own ? own : SEVERAL_DEVICES);
}

/* Visits each sentence and row that people see, with its origin if it goes in a section. */
static void walk(struct outline *outline, const struct document *document,
                 void (*visit)(struct outline *, const struct document_item *, struct row *, const struct origin *)) {
    array_each (item, &document->items) {
        if (!item->table) {
            if (!outline->only || item->kind == SENTENCE_WARNING)
                visit(outline, item, NULL, item->has_origin ? &item->origin : NULL);
            continue;
        }
        unsigned flags = item->table->spec->flags;
        if (outline->only ? item->table != outline->only : flags & TABLE_DATA_ONLY) continue;
        array_each (row, &item->table->rows) {
            if ((*row)->data_only) continue;
            visit(outline, item, *row, flags & (TABLE_ACROSS | TABLE_NO_SCOPE) ? NULL : &(*row)->origin);
        }
    }
}

static void clear_section(struct section *section) {
    array_each (part, &section->parts) array_clear(&part->rows.rows);
    array_clear(&section->parts);
}

static void clear_outline(struct outline *outline) {
    clear_section(&outline->opening);
    clear_section(&outline->closing);
    array_each (section, &outline->sections) clear_section(section);
    array_clear(&outline->sections);
    map_clear(&outline->by_origin);
    map_clear(&outline->devices);
}

static void start_block(struct printer *printer) {
    if (printer->started) buffer_append(&printer->page, "\n", 1);
    printer->started = true;
}

static void print_sentence(struct printer *printer, const struct document_item *item) {
    const struct document_item *previous = printer->previous;
    bool joins = printer->style == &terminal_style && previous && !previous->table && item->kind != SENTENCE_CODE &&
                 (previous->kind == item->kind || (previous->kind == SENTENCE_LEAD && item->kind == SENTENCE_TEXT));
    if (!joins) start_block(printer);
    struct buffer text = {0};
    (item->kind == SENTENCE_CODE ? display_append_lines : display_append)(&text, item->text);
    printer->style->sentence(&printer->page, item->kind, buffer_text(&text), printer->options);
    buffer_clear(&text);
}

static void print_table(struct printer *printer, const struct table *table) {
    struct grid grid = {0};
    grid_build(&grid, table, printer->options, printer->style->indent);
    if (grid.columns.count) {
        start_block(printer);
        if (table->spec->title) printer->style->title(&printer->page, table->spec->title, printer->options);
        printer->style->grid(&printer->page, &grid, printer->options);
    }
    if (grid.folded && !printer->explained_folding) {
        start_block(printer);
        printer->style->sentence(&printer->page, SENTENCE_NOTE,
                                 "Alike layers share a line, which gives the figures of each and not their sum. "
                                 "--unfold lists them all.",
                                 printer->options);
        printer->explained_folding = true;
    }
    grid_clear(&grid);
}

static void print_section(struct printer *printer, const struct section *section, FILE *stream) {
    printer->previous = NULL;
    array_each (part, &section->parts) {
        part->item->table ? print_table(printer, &part->rows) : print_sentence(printer, part->item);
        printer->previous = part->item;
        page_flush(&printer->page, stream);
    }
}

static void print_heading(struct printer *printer, const struct origin *origin, const bool *varies) {
    struct buffer text = {0};
    if (varies[ORIGIN_RANK] || origin->device < 0 || !varies[ORIGIN_DEVICE])
        buffer_print(&text, "Rank %d", origin->rank);
    if (varies[ORIGIN_HOST]) {
        buffer_print(&text, text.size ? " on " : "On ");
        display_append(&text, origin->host ? origin->host : "an unknown host");
    }
    if (varies[ORIGIN_ATTEMPT]) buffer_print(&text, text.size ? ", attempt %d" : "Attempt %d", origin->attempt);
    if (origin->device >= 0) buffer_print(&text, "%s%s", text.size ? ", " : "", device_name((unsigned)origin->device));
    start_block(printer);
    printer->style->heading(&printer->page, buffer_text(&text), printer->options);
    buffer_clear(&text);
}

static void print_outline(struct printer *printer, const struct outline *outline, FILE *stream) {
    bool varies[ORIGIN_PARTS] = {0};
    array_each (section, &outline->sections) {
        for (enum origin_part part = 0; part < ORIGIN_PARTS; part++)
            varies[part] |= origin_part_differs(&section->origin, &outline->sections.items[0].origin, part);
    }
    print_section(printer, &outline->opening, stream);
    array_each (section, &outline->sections) {
        print_heading(printer, &section->origin, varies);
        print_section(printer, section, stream);
    }
    if (outline->closing.parts.count) {
        start_block(printer);
        printer->style->heading(&printer->page, "The whole run", printer->options);
    }
    print_section(printer, &outline->closing, stream);
}

void render_for_people(const struct document *document, const struct table *only, const struct render_options *options,
                       FILE *stream) {
    struct outline outline = {only};
    walk(&outline, document, note_device);
    walk(&outline, document, place);
    if (outline.sections.count == 1) {
        clear_outline(&outline);
        outline.in_order = true;
        walk(&outline, document, place);
    }
    struct printer printer = {options, options->format == FORMAT_TABLE ? &terminal_style : &markup_style};
    print_outline(&printer, &outline, stream);
    buffer_clear(&printer.page);
    clear_outline(&outline);
}
