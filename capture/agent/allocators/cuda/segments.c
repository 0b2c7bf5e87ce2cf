/* What PyTorch takes from CUDA. With no caching allocator in between, each piece is a tensor's block too. */
#include "capture/agent/allocators/cuda/internal.h"
#include "capture/agent/core/blocks.h"
#include "capture/agent/core/table.h"
#include "formats/base/limits.h"

#include <pthread.h>

static api_malloc *real_malloc;
static api_free *real_free;
static api_malloc_async *real_malloc_async;
static api_free_async *real_free_async;
static bool is_uncached;

static _Thread_local uint64_t thread_pool;
static _Atomic uint64_t stream_pool;
static atomic_uint pooled_stream;

/* Memory is freed from any device, so its own must be remembered. */
static struct homes {
    pthread_mutex_t lock;
    struct map devices; /* by address */
} homes = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void remember_home(const struct event *event) {
    pthread_mutex_lock(&homes.lock);
    table_put(&homes.devices, event->address, event->device, LIMIT_SEGMENTS);
    pthread_mutex_unlock(&homes.lock);
}

static uint8_t take_home(uint64_t address) {
    pthread_mutex_lock(&homes.lock);
    uint64_t device = map_remove(&homes.devices, address);
    pthread_mutex_unlock(&homes.lock);
    return (uint8_t)(device ? device : device_current());
}

void cuda_pool_for_thread(uint64_t pool) { thread_pool = pool; }

void cuda_pool_for_stream(uint64_t pool, uint64_t stream) {
    pooled_stream = cuda_stream_id(stream);
    stream_pool = pool;
}

bool segments_are_being_captured(void) { return stream_pool; }

void cuda_segment_add(struct event *event) {
    event->kind = EVENT_SEGMENT_ADD;
    remember_home(event);
    recorder_put(event);
    device_note_use(event->device);
}

void segments_note_range(uint64_t address, uint64_t size, uint16_t flags) {
    struct event event = {.device = (uint8_t)device_current(), .flags = flags, .address = address, .size = size};
    if (!event.device) return;
    event.stream = streams_current(event.device);
    event.segment.pool = stream_pool && event.stream == pooled_stream ? stream_pool : thread_pool;
    cuda_segment_add(&event);
}

void segments_note_removal(uint64_t address, uint64_t size, uint16_t flags) {
    struct event event = {.kind = EVENT_SEGMENT_REMOVE, .flags = flags, .address = address, .size = size};
    if ((event.device = take_home(address))) recorder_put(&event);
}

static void note_direct_block(int status, void *const *block, size_t size) {
    struct event event = {.device = (uint8_t)device_current(), .size = size};
    if (!event.device || !size) return;
    if (status == API_OUT_OF_MEMORY) device_refuse(&event);
    if (status) return;
    event.address = (uintptr_t)*block;
    event.stream = streams_current(event.device);
    event.memory.requested = size;
    remember_home(&event);
    device_note_use(event.device);
    blocks_allocated(&event);
}

static void note_direct_free(void *block) {
    struct event event = {.device = take_home((uintptr_t)block), .address = (uintptr_t)block};
    if (event.device) blocks_freed(&event);
}

static int hook_malloc(void **block, size_t size) {
    int status = real_malloc(block, size);
    if (!recorder_is_on()) return status;
    if (is_uncached)
        note_direct_block(status, block, size);
    else if (!status)
        segments_note_range((uintptr_t)*block, size, 0);
    return status;
}

static int hook_free(void *block) {
    if (!block || !recorder_is_on()) return real_free(block);
    if (is_uncached)
        note_direct_free(block);
    else
        segments_note_removal((uintptr_t)block, 0, 0);
    return real_free(block);
}

static int hook_malloc_async(void **block, size_t size, void *stream) {
    int status = real_malloc_async(block, size, stream);
    /* PyTorch asks once more after a refusal, and the two are one failure. */
    static _Thread_local size_t refused;
    bool is_retry = status == API_OUT_OF_MEMORY && size == refused;
    refused = status == API_OUT_OF_MEMORY && !is_retry ? size : 0;
    if (recorder_is_on() && !is_retry) note_direct_block(status, block, size);
    return status;
}

static int hook_free_async(void *block, void *stream) {
    if (block && recorder_is_on()) note_direct_free(block);
    return real_free_async(block, stream);
}

bool segments_install(enum cuda_backend backend) {
    is_uncached = backend == CUDA_UNCACHED;
    if (backend == CUDA_ASYNC)
        return rebind(SYMBOL_RUNTIME("FreeAsync"), hook_free_async, &real_free_async) &&
               rebind(SYMBOL_RUNTIME("MallocAsync"), hook_malloc_async, &real_malloc_async);
    return rebind(SYMBOL_RUNTIME("Free"), hook_free, &real_free) &&
           rebind(SYMBOL_RUNTIME("Malloc"), hook_malloc, &real_malloc);
}

void segments_after_fork(void) { homes = (struct homes){.lock = PTHREAD_MUTEX_INITIALIZER}; }
