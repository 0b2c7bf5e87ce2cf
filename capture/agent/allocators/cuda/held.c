/* To free a block that other streams used, the allocator records an event on each, and reuses the block when all have
 * passed. The same library records events for torch.Event too; the allocator's are those made under a lock. */
#include "capture/agent/allocators/cuda/internal.h"
#include "capture/agent/core/heat.h"
#include "capture/agent/core/table.h"
#include "formats/base/limits.h"

#include <pthread.h>

enum { MOST_RECORDED = 64, MOST_WAITING = 1 << 18, DEVICE_SHIFT = 57 };

static int (*real_lock)(pthread_mutex_t *mutex), (*real_unlock)(pthread_mutex_t *mutex);
static api_event_record *real_record;
static api_event_record_with_flags *real_record_with_flags;
static api_event_wait *real_query, *real_synchronize;
static bool counts_locks;

static _Thread_local struct { unsigned locks, count; } own;
/* By thread, since it took the allocator's lock. There is no room for them among its own variables. */
static void *recorded[LIMIT_THREADS][MOST_RECORDED];

static struct waiting {
    pthread_mutex_t lock;
    struct map blocks; /* by event */
    struct map counts; /* of events still to pass, by block */
} waiting = {.lock = PTHREAD_MUTEX_INITIALIZER};

HOT static int hook_lock(pthread_mutex_t *mutex) {
    own.locks++;
    return real_lock(mutex);
}

HOT static int hook_unlock(pthread_mutex_t *mutex) {
    if (own.locks && !--own.locks) own.count = 0;
    return real_unlock(mutex);
}

bool held_allocator_is_locked(void) { return !counts_locks || own.locks; }

static int note_recorded(void *event, int status) {
    if (!status && own.locks && own.count < MOST_RECORDED) recorded[recorder_thread()][own.count++] = event;
    return status;
}

static int hook_record(void *event, void *stream) { return note_recorded(event, real_record(event, stream)); }

static int hook_record_with_flags(void *event, void *stream, unsigned flags) {
    return note_recorded(event, real_record_with_flags(event, stream, flags));
}

COLD static bool wait_for_events(unsigned device, uint64_t address) {
    uint64_t block = address | (uint64_t)device << DEVICE_SHIFT, count = 0;
    void **events = recorded[recorder_thread()];
    pthread_mutex_lock(&waiting.lock);
    while (own.count) count += table_put(&waiting.blocks, (uintptr_t)events[--own.count], block, MOST_WAITING);
    bool held = count && table_put(&waiting.counts, block, count, MOST_WAITING);
    pthread_mutex_unlock(&waiting.lock);
    return held;
}

bool held_take(unsigned device, uint64_t address) { return own.count && wait_for_events(device, address); }

static int note_passed(void *event, int status) {
    if (status || !own.locks) return status;
    pthread_mutex_lock(&waiting.lock);
    uint64_t block = map_remove(&waiting.blocks, (uintptr_t)event), count = map_remove(&waiting.counts, block);
    if (count > 1) table_put(&waiting.counts, block, count - 1, MOST_WAITING);
    pthread_mutex_unlock(&waiting.lock);
    if (count == 1 && recorder_is_on())
        recorder_put(&(struct event){.kind = EVENT_RELEASE,
                                     .device = (uint8_t)(block >> DEVICE_SHIFT),
                                     .address = block & (((uint64_t)1 << DEVICE_SHIFT) - 1)});
    return status;
}

static int hook_query(void *event) { return note_passed(event, real_query(event)); }
static int hook_synchronize(void *event) { return note_passed(event, real_synchronize(event)); }

void held_install(void) {
    counts_locks = rebind(SYMBOL_ALLOCATOR_UNLOCK, hook_unlock, &real_unlock) &&
                   rebind(SYMBOL_ALLOCATOR_LOCK, hook_lock, &real_lock);
    if (!rebind(SYMBOL_RUNTIME("EventQuery"), hook_query, &real_query)) return;
    rebind(SYMBOL_RUNTIME("EventSynchronize"), hook_synchronize, &real_synchronize);
    rebind(SYMBOL_RUNTIME("EventRecord"), hook_record, &real_record);
    rebind(SYMBOL_RUNTIME("EventRecordWithFlags"), hook_record_with_flags, &real_record_with_flags);
}

void held_after_fork(void) { waiting = (struct waiting){.lock = PTHREAD_MUTEX_INITIALIZER}; }
