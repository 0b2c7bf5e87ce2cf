/* The framing of a trace: its header, and the descriptor before each chunk. See docs/trace-format.md. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/event/event.h"

enum { TRACE_VERSION = 1, TRACE_HEADER_SIZE = 20, TRACE_TRAILER_SIZE = 20, CHUNK_DESCRIPTOR_MOST = 4096 };

enum chunk_kind { CHUNK_EVENTS = 1, CHUNK_KEYFRAME = 2, CHUNK_DEFINITIONS = 3, CHUNK_RECORDS = 4, CHUNK_INDEX = 5 };

/* For events: what the chunk holds, so that a reader knows the kind of run before it replays any. */
enum {
    CHUNK_HAS_OPTIMIZER = 1 << 0,
    CHUNK_HAS_STEP = 1 << 1,
    CHUNK_HAS_USER_STEP = 1 << 2,
    CHUNK_HAS_BACKWARD = 1 << 3,
    CHUNK_HAS_CALL = 1 << 4,
    CHUNK_HAS_OUT_OF_MEMORY = 1 << 5,
    CHUNK_HAS_FSDP = 1 << 6, /* a role in one of FSDP's categories */
    CHUNK_HAS_MICROBATCH = 1 << 7,
    CHUNK_HAS_COLLECTIVE = 1 << 8,
    CHUNK_HAS_SEGMENT = 1 << 9,
    CHUNK_HAS_SPAN = 1 << 10,
    CHUNK_HAS_LOST = 1 << 11,
};

enum {
    CHUNK_AFTER_CUT = 1 << 0, /* a keyframe: the events before it were left out on purpose */
    CHUNK_RESTATED = 1 << 0,  /* definitions: only a copy of earlier ones */
};

struct chunk_totals {
    uint64_t peak_allocated, last_allocated, peak_reserved, last_reserved;
    uint8_t device;
};

struct chunk {
    uint64_t offset; /* of the payload in the file; not part of the descriptor */
    uint64_t stored_size, size;
    uint64_t position, count; /* of events; for an index, the previous index's offset */
    uint64_t first_time, last_time;
    uint32_t kind, process, flags, device_count;
};

void trace_header_encode(struct buffer *buffer);
/* False if these TRACE_HEADER_SIZE bytes do not start a trace. */
bool trace_header_decode(const uint8_t *bytes, uint32_t *version);
void trace_trailer_encode(uint64_t index_offset, struct buffer *buffer);
bool trace_trailer_decode(const uint8_t *bytes, uint64_t *index_offset);

/* `totals` has `chunk->device_count` items. */
void chunk_encode(const struct chunk *chunk, const struct chunk_totals *totals, struct buffer *buffer);
/* Takes one descriptor from the slice, or returns false. `totals` has room for DEVICE_COUNT. */
bool chunk_decode(struct slice *slice, struct chunk *chunk, struct chunk_totals *totals);
/* Where the next thing that looks like a descriptor starts, or NULL. */
const uint8_t *chunk_search(const uint8_t *bytes, size_t size);
