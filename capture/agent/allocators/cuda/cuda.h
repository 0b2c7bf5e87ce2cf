/* The hooks on PyTorch's CUDA allocator. None needs the GIL, and none creates a CUDA context. */
#pragma once

#include "capture/agent/core/heat.h"
#include "formats/event/event.h"

enum cuda_backend {
    CUDA_CACHING,
    CUDA_ASYNC,    /* cudaMallocAsync */
    CUDA_UNCACHED, /* PYTORCH_NO_CUDA_MEMORY_CACHING */
};

/* Warns of what it cannot place. `wake` is called when a dormant process allocates. */
void cuda_install(enum cuda_backend backend, void (*wake)(void));
/* The id of a cudaStream_t. */
uint32_t cuda_stream_id(uint64_t stream);
/* Records a segment, as `event` describes it, and remembers its device. */
void cuda_segment_add(struct event *event);
/* New segments belong to `pool` (0 for the default) if this thread makes them, or else if made on the given stream. */
void cuda_pool_for_thread(uint64_t pool);
void cuda_pool_for_stream(uint64_t pool, uint64_t stream);
/* Writes a "device" record for each device in use. It takes milliseconds. */
COLD void cuda_sample_devices(void);
void cuda_after_fork(void);
