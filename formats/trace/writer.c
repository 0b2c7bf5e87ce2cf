#include "formats/trace/writer.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"
#include "formats/state/keyframe.h"
#include "formats/trace/columns.h"
#include "formats/trace/definitions.h"

enum {
    DEFAULT_LEVEL = 3,
    KEYFRAME_EVENTS = 1 << 18,
    KEYFRAME_SPACING = 16, /* events between keyframes for each thing that one restates, at the least */
    RECORD_BYTES = 1 << 20,
    ITERATION_FLAGS = CHUNK_HAS_OPTIMIZER | CHUNK_HAS_STEP | CHUNK_HAS_USER_STEP | CHUNK_HAS_BACKWARD,
};

struct trace_writer {
    struct chunk_writer *chunks;
    struct trace_writer_options options;
    ARRAY(struct trace_stream *) streams;
    uint32_t process_count;
    struct buffer payload;
    bool failed;
    struct error failure;
};

struct trace_stream {
    struct trace_writer *writer;
    uint32_t process;
    struct catalog catalog;
    struct definitions_mark written;
    struct tracker *tracker;
    struct column_encoder *encoder;
    struct chunk events, records; /* the descriptors of the open chunks */
    struct chunk_totals totals[DEVICE_COUNT];
    struct buffer record_bytes;
    uint64_t last_keyframe;
    bool stopped;
};

struct trace_writer *trace_writer_create(int descriptor, const struct trace_writer_options *options) {
    struct trace_writer *writer = memory_zeroed(1, sizeof *writer);
    if (options) writer->options = *options;
    writer->chunks = chunk_writer_create(descriptor, writer->options.level ? writer->options.level : DEFAULT_LEVEL,
                                         writer->options.write, writer->options.owner);
    return writer;
}

const struct error *trace_writer_failure(const struct trace_writer *writer) {
    return writer->failed ? &writer->failure : chunk_writer_failure(writer->chunks);
}

uint64_t trace_writer_size(const struct trace_writer *writer) { return chunk_writer_size(writer->chunks); }

void trace_writer_flush(struct trace_writer *writer) {
    array_each (stream, &writer->streams) trace_stream_flush(*stream);
}

bool trace_writer_close(struct trace_writer *writer, struct error *error) {
    while (writer->streams.count) trace_stream_finish(writer->streams.items[0]);
    bool done = chunk_writer_close(writer->chunks, error);
    if (writer->failed) done = error_set(error, "%s", writer->failure.message);
    array_clear(&writer->streams);
    buffer_clear(&writer->payload);
    free(writer);
    return done;
}

struct trace_stream *trace_writer_add_process(struct trace_writer *writer) {
    struct trace_stream *stream = memory_zeroed(1, sizeof *stream);
    stream->writer = writer;
    stream->process = writer->process_count++;
    stream->tracker = tracker_create(ITERATE_BY_CALLS, NULL);
    stream->encoder = column_encoder_create();
    *array_push(&writer->streams) = stream;
    return stream;
}

struct catalog *trace_stream_catalog(struct trace_stream *stream) {
    return &stream->catalog;
}
const struct tracker *trace_stream_tracker(const struct trace_stream *stream) { return stream->tracker; }

static struct buffer *fresh_payload(struct trace_stream *stream) {
    stream->writer->payload.size = 0;
    return &stream->writer->payload;
}

static void put(struct trace_stream *stream, struct chunk chunk, const struct chunk_totals *totals,
                const struct buffer *payload, size_t split) {
    chunk.process = stream->process;
    if (payload->size) chunk_writer_put(stream->writer->chunks, chunk, totals, payload, split);
}

static void restate_definitions(struct trace_stream *stream) {
    struct buffer *payload = fresh_payload(stream);
    definitions_encode_all(&stream->catalog, payload);
    put(stream, (struct chunk){.kind = CHUNK_DEFINITIONS, .flags = CHUNK_RESTATED}, NULL, payload, 0);
}

