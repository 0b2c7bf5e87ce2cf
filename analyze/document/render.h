/* A document as text. Whatever a trace's names hold, they stay text: no control character, markup or formula. */
#pragma once

#include "analyze/document/document.h"

#include <stdio.h>

enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON, FORMAT_YAML, FORMAT_MARKDOWN, FORMAT_RST };

#define FORMAT_CHOICES "table|csv|json|yaml|markdown|rst"

struct render_options {
    enum format format;
    enum unit unit;
    unsigned width; /* of the terminal; 0 for no limit */
    bool colour, unicode;
    bool unfold;       /* show each of a tree's repeated layers */
    const char *table; /* only this one; CSV takes the first otherwise */
};

bool format_parse(const char *text, enum format *format, struct error *error);

static inline bool format_is_for_people(enum format format) {
    return format == FORMAT_TABLE || format >= FORMAT_MARKDOWN;
}

/* Fails only if `options->table` is not in the document. */
bool render_document(const struct document *document, const struct render_options *options, FILE *stream,
                     struct error *error);
