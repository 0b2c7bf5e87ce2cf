#include "formats/base/buffer.h"

#include "formats/base/array.h"

#include <stdio.h>

uint8_t *buffer_room(struct buffer *buffer, size_t extra) {
    buffer->bytes = array_grown(buffer->bytes, &buffer->capacity, buffer->size + extra + 1, 1);
    return buffer->bytes + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    if (size) memcpy(buffer_room(buffer, size), bytes, size);
    buffer->size += size;
}

void buffer_print_list(struct buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t room = 128;
    int length = vsnprintf((char *)buffer_room(buffer, room), room + 1, format, arguments);
    if (length > (int)room) vsnprintf((char *)buffer_room(buffer, length), (size_t)length + 1, format, again);
    va_end(again);
    if (length > 0) buffer->size += (size_t)length;
}

void buffer_print(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_print_list(buffer, format, arguments);
    va_end(arguments);
}

void buffer_put_number(struct buffer *buffer, uint64_t number) {
    uint8_t *next = buffer_room(buffer, 10);
    for (; number >= 0x80; number >>= 7) *next++ = (uint8_t)(number | 0x80);
    *next++ = (uint8_t)number;
    buffer->size = (size_t)(next - buffer->bytes);
}

void buffer_put_text(struct buffer *buffer, const char *text) { buffer_append(buffer, text, strlen(text) + 1); }

char *buffer_text(struct buffer *buffer) {
    *buffer_room(buffer, 0) = 0;
    return (char *)buffer->bytes;
}

void buffer_clear(struct buffer *buffer) {
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

const char *slice_text(struct slice *slice) {
    const uint8_t *zero = slice_left(slice) ? memchr(slice->next, 0, slice_left(slice)) : NULL;
    if (!zero) {
        slice->failed = true;
        return "";
    }
    const char *text = (const char *)slice->next;
    slice->next = zero + 1;
    return text;
}

struct slice slice_take(struct slice *slice, uint64_t size) {
    if (size > slice_left(slice)) {
        slice->failed = true;
        return (struct slice){.failed = true};
    }
    struct slice taken = slice_of(slice->next, size);
    slice->next = taken.end;
    return taken;
}
