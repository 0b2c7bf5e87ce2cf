#include "formats/trace/cursor.h"

#include "formats/trace/columns.h"

enum { BATCH_EVENTS = 256 }; /* small enough to stay in the first cache */

struct trace_cursor {
    const struct trace_process *process;
    size_t next_chunk;
    uint64_t position, chunk_end;
    uint64_t lost;
    bool in_keyframe, restart;
    struct buffer payload;
    struct slice tables;
    struct column_decoder *decoder;
    struct event events[BATCH_EVENTS];
};

static bool load(struct trace_cursor *cursor, const struct chunk *chunk) {
    bool sound = trace_reader_payload(cursor->process->reader, chunk, &cursor->payload);
    cursor->tables = slice_of(cursor->payload.bytes, cursor->payload.size);
    return sound;
}

static const struct chunk *keyframe_of(const struct trace_cursor *cursor, const struct event_chunk *chunk) {
    return chunk->keyframe ? &cursor->process->keyframes.items[chunk->keyframe - 1] : NULL;
}

static bool load_keyframe(struct trace_cursor *cursor, const struct event_chunk *chunk) {
    if (!chunk->keyframe || !load(cursor, keyframe_of(cursor, chunk))) return false;
    cursor->position = cursor->chunk_end = chunk->chunk.position;
    return cursor->in_keyframe = cursor->restart = true;
}

struct trace_cursor *trace_cursor_open(const struct trace_process *process, uint64_t position) {
    struct trace_cursor *cursor = memory_zeroed(1, sizeof *cursor);
    cursor->process = process;
    cursor->decoder = column_decoder_create();
    for (size_t i = process->events.count; position && i--;) {
        const struct event_chunk *chunk = &process->events.items[i];
        if (chunk->chunk.position > position || !load_keyframe(cursor, chunk)) continue;
        cursor->next_chunk = i;
        break;
    }
    return cursor;
}

void trace_cursor_close(struct trace_cursor *cursor) {
    if (!cursor) return;
    column_decoder_destroy(cursor->decoder);
    buffer_clear(&cursor->payload);
    free(cursor);
}

/* Loads the next chunk that can be followed on from here, or the keyframe that makes one so. */
static bool advance(struct trace_cursor *cursor) {
    const struct trace_process *process = cursor->process;
    if (cursor->position < cursor->chunk_end) cursor->lost += cursor->chunk_end - cursor->position;
    uint64_t counted = MAXIMUM(cursor->position, cursor->chunk_end);
    cursor->chunk_end = cursor->position;
    cursor->in_keyframe = false;
    for (; cursor->next_chunk < process->events.count; cursor->next_chunk++) {
        const struct event_chunk *chunk = &process->events.items[cursor->next_chunk];
        const struct chunk *keyframe = keyframe_of(cursor, chunk);
        bool follows = chunk->chunk.position == cursor->position;
        if (!(keyframe && keyframe->flags & CHUNK_AFTER_CUT)) cursor->lost += chunk->chunk.position - counted;
        if (!follows && load_keyframe(cursor, chunk)) return true;
        counted = chunk->chunk.position + chunk->chunk.count;
        if (follows && load(cursor, &chunk->chunk)) {
            cursor->chunk_end = counted;
            cursor->next_chunk++;
            return true;
        }
        cursor->lost += chunk->chunk.count;
    }
    return false;
}

static size_t read_events(struct trace_cursor *cursor) {
    size_t most = cursor->in_keyframe ? BATCH_EVENTS : MINIMUM(BATCH_EVENTS, cursor->chunk_end - cursor->position);
    for (;;) {
        size_t count = column_decoder_read(cursor->decoder, cursor->events, most);
        if (count) return count;
        if (!most || !slice_left(&cursor->tables) || !column_decoder_start(cursor->decoder, &cursor->tables)) break;
    }
    /* A malformed table may still point into the payload, which is about to be replaced. */
    cursor->tables = (struct slice){0};
    while (column_decoder_read(cursor->decoder, cursor->events, BATCH_EVENTS)) continue;
    return 0;
}

bool trace_cursor_next(struct trace_cursor *cursor, struct event_batch *batch) {
    size_t count;
    while (!(count = read_events(cursor)) && advance(cursor)) continue;
    *batch = (struct event_batch){cursor->events,      count,           cursor->position,
                                  cursor->in_keyframe, cursor->restart, cursor->lost};
    if (!cursor->in_keyframe) cursor->position += count;
    cursor->restart = false;
    cursor->lost = 0;
    return count || batch->lost;
}
