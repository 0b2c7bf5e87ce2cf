/* Where the allocators' hooks report. They may hold the allocator's lock and not the GIL. */
#pragma once

#include "formats/event/event.h"

/* Each fills in the kind, and the stack where the kind has one. */
void blocks_allocated(struct event *event);
void blocks_freed(struct event *event);
void blocks_refused(struct event *event);

/* `callback` is told of each refusal, in the hook. */
void blocks_on_refusal(void (*callback)(void));
/* Whether the device's allocator has been heard from in this process. */
bool blocks_heard_from(unsigned device);
/* The sum of all CPU allocations so far, whether or not they were freed. */
uint64_t blocks_cpu_bytes(void);
