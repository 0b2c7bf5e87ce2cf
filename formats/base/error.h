/* What went wrong, in words that a user can act on. Libraries fill it; only a program prints it. */
#pragma once

#include <stdbool.h>

struct error {
    char message[1024];
};

/* Both return false, so that a failing function can `return error_set(...)`. `error` may be NULL. */
bool error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Puts "PREFIX: " before the message that is there. */
bool error_prefix(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
