/* Freed blocks that record_stream keeps from reuse: a map from tracker_key() to the block's size. */
#pragma once

#include "formats/base/limits.h"
#include "formats/state/tracker.h"

/* Takes the event that freed a block of this size. */
static inline void held_note_free(struct map *held, const struct event *event, uint64_t size) {
    if (event->flags & MEMORY_HELD && size && held->count < LIMIT_LIVE_BLOCKS)
        map_put(held, tracker_key(event->device, event->address), size);
}

/* Takes an EVENT_RELEASE, or an allocation, which shows that a release was lost. */
static inline void held_note_reuse(struct map *held, const struct event *event) {
    if (held->count) map_remove(held, tracker_key(event->device, event->address));
}
