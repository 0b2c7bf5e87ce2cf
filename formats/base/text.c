#include "formats/base/text.h"

#include "formats/base/buffer.h"
#include "formats/base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_COMPARED = 255 };

bool text_starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

bool text_ends_with(const char *text, const char *end) {
    size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && !strcmp(text + length - end_length, end);
}

bool text_to_integer(const char *text, int64_t *number) {
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno || end == text || *end) return false;
    *number = value;
    return true;
}

static size_t edit_distance(const char *a, const char *b) {
    size_t row[LONGEST_COMPARED + 1], length = strnlen(b, LONGEST_COMPARED);
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (size_t i = 0; a[i] && i < LONGEST_COMPARED; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            size_t shift = MINIMUM(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MINIMUM(replace, shift);
        }
    }
    return row[length];
}

const char *text_nearest(const char *word, const char *const *candidates, size_t count) {
    const char *nearest = NULL;
    size_t least = MAXIMUM(strlen(word) / 3, 2) + 1;
    for (size_t i = 0; i < count; i++) {
        size_t distance = edit_distance(word, candidates[i]);
        if (distance >= least) continue;
        least = distance;
        nearest = candidates[i];
    }
    return nearest;
}

char *text_format(const char *format, ...) {
    struct buffer buffer = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(&buffer, format, arguments);
    va_end(arguments);
    return buffer_text(&buffer);
}
