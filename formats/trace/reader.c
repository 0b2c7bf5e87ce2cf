#include "formats/trace/reader.h"

#include "formats/base/file.h"
#include "formats/base/limits.h"
#include "formats/trace/definitions.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum { SEARCH_BYTES = 1 << 20, ALWAYS_ALLOWED_BYTES = 16 << 20 };

struct trace_reader {
    int descriptor;
    uint64_t size, scanned;
    ARRAY(struct trace_process *) processes;
    struct map process_places;                   /* from the number in descriptors to 1 + the index */
    uint64_t definition_slots, definition_bytes; /* over all processes */
    struct trace_damage damage;
    atomic_uint_fast64_t bad_chunks;
};

bool trace_recognise(const uint8_t *bytes, size_t size) {
    uint32_t version;
    return size >= TRACE_HEADER_SIZE && trace_header_decode(bytes, &version);
}

static bool is_within_limits(const struct trace_reader *reader, const struct chunk *chunk) {
    return chunk->size <= LIMIT_CHUNK_BYTES && chunk->stored_size <= ZSTD_compressBound(chunk->size) + 1024 &&
           (chunk->size <= ALWAYS_ALLOWED_BYTES || chunk->size / LIMIT_CHUNK_RATIO <= chunk->stored_size) &&
           chunk->stored_size <= reader->size;
}

bool trace_reader_payload(struct trace_reader *reader, const struct chunk *chunk, struct buffer *payload) {
    payload->size = 0;
    bool sound = is_within_limits(reader, chunk);
    if (sound) {
        /* The stored bytes go after the payload's place, so that one buffer serves for both. */
        uint8_t *stored = buffer_room(payload, chunk->size + chunk->stored_size) + chunk->size;
        sound = file_read_at(reader->descriptor, stored, chunk->stored_size, chunk->offset) &&
                ZSTD_decompress(payload->bytes, chunk->size, stored, chunk->stored_size) == chunk->size;
    }
    if (sound)
        payload->size = chunk->size;
    else
        reader->bad_chunks++;
    return sound;
}

void trace_reader_verify(struct trace_reader *reader) {
    struct buffer payload = {0};
    array_each (process, &reader->processes) {
        array_each (events, &(*process)->events) trace_reader_payload(reader, &events->chunk, &payload);
        array_each (chunk, &(*process)->keyframes) trace_reader_payload(reader, chunk, &payload);
        array_each (chunk, &(*process)->definitions) trace_reader_payload(reader, chunk, &payload);
        array_each (chunk, &(*process)->records) trace_reader_payload(reader, chunk, &payload);
    }
    buffer_clear(&payload);
}

static struct trace_process *process_of(struct trace_reader *reader, uint32_t number) {
    uint64_t place = map_get(&reader->process_places, number);
    if (place) return reader->processes.items[place - 1];
    if (reader->processes.count >= LIMIT_PROCESSES) return NULL;
    struct trace_process *process = memory_zeroed(1, sizeof *process);
    process->reader = reader;
    *array_push(&reader->processes) = process;
    map_put(&reader->process_places, number, reader->processes.count);
    return process;
}

static bool add_events(struct trace_process *process, const struct chunk *chunk, const struct chunk_totals *totals) {
    if (chunk->position < process->end_position || chunk->position > INT64_MAX || !chunk->count ||
        chunk->count > LIMIT_CHUNK_EVENTS)
        return false;
    bool has_keyframe = process->keyframes.count && array_last(&process->keyframes)->position == chunk->position;
    if (!process->events.count) process->first_time = chunk->first_time;
    *array_push(&process->events) =
        (struct event_chunk){*chunk, process->totals.count, has_keyframe ? process->keyframes.count : 0};
    process->flags |= chunk->flags;
    process->event_count += chunk->count;
    process->end_position = chunk->position + chunk->count;
    process->last_time = MAXIMUM(process->last_time, chunk->last_time);
    for (size_t i = 0; i < chunk->device_count; i++) {
        struct chunk_totals next = totals[i], **whole = &process->devices[next.device];
        *array_push(&process->totals) = next;
        if (!*whole) *whole = memory_zeroed(1, sizeof **whole);
        next.peak_allocated = MAXIMUM(next.peak_allocated, (*whole)->peak_allocated);
        next.peak_reserved = MAXIMUM(next.peak_reserved, (*whole)->peak_reserved);
        **whole = next;
    }
    return true;
}

static void add_chunk(struct trace_reader *reader, const struct chunk *chunk, const struct chunk_totals *totals) {
    if (chunk->kind < CHUNK_EVENTS || chunk->kind > CHUNK_RECORDS) return;
    struct trace_process *process = process_of(reader, chunk->process);
    if (!process || (chunk->kind == CHUNK_EVENTS && !add_events(process, chunk, totals)))
        reader->damage.skipped_bytes += chunk->stored_size;
    else if (chunk->kind == CHUNK_KEYFRAME)
        *array_push(&process->keyframes) = *chunk;
    else if (chunk->kind == CHUNK_DEFINITIONS)
        *array_push(&process->definitions) = *chunk;
    else if (chunk->kind == CHUNK_RECORDS)
        *array_push(&process->records) = *chunk;
}

