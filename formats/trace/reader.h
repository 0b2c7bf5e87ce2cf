/* Opens a trace: finds its chunks, and loads each process's catalog. Events are read through formats/trace/cursor.h.
 * Any number of threads may read at once. A file that is still growing is read as far as it went. */
#pragma once

#include "formats/base/error.h"
#include "formats/event/catalog.h"
#include "formats/event/record.h"
#include "formats/state/iterations.h"
#include "formats/trace/chunk.h"

struct event_chunk {
    struct chunk chunk;
    size_t first_totals; /* its `device_count` totals start here, in the process's `totals` */
    size_t keyframe;     /* 1 + the index of the keyframe that states what it starts from, or 0 */
};

/* All that the descriptors say of one process: known with no replay. */
struct trace_process {
    struct trace_reader *reader;
    struct catalog catalog;
    ARRAY(struct event_chunk) events; /* by position */
    ARRAY(struct chunk_totals) totals;
    ARRAY(struct chunk) keyframes, definitions, records;
    uint32_t flags;                     /* CHUNK_HAS_* */
    uint64_t event_count, end_position; /* they differ where events were cut or lost */
    uint64_t first_time, last_time;
    struct chunk_totals *devices[DEVICE_COUNT]; /* over the whole run; NULL for one that it never used */
};

struct trace_damage {
    bool unfinished;        /* there is no trailer: it is still being written, or its writer died */
    uint64_t torn_bytes;    /* at the end, short of a whole chunk */
    uint64_t skipped_bytes; /* elsewhere, that belong to no chunk */
    uint64_t bad_chunks;    /* reads so far that found a bad payload */
};

/* Whether a file that starts with these bytes is a trace. */
bool trace_recognise(const uint8_t *bytes, size_t size);

/* Takes over the descriptor, of a file that can seek, even on failure. Returns NULL, and fills `error`, if it is not
 * a trace. A torn tail is no error: see trace_reader_damage(). */
struct trace_reader *trace_reader_open(int descriptor, struct error *error);
void trace_reader_close(struct trace_reader *reader);

size_t trace_reader_process_count(const struct trace_reader *reader);
const struct trace_process *trace_reader_process(const struct trace_reader *reader, size_t index);
struct trace_damage trace_reader_damage(const struct trace_reader *reader);
/* Reads every payload, so that the damage is all known. */
void trace_reader_verify(struct trace_reader *reader);

/* For adding facts that the file does not hold, before anything else reads the process. */
struct catalog *trace_process_catalog(const struct trace_process *process);
enum iteration_rule trace_process_rule(const struct trace_process *process);
/* NULL if the device was not in use by the end of that chunk. */
const struct chunk_totals *trace_process_totals(const struct trace_process *process, const struct event_chunk *chunk,
                                                unsigned device);
/* Calls `visit` for each record of `topic` (NULL for all), in order, until it returns false. */
void trace_process_records(const struct trace_process *process, const char *topic,
                           bool (*visit)(const struct record *record, void *context), void *context);

/* Replaces `payload` with the chunk's, decompressed. False, and counted as damage, if it is bad. */
bool trace_reader_payload(struct trace_reader *reader, const struct chunk *chunk, struct buffer *payload);
