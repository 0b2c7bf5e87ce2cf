/* Any bytes as inert text in each output format. All append valid UTF-8 with no control characters.
 * For a string of JSON or YAML there is display_quote(). */
#pragma once

#include "formats/cli/display.h"

/* A key of a YAML mapping: bare where that reads back as the same string. */
void escape_yaml_key(struct buffer *buffer, const char *text);
/* A finite number, in the fewest digits that JSON and YAML read back as the same float. */
void escape_number(struct buffer *buffer, double number);
/* One field. What a spreadsheet would run as a formula gets an apostrophe before it. */
void escape_csv(struct buffer *buffer, const char *text);
/* For an element or a quoted attribute, in SVG too. Past `most` cells, the middle is left out. */
void escape_html(struct buffer *buffer, const char *text, size_t most);

/* These two take safe text (see formats/cli/display.h), for a paragraph or a table's cell. */
void escape_markdown(struct buffer *buffer, const char *text);
void escape_rst(struct buffer *buffer, const char *text);
