/* What the files of this folder share. */
#pragma once

#include "capture/agent/allocators/cuda/api.h"
#include "capture/agent/allocators/cuda/cuda.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/torch/objects.h"
#include "capture/agent/torch/symbols.h"

/* allocator.c */
/* The block's device, if it is the last that this thread allocated, and only at the first asking. Else DEVICE_CPU. */
unsigned allocator_take_newest(uint64_t address);

/* streams.c */
void streams_install(void);
/* The calling thread's current stream on the device. */
uint32_t streams_current(unsigned device);
void streams_after_fork(void);

/* held.c: blocks that record_stream keeps from reuse. */
void held_install(void);
/* False only if the calling thread is known not to be inside the allocator. */
bool held_allocator_is_locked(void);
/* Whether the block that this thread is freeing has to wait. If so, its EVENT_RELEASE will follow. */
bool held_take(unsigned device, uint64_t address);
void held_after_fork(void);

/* segments.c */
bool segments_install(enum cuda_backend backend);
void segments_note_range(uint64_t address, uint64_t size, uint16_t flags);
void segments_note_removal(uint64_t address, uint64_t size, uint16_t flags);
bool segments_are_being_captured(void);
void segments_after_fork(void);

/* expandable.c */
void expandable_install(void);

/* workspace.c */
void workspace_install(void);

/* device.c */
void device_install(void);
/* The calling thread's, numbered as in events. DEVICE_CPU if it is unknown or past our limit. */
unsigned device_current(void);
/* The allocator has just called CUDA on this device, so it has a context and may be asked about itself. */
void device_note_use(unsigned device);
/* Records the refusal that `event` describes, with what the device says of its memory. */
void device_refuse(struct event *event);