static void seal_events(struct trace_stream *stream) {
    struct chunk chunk = stream->events;
    if (!chunk.count) return;
    struct chunk_totals totals[DEVICE_COUNT];
    for (size_t device = 0; device < DEVICE_COUNT; device++) {
        const struct device_totals *now = &stream->tracker->devices[device];
        if (!now->used) continue;
        totals[chunk.device_count++] =
            (struct chunk_totals){stream->totals[device].peak_allocated, now->allocated,
                                  stream->totals[device].peak_reserved, now->reserved, (uint8_t)device};
    }
    chunk.kind = CHUNK_EVENTS;
    chunk.last_time = stream->tracker->time;
    struct buffer *payload = fresh_payload(stream);
    put(stream, chunk, totals, payload, column_encoder_finish(stream->encoder, payload));
    stream->events = (struct chunk){0};
}

void trace_stream_flush(struct trace_stream *stream) {
    struct buffer *payload = fresh_payload(stream);
    definitions_encode_changes(&stream->catalog, &stream->written, payload);
    put(stream, (struct chunk){.kind = CHUNK_DEFINITIONS}, NULL, payload, 0);
    seal_events(stream);
    put(stream, stream->records, NULL, &stream->record_bytes, 0);
    stream->records = (struct chunk){0};
    stream->record_bytes.size = 0;
}

void trace_stream_finish(struct trace_stream *stream) {
    struct trace_writer *writer = stream->writer;
    trace_stream_flush(stream);
    restate_definitions(stream);
    for (size_t i = 0; i < writer->streams.count; i++)
        if (writer->streams.items[i] == stream) array_remove(&writer->streams, i, 1);
    catalog_clear(&stream->catalog);
    tracker_destroy(stream->tracker);
    column_encoder_destroy(stream->encoder);
    buffer_clear(&stream->record_bytes);
    free(stream);
}

static void encode_restated(const struct event *event, void *context) {
    struct trace_stream *stream = context;
    column_encoder_add(stream->encoder, event);
    if (column_encoder_count(stream->encoder) == COLUMNS_MOST_EVENTS)
        column_encoder_finish(stream->encoder, &stream->writer->payload);
}

static void put_keyframe(struct trace_stream *stream, uint32_t flags) {
    struct buffer *payload = fresh_payload(stream);
    const struct tracker *tracker = stream->tracker;
    keyframe_restate(tracker, encode_restated, stream);
    column_encoder_finish(stream->encoder, payload);
    struct chunk chunk = {.kind = CHUNK_KEYFRAME, .flags = flags, .position = tracker->position};
    chunk.first_time = chunk.last_time = tracker->time;
    put(stream, chunk, NULL, payload, 0);
    stream->last_keyframe = tracker->position;
}

static bool keyframe_is_due(const struct trace_stream *stream) {
    uint64_t spacing = stream->writer->options.keyframe_events;
    if (!spacing) {
        size_t restated = stream->tracker->blocks.count + stream->catalog.frames.count + stream->catalog.strings.count;
        spacing = MAXIMUM(KEYFRAME_EVENTS, KEYFRAME_SPACING * restated);
    }
    return stream->tracker->position - stream->last_keyframe >= spacing;
}

static void open_events(struct trace_stream *stream, uint64_t time) {
    if (keyframe_is_due(stream)) {
        restate_definitions(stream);
        put_keyframe(stream, 0);
    }
    stream->events.position = stream->tracker->position;
    stream->events.first_time = MAXIMUM(time, stream->tracker->time);
    for (size_t device = 0; device < DEVICE_COUNT; device++) {
        stream->totals[device].peak_allocated = stream->tracker->devices[device].allocated;
        stream->totals[device].peak_reserved = stream->tracker->devices[device].reserved;
    }
}