static bool read_descriptor(const struct trace_reader *reader, uint64_t offset, struct chunk *chunk,
                            struct chunk_totals *totals) {
    uint8_t bytes[CHUNK_DESCRIPTOR_MOST];
    if (offset >= reader->size) return false;
    size_t size = MINIMUM(sizeof bytes, reader->size - offset);
    if (!file_read_at(reader->descriptor, bytes, size, offset)) return false;
    struct slice slice = slice_of(bytes, size);
    if (!chunk_decode(&slice, chunk, totals)) return false;
    chunk->offset = offset + (uint64_t)(slice.next - bytes);
    return chunk->stored_size <= reader->size - chunk->offset;
}

/* The offset of the first whole chunk from `offset` on, or 0. */
static uint64_t search_chunk(const struct trace_reader *reader, uint64_t offset) {
    uint8_t *window = memory_resize(NULL, SEARCH_BYTES, 1);
    uint64_t found = 0;
    for (; !found && offset < reader->size; offset += SEARCH_BYTES - CHUNK_DESCRIPTOR_MOST) {
        size_t size = MINIMUM(SEARCH_BYTES, reader->size - offset);
        if (!file_read_at(reader->descriptor, window, size, offset)) break;
        for (const uint8_t *next = window; !found && (next = chunk_search(next, size - (size_t)(next - window)));
             next++) {
            struct chunk chunk;
            struct chunk_totals totals[DEVICE_COUNT];
            uint64_t candidate = offset + (uint64_t)(next - window);
            if (read_descriptor(reader, candidate, &chunk, totals)) found = candidate;
        }
    }
    free(window);
    return found;
}

static bool read_trailer(const struct trace_reader *reader, uint64_t *index_offset) {
    uint8_t bytes[TRACE_TRAILER_SIZE];
    return reader->size >= TRACE_HEADER_SIZE + sizeof bytes &&
           file_read_at(reader->descriptor, bytes, sizeof bytes, reader->size - sizeof bytes) &&
           trace_trailer_decode(bytes, index_offset);
}

static void scan(struct trace_reader *reader) {
    uint64_t search_from = reader->scanned + 1, unused;
    reader->damage.unfinished = !read_trailer(reader, &unused);
    uint64_t end = reader->size - (reader->damage.unfinished ? 0 : TRACE_TRAILER_SIZE);
    while (reader->scanned < end) {
        struct chunk chunk;
        struct chunk_totals totals[DEVICE_COUNT];
        if (read_descriptor(reader, reader->scanned, &chunk, totals)) {
            add_chunk(reader, &chunk, totals);
            reader->scanned = chunk.offset + chunk.stored_size;
            search_from = chunk.offset; /* if bytes are missing from this payload, the next chunk starts inside it */
            continue;
        }
        uint64_t next = search_chunk(reader, search_from);
        if (!next) break;
        reader->damage.skipped_bytes += next > reader->scanned ? next - reader->scanned : reader->scanned - next;
        reader->scanned = next;
        search_from = next + 1;
    }
    reader->damage.torn_bytes = end > reader->scanned ? end - reader->scanned : 0;
}

static bool walk_index(struct trace_reader *reader, const struct buffer *payload, bool adding) {
    for (struct slice slice = slice_of(payload->bytes, payload->size); slice_left(&slice);) {
        struct chunk chunk;
        struct chunk_totals totals[DEVICE_COUNT];
        uint64_t offset = slice_number(&slice);
        if (!chunk_decode(&slice, &chunk, totals)) return false;
        chunk.offset = offset;
        if (adding) add_chunk(reader, &chunk, totals);
    }
    return true;
}

/* All or nothing: on false, a scan must find the chunks. */
static bool read_index(struct trace_reader *reader) {
    ARRAY(struct chunk) pieces = {0};
    struct buffer payload = {0};
    uint64_t offset, limit = reader->size - TRACE_TRAILER_SIZE;
    bool sound = read_trailer(reader, &offset) && offset;
    while (sound && offset) {
        struct chunk *piece = array_push(&pieces);
        struct chunk_totals totals[DEVICE_COUNT];
        sound = offset < limit && read_descriptor(reader, offset, piece, totals) && piece->kind == CHUNK_INDEX &&
                (pieces.count > 1 || piece->offset + piece->stored_size == limit) &&
                trace_reader_payload(reader, piece, &payload) && walk_index(reader, &payload, false);
        limit = offset;
        offset = piece->position;
    }
    for (size_t i = pieces.count; sound && i--;)
        if (trace_reader_payload(reader, &pieces.items[i], &payload)) walk_index(reader, &payload, true);
    array_clear(&pieces);
    buffer_clear(&payload);
    return sound;
}

static uint64_t slots_of(const struct catalog *catalog) {
    return catalog->strings.count + catalog->frames.count + catalog->modules.count;
}

