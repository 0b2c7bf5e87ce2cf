/* Markdown (with GitHub's tables) and reStructuredText. Columns line up, so the source can be read too. */
#include "analyze/document/cell.h"
#include "analyze/document/escape.h"
#include "analyze/document/formats.h"
#include "formats/cli/display.h"

typedef void escape_function(struct buffer *buffer, const char *text);

enum { NARROWEST_COLUMN = 3 };

static const char *const before_sentence[] = {"**", "", "", "", "**Warning:** "};

static bool is_rst(const struct render_options *options) { return options->format == FORMAT_RST; }

static escape_function *escape_for(const struct render_options *options) {
    return is_rst(options) ? escape_rst : escape_markdown;
}

static void escape_in_place(char **text, escape_function *escape, size_t *widest) {
    struct buffer escaped = {0};
    escape(&escaped, *text);
    free(*text);
    *text = buffer_text(&escaped);
    size_t width = display_width(*text);
    *widest = MAXIMUM(*widest, width);
}

static void escape_grid(struct grid *grid, escape_function *escape) {
    array_each (column, &grid->columns) {
        column->widest = NARROWEST_COLUMN;
        escape_in_place(&column->heading, escape, &column->widest);
        for (size_t i = 0; i < grid->row_count; i++) escape_in_place(&column->cells[i], escape, &column->widest);
    }
}

/* The headings are row -1. */
static void put_row(struct buffer *page, const struct grid *grid, ptrdiff_t row) {
    array_each (column, &grid->columns) {
        buffer_print(page, "| ");
        grid_put_cell(page, column, row < 0 ? column->heading : column->cells[row], column->widest);
        buffer_print(page, " ");
    }
    buffer_print(page, "|\n");
}

static void put_between(struct buffer *page, const char *before, const char *text, const char *after,
                        const struct render_options *options) {
    buffer_print(page, "%s", before);
    escape_for(options)(page, text);
    buffer_print(page, "%s", after);
}

static void put_heading(struct buffer *page, const char *text, const struct render_options *options) {
    size_t start = page->size;
    put_between(page, is_rst(options) ? "" : "## ", text, "", options);
    size_t width = display_width(buffer_text(page) + start);
    buffer_print(page, "\n");
    if (!is_rst(options)) return;
    display_pad(page, '=', MAXIMUM(width, 4));
    buffer_print(page, "\n");
}

static void put_title(struct buffer *page, const char *text, const struct render_options *options) {
    put_between(page, is_rst(options) ? ".. rubric:: " : "### ", text, "\n\n", options);
}

static void put_sentence(struct buffer *page, enum sentence_kind kind, const char *text,
                         const struct render_options *options) {
    if (kind == SENTENCE_CODE) { /* indented, so that nothing in the code can close the block */
        buffer_print(page, "%s    ", is_rst(options) ? "::\n\n" : "");
        display_wrap(page, text, 4, 4, 0);
    } else {
        put_between(page, before_sentence[kind], text, kind == SENTENCE_LEAD ? "**\n" : "\n", options);
    }
}

static void markdown_rule(struct buffer *page, const struct grid *grid) {
    array_each (column, &grid->columns) {
        buffer_print(page, "| ");
        display_pad(page, '-', column->widest - 1);
        buffer_print(page, column_aligns_right(column->spec->type) ? ": " : "- ");
    }
    buffer_print(page, "|\n");
}

static void rst_rule(struct buffer *page, const struct grid *grid, char line) {
    array_each (column, &grid->columns) {
        buffer_print(page, "+");
        display_pad(page, line, column->widest + 2);
    }
    buffer_print(page, "+\n");
}

static void put_grid(struct buffer *page, struct grid *grid, const struct render_options *options) {
    escape_grid(grid, escape_for(options));
    if (is_rst(options)) rst_rule(page, grid, '-');
    for (ptrdiff_t row = -1; row < (ptrdiff_t)grid->row_count; row++) {
        put_row(page, grid, row);
        if (is_rst(options))
            rst_rule(page, grid, row < 0 ? '=' : '-');
        else if (row < 0)
            markdown_rule(page, grid);
    }
}

/* Both formats drop a cell's leading spaces, so a tree is indented with dots. */
const struct page_style markup_style = {put_heading, put_title, put_sentence, put_grid, "\u00b7 "};
