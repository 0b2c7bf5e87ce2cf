/* Growable bytes to write into, and a bounds-checked slice to read from. Numbers are LEB128 varints. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed is empty. */
struct buffer {
    uint8_t *bytes;
    size_t size, capacity;
};

/* Makes room for `extra` more bytes, and returns where they go. The caller adds to `size`. */
uint8_t *buffer_room(struct buffer *buffer, size_t extra);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_print(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_print_list(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
void buffer_put_number(struct buffer *buffer, uint64_t number);
/* The text and its terminating zero. */
void buffer_put_text(struct buffer *buffer, const char *text);
/* The contents as a C string, valid until the buffer changes. */
char *buffer_text(struct buffer *buffer);
void buffer_clear(struct buffer *buffer);

/* Reading past the end gives zeros and sets `failed`, so a parser can check once. */
struct slice {
    const uint8_t *next, *end;
    bool failed;
};

static inline struct slice slice_of(const void *bytes, size_t size) {
    return (struct slice){bytes, size ? (const uint8_t *)bytes + size : bytes, false};
}

static inline size_t slice_left(const struct slice *slice) { return (size_t)(slice->end - slice->next); }

static inline uint64_t slice_number(struct slice *slice) {
    if (slice->next < slice->end && *slice->next < 0x80) return *slice->next++;
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && slice->next < slice->end; shift += 7) {
        uint8_t byte = *slice->next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return number;
    }
    slice->failed = true;
    return 0;
}

/* A zero-terminated text inside the slice, or "". */
const char *slice_text(struct slice *slice);
/* The next `size` bytes, as a slice of their own. */
struct slice slice_take(struct slice *slice, uint64_t size);

/* Small differences of either sign become small numbers. */
static inline uint64_t zigzag(uint64_t difference) { return (difference << 1) ^ (0 - (difference >> 63)); }
static inline uint64_t unzigzag(uint64_t number) { return (number >> 1) ^ (0 - (number & 1)); }
