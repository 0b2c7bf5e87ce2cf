#include "formats/trace/chunk.h"

#include <endian.h>
#include <string.h>
#include <zlib.h>

/* zstd passes over any frame that starts with one of the sixteen numbers from 0x184d2a50. */
static const uint32_t skippable = 0x184d2a5c;
static const char header_tag[8] = "MEMCAPTR", chunk_tag[4] = "MCch", trailer_tag[4] = "MCnd";
enum { FRAME_START = 8, CHECKSUM_SIZE = 4 };

static void put_word(struct buffer *buffer, uint32_t word) {
    word = htole32(word);
    buffer_append(buffer, &word, sizeof word);
}

static uint32_t word_at(const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return le32toh(word);
}

static void put_start(struct buffer *buffer, size_t frame_size, const char *tag, size_t tag_size) {
    put_word(buffer, skippable);
    put_word(buffer, (uint32_t)(frame_size - FRAME_START));
    buffer_append(buffer, tag, tag_size);
}

static bool has_start(const uint8_t *bytes, const char *tag, size_t tag_size) {
    return word_at(bytes) == skippable && !memcmp(bytes + FRAME_START, tag, tag_size);
}

void trace_header_encode(struct buffer *buffer) {
    put_start(buffer, TRACE_HEADER_SIZE, header_tag, sizeof header_tag);
    put_word(buffer, TRACE_VERSION);
}

bool trace_header_decode(const uint8_t *bytes, uint32_t *version) {
    *version = word_at(bytes + FRAME_START + sizeof header_tag);
    return has_start(bytes, header_tag, sizeof header_tag);
}

void trace_trailer_encode(uint64_t index_offset, struct buffer *buffer) {
    put_start(buffer, TRACE_TRAILER_SIZE, trailer_tag, sizeof trailer_tag);
    put_word(buffer, (uint32_t)index_offset);
    put_word(buffer, (uint32_t)(index_offset >> 32));
}

bool trace_trailer_decode(const uint8_t *bytes, uint64_t *index_offset) {
    const uint8_t *offset = bytes + FRAME_START + sizeof trailer_tag;
    *index_offset = word_at(offset) | (uint64_t)word_at(offset + 4) << 32;
    return has_start(bytes, trailer_tag, sizeof trailer_tag);
}

void chunk_encode(const struct chunk *chunk, const struct chunk_totals *totals, struct buffer *buffer) {
    struct buffer body = {0};
    const uint64_t numbers[] = {chunk->kind,      chunk->process,     chunk->flags, chunk->stored_size,
                                chunk->size,      chunk->position,    chunk->count, chunk->first_time,
                                chunk->last_time, chunk->device_count};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) buffer_put_number(&body, numbers[i]);
    for (size_t i = 0; i < chunk->device_count; i++) {
        buffer_put_number(&body, totals[i].device);
        buffer_put_number(&body, totals[i].peak_allocated);
        buffer_put_number(&body, totals[i].last_allocated);
        buffer_put_number(&body, totals[i].peak_reserved);
        buffer_put_number(&body, totals[i].last_reserved);
    }
    put_start(buffer, FRAME_START + sizeof chunk_tag + body.size + CHECKSUM_SIZE, chunk_tag, sizeof chunk_tag);
    buffer_append(buffer, body.bytes, body.size);
    put_word(buffer, (uint32_t)crc32(0, body.bytes, (unsigned)body.size));
    buffer_clear(&body);
}

static bool decode_body(struct slice *body, struct chunk *chunk, struct chunk_totals *totals) {
    chunk->kind = (uint32_t)slice_number(body);
    chunk->process = (uint32_t)slice_number(body);
    chunk->flags = (uint32_t)slice_number(body);
    chunk->stored_size = slice_number(body);
    chunk->size = slice_number(body);
    chunk->position = slice_number(body);
    chunk->count = slice_number(body);
    chunk->first_time = slice_number(body);
    chunk->last_time = slice_number(body);
    uint64_t device_count = slice_number(body);
    if (device_count > DEVICE_COUNT) return false;
    chunk->device_count = (uint32_t)device_count;
    for (size_t i = 0; i < device_count; i++) {
        uint64_t device = slice_number(body);
        if (device >= DEVICE_COUNT) return false;
        totals[i].device = (uint8_t)device;
        totals[i].peak_allocated = slice_number(body);
        totals[i].last_allocated = slice_number(body);
        totals[i].peak_reserved = slice_number(body);
        totals[i].last_reserved = slice_number(body);
    }
    return !body->failed; /* a later release may add numbers after these */
}

bool chunk_decode(struct slice *slice, struct chunk *chunk, struct chunk_totals *totals) {
    struct slice start = slice_take(slice, FRAME_START + sizeof chunk_tag);
    if (start.failed || !has_start(start.next, chunk_tag, sizeof chunk_tag)) return false;
    uint32_t size = word_at(start.next + 4);
    if (size < sizeof chunk_tag + CHECKSUM_SIZE || size > CHUNK_DESCRIPTOR_MOST - FRAME_START) return false;
    struct slice body = slice_take(slice, size - sizeof chunk_tag - CHECKSUM_SIZE);
    struct slice checksum = slice_take(slice, CHECKSUM_SIZE);
    if (slice->failed) return false;
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    if (word_at(checksum.next) != crc32(0, body.next, (unsigned)slice_left(&body))) return false;
#else
    (void)checksum;
#endif
    *chunk = (struct chunk){0};
    return decode_body(&body, chunk, totals);
}

const uint8_t *chunk_search(const uint8_t *bytes, size_t size) {
    for (size_t from = FRAME_START; from < size;) {
        const uint8_t *tag = memmem(bytes + from, size - from, chunk_tag, sizeof chunk_tag);
        if (!tag) break;
        if (word_at(tag - FRAME_START) == skippable) return tag - FRAME_START;
        from = (size_t)(tag - bytes) + 1;
    }
    return NULL;
}
