/* Small questions about C strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool text_starts_with(const char *text, const char *start);
bool text_ends_with(const char *text, const char *end);
/* A whole decimal number and nothing else. */
bool text_to_integer(const char *text, int64_t *number);
/* The candidate that `word` is most likely a slip for, or NULL if none is close. */
const char *text_nearest(const char *word, const char *const *candidates, size_t count);
/* The caller frees the result. */
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline const char *text_plural(uint64_t count) { return count == 1 ? "" : "s"; }
