#include "formats/cli/display.h"

#include "formats/base/memory.h"
#include "formats/base/text.h"

#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wchar.h>

uint32_t character_take(const char **text) {
    static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80) return bytes[0];
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4) return CHARACTER_INVALID;
    unsigned more = bytes[0] >= 0xf0 ? 3 : bytes[0] >= 0xe0 ? 2 : 1;
    uint32_t character = bytes[0] & (0x3fU >> more);
    for (unsigned i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return CHARACTER_INVALID;
        character = character << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = character >= 0xd800 && character <= 0xdfff;
    if (character < lowest[more] || character >= CHARACTER_INVALID || surrogate) return CHARACTER_INVALID;
    *text += more;
    return character;
}

bool character_is_control(uint32_t character) {
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) || character == 0x61c || character == 0x200e ||
           character == 0x200f || (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069) || character == 0xfeff || character == 0xfffe ||
           character == 0xffff;
}

static void append_safely(struct buffer *buffer, const char *text, bool keep_lines) {
    while (*text) {
        const char *start = text;
        uint32_t character = character_take(&text);
        if (character == CHARACTER_INVALID)
            buffer_print(buffer, "\\x%02x", (unsigned char)*start);
        else if (!character_is_control(character) || (keep_lines && character == '\n'))
            buffer_append(buffer, start, (size_t)(text - start));
        else if (character == '\n' || character == '\t' || character == '\r')
            buffer_print(buffer, "\\%c", character == '\n' ? 'n' : character == '\t' ? 't' : 'r');
        else
            buffer_print(buffer, character < 0x80 ? "\\x%02x" : "\\u%04x", character);
    }
}

void display_append(struct buffer *buffer, const char *text) { append_safely(buffer, text, false); }
void display_append_lines(struct buffer *buffer, const char *text) { append_safely(buffer, text, true); }

char *display_safe(const char *text) {
    struct buffer buffer = {0};
    display_append(&buffer, text);
    return buffer_text(&buffer);
}

void display_quote(struct buffer *buffer, const char *text) {
    buffer_append(buffer, "\"", 1);
    while (*text) {
        const char *start = text;
        uint32_t character = character_take(&text);
        if (character == '"' || character == '\\' || character == '\n')
            buffer_print(buffer, "\\%c", character == '\n' ? 'n' : (char)character);
        else if (character == CHARACTER_INVALID || character_is_control(character))
            buffer_print(buffer, "\\u%04x", character == CHARACTER_INVALID ? 0xfffd : character);
        else
            buffer_append(buffer, start, (size_t)(text - start));
    }
    buffer_append(buffer, "\"", 1);
}

static locale_t utf8_locale;

static void find_utf8_locale(void) {
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (!utf8_locale) utf8_locale = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", NULL);
}

static size_t character_width(uint32_t character) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (character < 0x300) return 1;
    pthread_once(&once, find_utf8_locale);
    locale_t before = uselocale(utf8_locale);
    int width = wcwidth((wchar_t)character);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

static size_t width_between(const char *text, const char *end) {
    size_t width = 0;
    while (text < end) width += character_width(character_take(&text));
    return width;
}

size_t display_width(const char *text) { return width_between(text, text + strlen(text)); }

size_t display_fit(const char *text, size_t width) {
    const char *end = text;
    for (const char *next = text; *next; end = next) {
        size_t cells = character_width(character_take(&next));
        if (cells > width) break;
        width -= cells;
    }
    return (size_t)(end - text);
}

char *display_shorten(const char *text, size_t width, enum shorten where, bool unicode) {
    size_t whole = display_width(text), mark_width = MINIMUM(unicode ? 1 : 3, width);
    if (whole <= width) return memory_string(text);
    size_t room = width - mark_width;
    size_t head_width = where == SHORTEN_END ? room : where == SHORTEN_MIDDLE ? room / 3 : 0;
    const char *tail = text;
    while (whole > room - head_width) whole -= character_width(character_take(&tail));
    const char *mark = unicode && width ? "\u2026" : &"..."[3 - mark_width];
    return text_format("%.*s%s%s", (int)display_fit(text, head_width), text, mark, where == SHORTEN_END ? "" : tail);
}

void display_pad(struct buffer *buffer, char filler, size_t count) {
    memset(buffer_room(buffer, count), filler, count);
    buffer->size += count;
}

static void break_line(struct buffer *buffer, size_t indent) {
    buffer_append(buffer, "\n", 1);
    display_pad(buffer, ' ', indent);
}

void display_wrap(struct buffer *buffer, const char *text, size_t column, size_t indent, size_t width) {
    for (bool first = true; *text;) {
        size_t spaces = strspn(text, " ");
        const char *word = text + spaces;
        text = word + strcspn(word, " \n");
        size_t cells = width_between(word, text);
        if (cells && !first && width && column + spaces + cells > width) {
            break_line(buffer, column = indent);
        } else if (cells) {
            display_pad(buffer, ' ', spaces);
            column += spaces;
        }
        buffer_append(buffer, word, (size_t)(text - word));
        column += cells;
        first = *text == '\n';
        if (first && *++text) break_line(buffer, column = *text == '\n' ? 0 : indent);
    }
    buffer_append(buffer, "\n", 1);
}