static uint32_t chunk_flag_of(const struct event *event) {
    switch (event->kind) {
    case EVENT_OPTIMIZER: return CHUNK_HAS_OPTIMIZER;
    case EVENT_STEP_BEGIN: return CHUNK_HAS_STEP;
    case EVENT_USER_STEP: return CHUNK_HAS_USER_STEP;
    case EVENT_BACKWARD_BEGIN: return CHUNK_HAS_BACKWARD;
    case EVENT_CALL_ENTER: return CHUNK_HAS_CALL;
    case EVENT_OUT_OF_MEMORY: return CHUNK_HAS_OUT_OF_MEMORY;
    case EVENT_ROLE: return event->role.category >= CATEGORY_UNSHARDED_PARAMETER ? CHUNK_HAS_FSDP : 0;
    case EVENT_MICROBATCH_BEGIN: return CHUNK_HAS_MICROBATCH;
    case EVENT_COLLECTIVE: return CHUNK_HAS_COLLECTIVE;
    case EVENT_SEGMENT_ADD: return CHUNK_HAS_SEGMENT;
    case EVENT_SPAN_BEGIN: return CHUNK_HAS_SPAN;
    case EVENT_LOST: return CHUNK_HAS_LOST;
    default: return 0;
    }
}

/* Keyframes hold each block's iteration by the best rule that was known at its birth. */
static void improve_rule(struct tracker *tracker, uint32_t flags) {
    if (flags & CHUNK_HAS_USER_STEP)
        tracker->rule = ITERATE_BY_USER;
    else if (flags & (CHUNK_HAS_OPTIMIZER | CHUNK_HAS_STEP) && tracker->rule == ITERATE_BY_CALLS)
        tracker->rule = ITERATE_BY_STEPS;
}

static void stop_at_limit(struct trace_stream *stream) {
    char *sentence = text_format("Recording stopped early: %s.", stream->writer->failure.message);
    catalog_set_fact(&stream->catalog, FACT_INEXACT_PREFIX "limit", sentence);
    free(sentence);
    stream->stopped = true;
    stream->writer->failed = !stream->writer->options.outlasts_limits;
}

void trace_stream_event(struct trace_stream *stream, const struct event *event) {
    struct trace_writer *writer = stream->writer;
    if (writer->failed || stream->stopped) return;
    if (!stream->events.count) open_events(stream, event->time);
    uint32_t flag = chunk_flag_of(event);
    improve_rule(stream->tracker, flag);
    if (!tracker_apply(stream->tracker, event, &writer->failure)) {
        stop_at_limit(stream);
        return;
    }
    column_encoder_add(stream->encoder, event);
    stream->events.flags |= flag;
    if (event->device < DEVICE_COUNT) {
        const struct device_totals *now = &stream->tracker->devices[event->device];
        struct chunk_totals *totals = &stream->totals[event->device];
        totals->peak_allocated = MAXIMUM(totals->peak_allocated, now->allocated);
        totals->peak_reserved = MAXIMUM(totals->peak_reserved, now->reserved);
    }
    if (++stream->events.count == COLUMNS_MOST_EVENTS || stream->events.count == writer->options.keyframe_events)
        trace_stream_flush(stream);
}

void trace_stream_record(struct trace_stream *stream, const struct record *record) {
    struct record placed = *record;
    if (!placed.position) placed.position = stream->tracker->position;
    record_encode(&placed, &stream->record_bytes);
    if (!stream->records.count++) stream->records.first_time = record->time;
    stream->records.kind = CHUNK_RECORDS;
    stream->records.last_time = record->time;
    if (stream->record_bytes.size >= RECORD_BYTES) trace_stream_flush(stream);
}

static void restore_event(const struct event *event, void *tracker) { tracker_apply(tracker, event, NULL); }

void trace_stream_resume(struct trace_stream *stream, const struct tracker *state, uint32_t run_flags) {
    trace_stream_flush(stream);
    tracker_destroy(stream->tracker);
    stream->tracker = tracker_create(state->rule, NULL);
    keyframe_restore_begin(stream->tracker, state->position);
    keyframe_restate(state, restore_event, stream->tracker);
    keyframe_restore_end(stream->tracker);
    put_keyframe(stream, CHUNK_AFTER_CUT);
    stream->events.flags = run_flags & (ITERATION_FLAGS | CHUNK_HAS_FSDP | CHUNK_HAS_SEGMENT);
}
