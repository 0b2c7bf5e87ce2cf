#include "formats/base/error.h"

#include <stdarg.h>
#include <stdio.h>

bool error_set(struct error *error, const char *format, ...) {
    if (!error) return false;
    struct error next; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    *error = next;
    return false;
}

bool error_prefix(struct error *error, const char *format, ...) {
    if (!error) return false;
    struct error prefix;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix.message, sizeof prefix.message, format, arguments);
    va_end(arguments);
    return error_set(error, "%s: %s", prefix.message, error->message);
}
