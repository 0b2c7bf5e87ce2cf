/* The `table` format. To fit a terminal it gives up, in this order: one-line headings, the far ends of long texts,
 * the minor columns, and showing all columns side by side. A number is never cut. */
#include "analyze/document/cell.h"
#include "analyze/document/formats.h"
#include "formats/base/text.h"
#include "formats/cli/display.h"

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define YELLOW "\033[33m"

enum { GAP = 2, ROOMY_TEXT = 36, NARROW_TEXT = 24, NARROWEST_TEXT = 8, WIDEST_PROSE = 120 };

struct slot {
    const struct grid_column *column;
    size_t width;
};

enum headings { HEADINGS_ON_ONE_LINE, HEADINGS_ABOVE_UNITS, HEADINGS_BY_WORD };

/* Columns that stand side by side. */
struct panel {
    ARRAY(struct slot) slots;
    enum headings headings;
};

static void begin_ink(struct buffer *page, const char *ink, const struct render_options *options) {
    if (options->colour && ink) buffer_print(page, "%s", ink);
}

/* Ends the ink before the line feed that the page ends with. */
static void end_ink(struct buffer *page, const char *ink, const struct render_options *options) {
    if (!options->colour || !ink) return;
    page->size--;
    buffer_print(page, "\033[0m\n");
}

static void put_prose(struct buffer *page, const char *ink, const char *text, size_t indent,
                      const struct render_options *options) {
    begin_ink(page, ink, options);
    display_wrap(page, text, 0, indent, MINIMUM(options->width, WIDEST_PROSE));
    end_ink(page, ink, options);
}

static void put_rule(struct buffer *page, size_t width, const struct render_options *options) {
    while (width--) buffer_print(page, options->unicode ? "\u2500" : "-");
}

static void put_heading(struct buffer *page, const char *text, const struct render_options *options) {
    char *marked = text_format("== %s ==", text);
    put_prose(page, BOLD, marked, 0, options);
    free(marked);
}

static void put_title(struct buffer *page, const char *text, const struct render_options *options) {
    put_prose(page, BOLD, text, 0, options);
}

static void put_sentence(struct buffer *page, enum sentence_kind kind, const char *text,
                         const struct render_options *options) {
    if (kind == SENTENCE_CODE) {
        display_pad(page, ' ', 4);
        display_wrap(page, text, 4, 4, 0);
    } else if (kind == SENTENCE_WARNING) {
        char *marked = text_format("Warning: %s", text);
        put_prose(page, YELLOW, marked, 2, options);
        free(marked);
    } else {
        put_prose(page, kind == SENTENCE_LEAD ? BOLD : kind == SENTENCE_NOTE ? DIM : NULL, text, 0, options);
    }
}

static size_t heading_width(const struct grid_column *column, enum headings headings) {
    if (headings == HEADINGS_ON_ONE_LINE) return display_width(column->heading);
    const char *breaks = headings == HEADINGS_BY_WORD ? "_ " : " ";
    size_t widest = *column->unit ? strlen(column->unit) + 2 : 0;
    for (const char *word = column->spec->name; *word; word += strspn(word, breaks)) {
        size_t length = strcspn(word, breaks);
        widest = MAXIMUM(widest, length);
        word += length;
    }
    return widest;
}

static size_t panel_width(const struct panel *panel) {
    size_t width = 0;
    array_each (slot, &panel->slots) width += slot->width + (slot > panel->slots.items ? GAP : 0);
    return width;
}

static void size_slots(struct panel *panel, size_t longest_text) {
    array_each (slot, &panel->slots) {
        const struct grid_column *column = slot->column;
        size_t heading = heading_width(column, panel->headings);
        size_t cells = column_holds_text(column->spec->type) ? MINIMUM(column->widest, longest_text) : column->widest;
        slot->width = MAXIMUM(heading, cells);
    }
}

/* Leaves texts as long as `width` allows, and no shorter than `shortest`. Returns whether the panel fits. */
static bool squeeze(struct panel *panel, size_t width, size_t shortest) {
    for (size_t longest = MAXIMUM(width, shortest); longest >= shortest; longest--) {
        size_slots(panel, longest);
        if (panel_width(panel) <= width) return true;
    }
    return false;
}

/* Sizes count by their share of the table's largest, so that the category that fills the device goes last. */
static double worth(const struct grid_column *column, double largest) {
    static const double worth_of_others = 0.01;
    return column_holds_bytes(column->spec->type) ? column->largest / largest : worth_of_others;
}

static void drop_minor_columns(struct panel *panel, size_t width) {
    double largest = 1;
    array_each (slot, &panel->slots) largest = MAXIMUM(largest, slot->column->largest);
    while (!squeeze(panel, width, ROOMY_TEXT)) {
        size_t least = 0;
        for (size_t i = 1; i < panel->slots.count; i++) {
            const struct grid_column *column = panel->slots.items[i].column;
            if (!(column->spec->flags & COLUMN_MINOR)) continue;
            if (!least || worth(column, largest) <= worth(panel->slots.items[least].column, largest)) least = i;
        }
        if (!least) return;
        array_remove(&panel->slots, least, 1);
    }
}

static void list_dropped(const struct grid *grid, const struct panel *panel, struct buffer *dropped) {
    size_t kept = 0;
    array_each (column, &grid->columns) {
        if (kept < panel->slots.count && panel->slots.items[kept].column == column)
            kept++;
        else
            buffer_print(dropped, "%s%s", dropped->size ? ", " : "", column->spec->name);
    }
}

/* What a slot still has to show, a line at a time. */
struct pending {
    char *text;
    const char *next;
};

