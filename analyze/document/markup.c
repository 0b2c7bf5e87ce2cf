/* Markdown (with GitHub's tables) and reStructuredText. Columns line up, so the source can be read too. */
#include "analyze/document/cell.h"
#include "analyze/document/escape.h"
#include "analyze/document/formats.h"
#include "formats/cli/display.h"

typedef void escape_function(struct buffer *buffer, const char *text);

enum { NARROWEST_COLUMN = 3 };

static const char *const before_sentence[] = {"**", "", "", "", "**Warning:** "};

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
                        escape_function *escape) {
    buffer_print(page, "%s", before);
    escape(page, text);
    buffer_print(page, "%s", after);
}

/* Indented, so that nothing in the code can close the block. */
static void put_code(struct buffer *page, const char *opening, const char *text) {
    buffer_print(page, "%s    ", opening);
    display_wrap(page, text, 4, 4, 0);
}

static void markdown_heading(struct buffer *page, const char *text, const struct render_options *options) {
    (void)options;
    put_between(page, "## ", text, "\n", escape_markdown);
}

static void markdown_title(struct buffer *page, const char *text, const struct render_options *options) {
    (void)options;
    put_between(page, "### ", text, "\n\n", escape_markdown);
}

static void markdown_sentence(struct buffer *page, enum sentence_kind kind, const char *text,
                              const struct render_options *options) {
    (void)options;
    if (kind == SENTENCE_CODE)
        put_code(page, "", text);
    else
        put_between(page, before_sentence[kind], text, kind == SENTENCE_LEAD ? "**\n" : "\n", escape_markdown);
}

static void markdown_grid(struct buffer *page, struct grid *grid, const struct render_options *options) {
    (void)options;
    escape_grid(grid, escape_markdown);
    put_row(page, grid, -1);
    array_each (column, &grid->columns) {
        buffer_print(page, "| ");
        display_pad(page, '-', column->widest - 1);
        buffer_print(page, column_aligns_right(column->spec->type) ? ": " : "- ");
    }
    buffer_print(page, "|\n");
    for (size_t i = 0; i < grid->row_count; i++) put_row(page, grid, (ptrdiff_t)i);
}

static void rst_heading(struct buffer *page, const char *text, const struct render_options *options) {
    (void)options;
    size_t start = page->size;
    escape_rst(page, text);
    size_t width = display_width(buffer_text(page) + start);
    buffer_print(page, "\n");
    display_pad(page, '=', MAXIMUM(width, 4));
    buffer_print(page, "\n");
}

static void rst_title(struct buffer *page, const char *text, const struct render_options *options) {
    (void)options;
    put_between(page, ".. rubric:: ", text, "\n\n", escape_rst);
}

static void rst_sentence(struct buffer *page, enum sentence_kind kind, const char *text,
                         const struct render_options *options) {
    (void)options;
    if (kind == SENTENCE_CODE)
        put_code(page, "::\n\n", text);
    else
        put_between(page, before_sentence[kind], text, kind == SENTENCE_LEAD ? "**\n" : "\n", escape_rst);
}

static void rst_rule(struct buffer *page, const struct grid *grid, char line) {
    array_each (column, &grid->columns) {
        buffer_print(page, "+");
        display_pad(page, line, column->widest + 2);
    }
    buffer_print(page, "+\n");
}

static void rst_grid(struct buffer *page, struct grid *grid, const struct render_options *options) {
    (void)options;
    escape_grid(grid, escape_rst);
    rst_rule(page, grid, '-');
    for (ptrdiff_t row = -1; row < (ptrdiff_t)grid->row_count; row++) {
        put_row(page, grid, row);
        rst_rule(page, grid, row < 0 ? '=' : '-');
    }
}

/* Both formats drop a cell's leading spaces, so a tree is indented with dots. */
const struct page_style markdown_style = {markdown_heading, markdown_title, markdown_sentence, markdown_grid,
                                          "\u00b7 "};
const struct page_style rst_style = {rst_heading, rst_title, rst_sentence, rst_grid, "\u00b7 "};
