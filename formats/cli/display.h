/* Text from any input, made fit for a terminal: valid UTF-8, no control characters, and measured in cells. */
#pragma once

#include "formats/base/buffer.h"

enum { CHARACTER_INVALID = 0x110000 };

/* The character at `*text`, which moves past it. A byte that is not UTF-8 gives CHARACTER_INVALID. */
uint32_t character_take(const char **text);
/* Whether a terminal or an editor would act on it: C0, C1, line separators, and changes of writing direction. */
bool character_is_control(uint32_t character);

/* Appends `text`, with control characters and stray bytes spelt out as \n, \x1b or \u202e. */
void display_append(struct buffer *buffer, const char *text);
/* The same, but line feeds stay. */
void display_append_lines(struct buffer *buffer, const char *text);
/* What display_append() gives, as a new string. The caller frees it. */
char *display_safe(const char *text);
/* Appends it in double quotes, for JSON and YAML alike. A byte that is not UTF-8 becomes U+FFFD. */
void display_quote(struct buffer *buffer, const char *text);

/* The rest take text that is already safe, and do not depend on the locale. */
size_t display_width(const char *text);
/* How many bytes of `text` fit in `width` cells. */
size_t display_fit(const char *text, size_t width);

enum shorten { SHORTEN_END, SHORTEN_START, SHORTEN_MIDDLE };

/* `text` in at most `width` cells, with an ellipsis for the part that was cut. The caller frees the result. */
char *display_shorten(const char *text, size_t width, enum shorten where, bool unicode);
/* Appends `text` and a line feed, broken between words to fit `width` (0 for no limit). The first line starts at
 * `column`, and later ones with `indent` spaces. A word is never split, so that a path can be copied. */
void display_wrap(struct buffer *buffer, const char *text, size_t column, size_t indent, size_t width);
void display_pad(struct buffer *buffer, char filler, size_t count);
