/* Plays a run as it was recorded through the model of the allocator, straight from the trace. */
#pragma once

#include "analyze/allocator/model.h"
#include "analyze/replay/survey.h"

struct driven {
    uint64_t peak_allocated, peak_reserved;
    bool fits;                      /* in the settings' capacity; it stops at the first request that does not */
    bool met_expandable, met_pools; /* the recording has such segments */
};

/* Plays one device's events in the ranges, each from the blocks that are live at its start. `left_out` holds the births
 * of blocks that are not to be played. */
struct driven driver_play(const struct process *process, unsigned device, const struct ranges *ranges,
                          const struct map *left_out, const struct allocator_settings *settings);

/* Whether the release of the cache, when it held `reserved`, was forced by the event that followed it. */
bool driver_release_was_forced(const struct process *process, uint64_t reserved, const struct event *next);
