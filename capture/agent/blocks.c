#include "capture/agent/blocks.h"

#include "capture/agent/claims.h"
#include "capture/agent/recorder.h"
#include "capture/agent/stack.h"

static atomic_bool heard[DEVICE_COUNT];
static _Atomic uint64_t cpu_bytes;
static void (*tell_of_refusal)(void);

void blocks_allocated(struct event *event) {
    event->kind = EVENT_ALLOCATE;
    if (!(event->flags & MEMORY_PREEXISTING)) event->stack = stack_current();
    atomic_store_explicit(&heard[event->device], true, memory_order_relaxed);
    if (event->device == DEVICE_CPU) atomic_fetch_add_explicit(&cpu_bytes, event->size, memory_order_relaxed);
    claims_drop(event->device, event->address); /* storage from outside the allocator may have been here */
    recorder_put(event);
}

void blocks_freed(struct event *event) {
    event->kind = EVENT_FREE;
    claims_drop(event->device, event->address);
    recorder_put(event);
}

void blocks_refused(struct event *event) {
    event->kind = EVENT_OUT_OF_MEMORY;
    event->stack = stack_current();
    recorder_put(event);
    if (tell_of_refusal) tell_of_refusal();
}

void blocks_on_refusal(void (*callback)(void)) { tell_of_refusal = callback; }
bool blocks_heard_from(unsigned device) { return atomic_load_explicit(&heard[device], memory_order_relaxed); }
uint64_t blocks_cpu_bytes(void) { return cpu_bytes; }
