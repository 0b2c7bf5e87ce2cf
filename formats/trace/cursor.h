/* Reads one process's events in order, from any keyframe, stepping over damage. Give them to a tracker. */
#pragma once

#include "formats/trace/reader.h"

struct event_batch {
    const struct event *events; /* valid until the next call */
    size_t count;
    uint64_t position; /* of the first; restated events take none, and this is where the stream carries on */
    bool restated;     /* part of a keyframe */
    bool restart;      /* a keyframe begins: forget all that came before */
    uint64_t lost;     /* events that damage took just before this batch, which may then be empty */
};

/* Starts at the last sound keyframe at or before `position`, or else at the beginning. */
struct trace_cursor *trace_cursor_open(const struct trace_process *process, uint64_t position);
void trace_cursor_close(struct trace_cursor *cursor);
/* False at the end. */
bool trace_cursor_next(struct trace_cursor *cursor, struct event_batch *batch);
