/* The parts of render_document(), for this folder only. */
#pragma once

#include "analyze/document/grid.h"

/* `only` is the one table that was asked for, or NULL. */
void render_data(const struct document *document, const struct table *only, enum format format, FILE *stream);
void render_for_people(const struct document *document, const struct table *only, const struct render_options *options,
                       FILE *stream);

/* A format for people. Texts are already safe, and each function appends whole lines. */
struct page_style {
    void (*heading)(struct buffer *page, const char *text, const struct render_options *options);
    void (*title)(struct buffer *page, const char *text, const struct render_options *options);
    void (*sentence)(struct buffer *page, enum sentence_kind kind, const char *text,
                     const struct render_options *options);
    void (*grid)(struct buffer *page, struct grid *grid, const struct render_options *options);
    const char *indent; /* one level of a tree */
};

extern const struct page_style terminal_style, markup_style;

static inline void page_flush(struct buffer *page, FILE *stream) {
    if (page->size) fwrite(page->bytes, 1, page->size, stream);
    page->size = 0;
}
