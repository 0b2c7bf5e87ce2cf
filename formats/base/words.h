/* Short lists of names, written as one string. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* `list` has a space before and after each of its words. */
static inline bool word_is_among(const char *word, const char *list) {
    size_t length = strlen(word);
    for (const char *at = list; length && !strchr(word, ' ') && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[length] == ' ') return true;
    return false;
}