static void put_next_line(struct buffer *page, const struct slot *slot, struct pending *pending, bool unicode) {
    const char *text = pending->next;
    size_t length = display_fit(text, slot->width);
    while (text[length] && length && text[length] != ' ') length--;
    if (!length) length = strcspn(text, " ");
    char *piece = text_format("%.*s", (int)length, text);
    char *line = display_shorten(piece, slot->width, SHORTEN_MIDDLE, unicode);
    grid_put_cell(page, slot->column, line, slot->width);
    pending->next = text + length + strspn(text + length, " ");
    free(line);
    free(piece);
}

static void put_lines(struct buffer *page, const struct panel *panel, struct pending *cells, bool unicode) {
    for (size_t i = 0; i < panel->slots.count; i++) cells[i].next = cells[i].text;
    for (bool more = true; more;) {
        size_t start = page->size;
        more = false;
        for (size_t i = 0; i < panel->slots.count; i++) {
            display_pad(page, ' ', i ? GAP : 0);
            put_next_line(page, &panel->slots.items[i], &cells[i], unicode);
            more |= *cells[i].next != 0;
        }
        while (page->size > start && page->bytes[page->size - 1] == ' ') page->size--;
        buffer_append(page, "\n", 1);
    }
    for (size_t i = 0; i < panel->slots.count; i++) free(cells[i].text);
}

static char *heading_text(const struct slot *slot) {
    char *text = memory_string(slot->column->heading);
    if (strlen(slot->column->spec->name) <= slot->width) return text;
    for (char *joint = text; (joint = strchr(joint, '_'));) *joint = ' ';
    return text;
}

/* Plain text stays whole, to be wrapped. */
static char *fitted_text(const struct slot *slot, const char *text, bool unicode) {
    enum column_type type = slot->column->spec->type;
    if (type != COLUMN_PATH && type != COLUMN_TREE) return memory_string(text);
    size_t indent = type == COLUMN_TREE && display_width(text) > slot->width ? strspn(text, " ") : 0;
    size_t kept = MINIMUM(indent, slot->width / 2);
    char *name = display_shorten(text + indent, slot->width - kept,
                                 type == COLUMN_PATH ? SHORTEN_START : SHORTEN_MIDDLE, unicode);
    char *fitted = text_format("%*s%s", (int)kept, "", name);
    free(name);
    return fitted;
}

static void put_panel(struct buffer *page, const struct panel *panel, size_t row_count,
                      const struct render_options *options) {
    const struct slot *slots = panel->slots.items;
    struct pending *cells = memory_zeroed(panel->slots.count, sizeof *cells);
    for (size_t i = 0; i < panel->slots.count; i++) cells[i].text = heading_text(&slots[i]);
    put_lines(page, panel, cells, options->unicode);
    begin_ink(page, DIM, options);
    for (size_t i = 0; i < panel->slots.count; i++) {
        display_pad(page, ' ', i ? GAP : 0);
        put_rule(page, slots[i].width, options);
    }
    buffer_append(page, "\n", 1);
    end_ink(page, DIM, options);
    for (size_t row = 0; row < row_count; row++) {
        for (size_t i = 0; i < panel->slots.count; i++)
            cells[i].text = fitted_text(&slots[i], slots[i].column->cells[row], options->unicode);
        put_lines(page, panel, cells, options->unicode);
    }
    free(cells);
}

/* The leading columns that say what a row is about. */
static size_t count_keys(const struct panel *whole) {
    size_t keys = 0;
    while (keys < whole->slots.count && whole->slots.items[keys].column->is_origin) keys++;
    bool named = keys < whole->slots.count && column_holds_text(whole->slots.items[keys].column->spec->type);
    return keys + (named || !keys);
}

/* As many panels as it takes, one under another, each of which repeats the keys. */
static void put_panels(struct buffer *page, const struct panel *whole, size_t row_count,
                       const struct render_options *options) {
    size_t keys = count_keys(whole), next = keys;
    do {
        struct panel panel = {.headings = HEADINGS_ABOVE_UNITS};
        if (next > keys) buffer_append(page, "\n", 1);
        for (size_t i = 0; i < keys; i++) *array_push(&panel.slots) = whole->slots.items[i];
        for (; next < whole->slots.count; next++) {
            *array_push(&panel.slots) = whole->slots.items[next];
            if (panel.slots.count == keys + 1 || squeeze(&panel, options->width, NARROW_TEXT)) continue;
            panel.slots.count--;
            break;
        }
        if (!squeeze(&panel, options->width, NARROWEST_TEXT)) {
            panel.headings = HEADINGS_BY_WORD;
            squeeze(&panel, options->width, NARROWEST_TEXT);
        }
        put_panel(page, &panel, row_count, options);
        array_clear(&panel.slots);
    } while (next < whole->slots.count);
}

static void put_grid(struct buffer *page, struct grid *grid, const struct render_options *options) {
    struct panel panel = {0};
    struct buffer dropped = {0};
    array_each (column, &grid->columns) array_push(&panel.slots)->column = column;
    size_slots(&panel, SIZE_MAX);
    if (!options->width || panel_width(&panel) <= options->width) {
        put_panel(page, &panel, grid->row_count, options);
    } else {
        panel.headings = HEADINGS_ABOVE_UNITS;
        drop_minor_columns(&panel, options->width);
        list_dropped(grid, &panel, &dropped);
        put_panels(page, &panel, grid->row_count, options);
    }
    if (dropped.size) {
        char *note = text_format("(A wider terminal, or a pipe, also shows %s.)", buffer_text(&dropped));
        put_prose(page, DIM, note, 1, options);
        free(note);
    }
    buffer_clear(&dropped);
    array_clear(&panel.slots);
}

const struct page_style terminal_style = {put_heading, put_title, put_sentence, put_grid, "  "};
