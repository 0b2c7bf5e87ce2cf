/* What the snapshot exporter's two halves share: the history, and the state at its end. */
#pragma once

#include "analyze/allocator/in_force.h"
#include "analyze/export/pickler.h"
#include "analyze/replay/survey.h"

struct snapshot_writer {
    struct pickler pickler;
    const struct process *process;
    uint64_t wall_clock;
    struct in_force stated; /* the settings of the device whose segments are being written */
};

/* Whether the trace lacks the device's segments, so that each block must stand as one. */
bool snapshot_lacks_segments(const struct process *process, unsigned device);
/* The key `frames` and its value. A block of a backward pass gains a frame that says so. */
void snapshot_put_frames(struct snapshot_writer *writer, uint32_t stack, bool in_backward);
void snapshot_put_pool(struct snapshot_writer *writer, const char *key, uint64_t pool);
/* Adds the device's segments to the list. */
void snapshot_put_segments(struct snapshot_writer *writer, const struct moment *moment, unsigned device,
                           struct pickler_list *list);
