/* Allocation that never returns NULL: when memory runs out, the program's handler ends it.
 * Not for the agent, which must never end the user's process. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MINIMUM(a, b) ((a) < (b) ? (a) : (b))
#define MAXIMUM(a, b) ((a) > (b) ? (a) : (b))
#define DIVIDE_UP(size, parts) (((size) + (parts)-1) / (parts))

/* `handler` must not return. The default is abort(). */
void memory_on_exhaustion(void (*handler)(void));

/* Release all of these with free(). */
void *memory_zeroed(size_t count, size_t size);
void *memory_resize(void *memory, size_t count, size_t size);
void *memory_copy(const void *memory, size_t size);
char *memory_string(const char *text);
