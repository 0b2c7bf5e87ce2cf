/* Writes a trace: one stream of events for each process, with keyframes added as it goes.
 * memcap, the importers, what-if and share all write through this. One thread at a time.
 *
 * Writing reports no errors as it goes: the first failure sticks, later writes do nothing, and what was written
 * before it stays readable. Ask trace_writer_failure(), or wait for trace_writer_close(). */
#pragma once

#include "formats/base/error.h"
#include "formats/event/catalog.h"
#include "formats/event/record.h"
#include "formats/state/tracker.h"
#include "formats/trace/chunk_writer.h"

struct trace_writer_options {
    int level;                /* zstd's; 0 for the default */
    uint64_t keyframe_events; /* 0 for the default, which grows with the live set */
    chunk_sink *write;        /* or NULL, for the descriptor */
    void *owner;
    bool outlasts_limits; /* a process that passes a limit is recorded no further, and says so; the rest go on */
};

/* The caller keeps the descriptor. `options` may be NULL. */
struct trace_writer *trace_writer_create(int descriptor, const struct trace_writer_options *options);
/* Finishes every stream, and frees them and the writer. */
bool trace_writer_close(struct trace_writer *writer, struct error *error);
/* The first failure, or NULL. */
const struct error *trace_writer_failure(const struct trace_writer *writer);
uint64_t trace_writer_size(const struct trace_writer *writer);
/* Seals the open chunks of every stream, so that a reader, or a crash, finds all that was given so far. */
void trace_writer_flush(struct trace_writer *writer);

struct trace_stream *trace_writer_add_process(struct trace_writer *writer);
/* Seals and frees a stream early, for a process that has ended. */
void trace_stream_finish(struct trace_stream *stream);

/* Define things here before or after the events that use them; new ones are written with the next chunk. */
struct catalog *trace_stream_catalog(struct trace_stream *stream);
/* The state after the events so far. */
const struct tracker *trace_stream_tracker(const struct trace_stream *stream);
void trace_stream_event(struct trace_stream *stream, const struct event *event);
void trace_stream_record(struct trace_stream *stream, const struct record *record);
void trace_stream_flush(struct trace_stream *stream);

/* Leaves events out on purpose: the stream carries on from `state`, at its position, which must not be an earlier
 * one. `run_flags` are the CHUNK_HAS_* of the whole run, so that iterations are still counted by the same rule. */
void trace_stream_resume(struct trace_stream *stream, const struct tracker *state, uint32_t run_flags);