/* A true id costs at least a byte, so tables far larger than their bytes come from made-up ids, and would take all
 * memory. The allowance is for the ids that follow a damaged chunk. */
static bool decode_definitions(struct trace_reader *reader, const struct buffer *payload, struct catalog *catalog) {
    if (reader->definition_slots > reader->definition_bytes + LIMIT_DEFINITIONS) return false;
    uint64_t before = slots_of(catalog);
    bool sound = definitions_decode(slice_of(payload->bytes, payload->size), catalog);
    reader->definition_slots += slots_of(catalog) - before;
    reader->definition_bytes += payload->size;
    return sound;
}

static void load_definitions(struct trace_reader *reader, struct trace_process *process) {
    struct buffer payload = {0};
    bool missing = reader->damage.skipped_bytes; /* the copies are only worth reading after a loss */
    array_each (chunk, &process->definitions) {
        if (chunk->flags & CHUNK_RESTATED && !missing) continue;
        if (!trace_reader_payload(reader, chunk, &payload)) {
            missing = true;
        } else if (!decode_definitions(reader, &payload, &process->catalog)) {
            reader->bad_chunks++;
            missing = true;
        }
    }
    buffer_clear(&payload);
}

struct trace_reader *trace_reader_open(int descriptor, struct error *error) {
    uint8_t header[TRACE_HEADER_SIZE];
    uint32_t version;
    struct stat status;
    if (fstat(descriptor, &status) || !file_read_at(descriptor, header, sizeof header, 0) ||
        !trace_header_decode(header, &version)) {
        error_set(error, "not a memcap trace");
    } else if (version > TRACE_VERSION) {
        error_set(error, "written in format %u, and this release reads up to %d; upgrade memcap", version,
                  TRACE_VERSION);
    } else {
        struct trace_reader *reader = memory_zeroed(1, sizeof *reader);
        reader->descriptor = descriptor;
        reader->scanned = TRACE_HEADER_SIZE;
        reader->size = (uint64_t)status.st_size;
        if (!read_index(reader)) scan(reader);
        array_each (process, &reader->processes) load_definitions(reader, *process);
        return reader;
    }
    close(descriptor);
    return NULL;
}

static void destroy_process(struct trace_process *process) {
    catalog_clear(&process->catalog);
    array_clear(&process->events);
    array_clear(&process->totals);
    array_clear(&process->keyframes);
    array_clear(&process->definitions);
    array_clear(&process->records);
    for (size_t device = 0; device < DEVICE_COUNT; device++) free(process->devices[device]);
    free(process);
}

void trace_reader_close(struct trace_reader *reader) {
    if (!reader) return;
    array_each (process, &reader->processes) destroy_process(*process);
    array_clear(&reader->processes);
    map_clear(&reader->process_places);
    close(reader->descriptor);
    free(reader);
}

size_t trace_reader_process_count(const struct trace_reader *reader) { return reader->processes.count; }

const struct trace_process *trace_reader_process(const struct trace_reader *reader, size_t index) {
    return reader->processes.items[index];
}

struct trace_damage trace_reader_damage(const struct trace_reader *reader) {
    struct trace_damage damage = reader->damage;
    damage.bad_chunks = reader->bad_chunks;
    return damage;
}

struct catalog *trace_process_catalog(const struct trace_process *process) {
    return (struct catalog *)&process->catalog; /* the reader's own, which is not const */
}

enum iteration_rule trace_process_rule(const struct trace_process *process) {
    if (process->flags & CHUNK_HAS_USER_STEP) return ITERATE_BY_USER;
    /* A run that died before its first step is still a training run. */
    bool trains = process->flags & CHUNK_HAS_OPTIMIZER && process->flags & CHUNK_HAS_BACKWARD;
    return trains || process->flags & CHUNK_HAS_STEP ? ITERATE_BY_STEPS : ITERATE_BY_CALLS;
}

const struct chunk_totals *trace_process_totals(const struct trace_process *process, const struct event_chunk *chunk,
                                                unsigned device) {
    for (size_t i = 0; i < chunk->chunk.device_count; i++)
        if (process->totals.items[chunk->first_totals + i].device == device)
            return &process->totals.items[chunk->first_totals + i];
    return NULL;
}

void trace_process_records(const struct trace_process *process, const char *topic,
                           bool (*visit)(const struct record *record, void *context), void *context) {
    struct buffer payload = {0};
    struct record_field *fields = memory_resize(NULL, RECORD_MOST_FIELDS, sizeof *fields);
    bool wanted = true;
    for (size_t i = 0; wanted && i < process->records.count; i++) {
        if (!trace_reader_payload(process->reader, &process->records.items[i], &payload)) continue;
        struct slice slice = slice_of(payload.bytes, payload.size);
        struct record record;
        while (wanted && slice_left(&slice) && record_decode(&slice, &record, fields))
            if (!topic || !strcmp(topic, record.topic)) wanted = visit(&record, context);
    }
    free(fields);
    buffer_clear(&payload);
}
