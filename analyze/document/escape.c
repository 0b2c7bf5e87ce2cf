#include "analyze/document/escape.h"

#include "formats/base/memory.h"
#include "formats/base/text.h"
#include "formats/cli/display.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

static bool is_among(char character, const char *set) { return character && strchr(set, character); }

void escape_yaml_key(struct buffer *buffer, const char *text) {
    static const char *const words[] = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
    bool bare = is_among(*text, LETTERS) && !text[strspn(text, LETTERS DIGITS "_.")];
    for (size_t i = 0; bare && i < COUNT_OF(words); i++) bare = strcasecmp(text, words[i]) != 0;
    bare ? buffer_print(buffer, "%s", text) : display_quote(buffer, text);
}

void escape_number(struct buffer *buffer, double number) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    int mantissa = (int)strcspn(text, "e"); /* YAML 1.1 reads "1e-05" as a string */
    buffer_print(buffer, "%.*s%s%s", mantissa, text, strchr(text, '.') ? "" : ".0", text + mantissa);
}

void escape_csv(struct buffer *buffer, const char *text) {
    char *safe = display_safe(text);
    bool quoted = strpbrk(safe, ",;\"");
    if (quoted) buffer_append(buffer, "\"", 1);
    if (is_among(safe[strspn(safe, " ")], "=+-@")) buffer_append(buffer, "'", 1);
    for (const char *next = safe; *next; next++)
        buffer_append(buffer, *next == '"' ? "\"\"" : next, 1 + (*next == '"'));
    if (quoted) buffer_append(buffer, "\"", 1);
    free(safe);
}

static bool is_inside_word(const char *text, const char *next) {
    return next > text && is_among(next[-1], LETTERS DIGITS) && is_among(next[1], LETTERS DIGITS);
}

/* Both formats make links of bare addresses. */
static bool would_link(const char *text, const char *next) {
    if (*next == ':') return next[1] && next[1] != ' ' && !is_among(next[1], DIGITS);
    return *next == '@' || (*next == '.' && next - text >= 3 && !strncasecmp(next - 3, "www", 3));
}

/* The mark that would make `text` an item of a numbered list, or NULL. */
static const char *list_mark(const char *text, const char *numerals) {
    const char *mark = text + strspn(text, numerals);
    return mark > text && is_among(*mark, ".)") && (!mark[1] || mark[1] == ' ') ? mark : NULL;
}

static bool starts_figure(const char *text) { return is_among(text[strspn(text, "+-<")], DIGITS); }

void escape_markdown(struct buffer *buffer, const char *text) {
    text += strspn(text, " ");
    const char *mark = is_among(*text, "-+=#") && text[1] && !starts_figure(text) ? text : list_mark(text, DIGITS);
    for (const char *next = text; *next; next++) {
        if ((*next == '<' && !starts_figure(next)) || *next == '&' || *next == '>') {
            buffer_print(buffer, *next == '<' ? "&lt;" : *next == '>' ? "&gt;" : "&amp;");
            continue;
        }
        bool special = is_among(*next, "\\`*[]|~$") || (*next == '_' && !is_inside_word(text, next));
        if (special || next == mark || would_link(text, next)) buffer_append(buffer, "\\", 1);
        buffer_append(buffer, next, 1);
    }
}

void escape_rst(struct buffer *buffer, const char *text) {
    text += strspn(text, " ");
    bool bullet =
        text_starts_with(text, "\u2022") || text_starts_with(text, "\u2023") || text_starts_with(text, "\u2043");
    bool opens = (ispunct((unsigned char)*text) && !starts_figure(text)) || bullet || list_mark(text, LETTERS DIGITS);
    if (opens) buffer_append(buffer, "\\ ", 2); /* an escaped space shows as nothing */
    for (const char *next = text; *next; next++) {
        bool special = is_among(*next, "\\`*|") || (*next == '_' && !is_inside_word(text, next));
        if (special || would_link(text, next) || (*next == ':' && next > text && next[-1] == ':'))
            buffer_append(buffer, "\\", 1);
        buffer_append(buffer, next, 1);
    }
}

void escape_html(struct buffer *buffer, const char *text, size_t most) {
    char *safe = display_safe(text), *shown = display_shorten(safe, most, SHORTEN_MIDDLE, true);
    size_t end = buffer->size + 8 * most; /* marks that combine take no cells, however many there are */
    for (const char *next = shown; *next && buffer->size < end;) {
        const char *start = next;
        uint32_t character = character_take(&next);
        if (character < 0x80 && strchr("<>&\"'", (int)character))
            buffer_print(buffer, "&#%u;", character);
        else if ((character & 0xfffe) == 0xfffe) /* XML forbids these two */
            buffer_print(buffer, "?");
        else
            buffer_append(buffer, start, (size_t)(next - start));
    }
    free(safe);
    free(shown);
}
