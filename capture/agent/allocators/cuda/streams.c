#include "capture/agent/allocators/cuda/internal.h"
#include "capture/agent/core/heat.h"
#include "capture/agent/core/table.h"

#include <pthread.h>

enum { MOST_STREAMS = 1 << 16 };

static struct torch_stream (*current_stream)(int8_t index);
static void *(*raw_stream)(const struct torch_stream *stream);

static struct streams {
    pthread_mutex_t lock;
    struct map ids;
} streams = {.lock = PTHREAD_MUTEX_INITIALIZER};

WARM uint32_t cuda_stream_id(uint64_t stream) {
    if (!stream) return 0;
    pthread_mutex_lock(&streams.lock);
    uint64_t id = map_get(&streams.ids, stream);
    if (!id) table_put(&streams.ids, stream, id = streams.ids.count + 1, MOST_STREAMS);
    pthread_mutex_unlock(&streams.lock);
    return (uint32_t)id;
}

uint32_t streams_current(unsigned device) {
    if (!current_stream || !raw_stream) return 0;
    struct torch_stream stream = current_stream((int8_t)(device - DEVICE_FIRST_CUDA));
    return stream.id ? cuda_stream_id((uintptr_t)raw_stream(&stream)) : 0;
}

void streams_install(void) {
    current_stream = rebind_lookup(SYMBOL_CURRENT_STREAM);
    raw_stream = rebind_lookup(SYMBOL_RAW_STREAM);
}

void streams_after_fork(void) { streams = (struct streams){.lock = PTHREAD_MUTEX_INITIALIZER}; }
