#include "formats/base/memory.h"

#include <stdlib.h>
#include <string.h>

static void (*exhausted)(void) = abort;

void memory_on_exhaustion(void (*handler)(void)) { exhausted = handler; }

static void *checked(void *memory) {
    if (memory) return memory;
    exhausted();
    abort();
}

void *memory_zeroed(size_t count, size_t size) { return checked(calloc(count ? count : 1, size ? size : 1)); }

void *memory_resize(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, count ? count : 1, size ? size : 1));
}

void *memory_copy(const void *memory, size_t size) {
    void *copy = memory_resize(NULL, size, 1);
    return size ? memcpy(copy, memory, size) : copy;
}

char *memory_string(const char *text) { return memory_copy(text, strlen(text) + 1); }
