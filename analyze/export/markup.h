/* What the HTML and the SVG share: names as inert text, and the colours. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/event/event.h"

/* Appends any bytes as text, for an element or a quoted attribute; past `most` cells, the middle is left out. */
void markup_text(struct buffer *buffer, const char *text, size_t most);

/* Appends the rules for a chart, and for the class "cN" of category N, in a light theme and a dark one. */
void markup_style(struct buffer *buffer);

/* From the bottom of a stack to its top: what stays comes first. */
extern const enum category markup_stacking[CATEGORY_COUNT];
