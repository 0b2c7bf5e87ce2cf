/* Where the allocators' hooks report. They may hold the allocator's lock and not the GIL. */
#pragma once

#include "formats/event/event.h"

#include <stddef.h>

/* Each fills in the kind, and the stack where the kind has one. */
void blocks_allocated(struct event *event);
void blocks_freed(struct event *event);
void blocks_refused(struct event *event);

/* `callback` is told of each refusal, in the hook. */
void blocks_on_refusal(void (*callback)(void));
/* `watcher`, which may be NULL, is told before each allocation and each free is recorded. */
struct block_watcher {
    void (*allocating)(void);
    void (*freeing)(unsigned device, uint64_t address);
};
void blocks_watch(const struct block_watcher *watcher);
/* From now on, a free is no event but a "garbage" record: the block was live at the end, in an unreachable cycle. */
void blocks_list_garbage(void);

/* Between these, the calling thread's blocks are listed. The second gives those that it has not freed, oldest first,
 * in an array that the caller frees. */
struct birth {
    uint64_t address, size;
    uint8_t device;
};
void blocks_begin_births(void);
struct birth *blocks_end_births(size_t *count);

/* Whether the device's allocator has been heard from in this process, or is known to be hooked. */
bool blocks_heard_from(unsigned device);
void blocks_hear_from(unsigned device);

/* All only rise. Threads that race can lose a count, so they are hints. */
struct block_counts {
    uint64_t made, freed, cpu_bytes;
};
struct block_counts blocks_counts(void);
