#include "capture/agent/core/blocks.h"

#include "capture/agent/core/given_roles.h"
#include "capture/agent/core/heat.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/stack.h"

enum { MOST_BIRTHS = 4096, MOST_GARBAGE = 1 << 14 };

static atomic_bool heard[DEVICE_COUNT];
static _Atomic uint64_t made, freed, cpu_bytes;
static void (*tell_of_refusal)(void);
static const struct block_watcher *_Atomic current_watcher;

static atomic_bool lists_garbage;

static _Thread_local struct {
    struct birth *items;
    size_t count;
} births;

void blocks_begin_births(void) {
    if (!births.items) births.items = malloc(MOST_BIRTHS * sizeof *births.items);
    births.count = 0;
}

struct birth *blocks_end_births(size_t *count) {
    struct birth *items = births.items;
    *count = births.count;
    births.items = NULL;
    births.count = 0;
    return items;
}

COLD static void forget_birth(const struct event *event) {
    for (size_t i = births.count; i--;) {
        if (births.items[i].address != event->address || births.items[i].device != event->device) continue;
        memmove(&births.items[i], &births.items[i + 1], (--births.count - i) * sizeof *births.items);
        return;
    }
}

void blocks_list_garbage(void) { lists_garbage = true; }

COLD static void put_garbage(const struct event *event) {
    static atomic_uint count;
    struct record_field fields[] = {{"device", RECORD_INTEGER, .integer = event->device},
                                    {"address", RECORD_INTEGER, .integer = (int64_t)event->address}};
    if (count++ < MOST_GARBAGE)
        ring_put_record(&(struct record){.topic = "garbage", .fields = fields, .field_count = COUNT_OF(fields)});
}

static void add_loosely(_Atomic uint64_t *count, uint64_t more) {
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + more, memory_order_relaxed);
}

void blocks_allocated(struct event *event) {
    if (lists_garbage) return;
    if (births.items && births.count < MOST_BIRTHS)
        births.items[births.count++] = (struct birth){event->address, event->size, event->device};
    const struct block_watcher *watcher = atomic_load_explicit(&current_watcher, memory_order_relaxed);
    if (watcher) watcher->allocating();
    event->kind = EVENT_ALLOCATE;
    if (!(event->flags & MEMORY_PREEXISTING)) event->stack = stack_current();
    blocks_hear_from(event->device);
    if (event->device == DEVICE_CPU) add_loosely(&cpu_bytes, event->size);
    add_loosely(&made, 1);
    /* Storage from outside the allocator, whose end nothing reports, may have been here. */
    if (event->device == DEVICE_CPU) given_roles_drop(event->device, event->address);
    recorder_put(event);
}

void blocks_freed(struct event *event) {
    if (lists_garbage) {
        put_garbage(event);
        return;
    }
    const struct block_watcher *watcher = atomic_load_explicit(&current_watcher, memory_order_relaxed);
    if (watcher) watcher->freeing(event->device, event->address);
    if (births.count) forget_birth(event);
    add_loosely(&freed, 1);
    event->kind = EVENT_FREE;
    given_roles_drop(event->device, event->address);
    recorder_put(event);
}

void blocks_refused(struct event *event) {
    event->kind = EVENT_OUT_OF_MEMORY;
    event->stack = stack_current();
    recorder_put(event);
    if (tell_of_refusal) tell_of_refusal();
}

void blocks_watch(const struct block_watcher *watcher) { current_watcher = watcher; }
void blocks_on_refusal(void (*callback)(void)) { tell_of_refusal = callback; }
void blocks_hear_from(unsigned device) { atomic_store_explicit(&heard[device], true, memory_order_relaxed); }
bool blocks_heard_from(unsigned device) { return atomic_load_explicit(&heard[device], memory_order_relaxed); }
struct block_counts blocks_counts(void) {
    return (struct block_counts){made, freed, cpu_bytes};
}
