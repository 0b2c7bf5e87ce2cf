/* Devices. Each has a number in events, which is part of the trace format, and which gives its type and index. */
#pragma once

#include <stdbool.h>

enum {
    DEVICE_CPU = 0,
    DEVICE_FIRST_CUDA = 1, /* cuda:N is N + 1 */
    DEVICE_PINNED = 65,
    DEVICE_FIRST_XPU = 66,
    DEVICE_FIRST_PRIVATE = 82,
    DEVICE_FIRST_MTIA = 98,
    DEVICE_FIRST_HPU = 114,
    DEVICE_MPS = 122,
    DEVICE_FIRST_OTHER = 123,
    DEVICE_COUNT = 131
};

enum device_kind {
    DEVICE_KIND_HOST,
    DEVICE_KIND_PINNED,
    DEVICE_KIND_CUDA,
    DEVICE_KIND_HIP, /* PyTorch calls these cuda:N too, so only a process can tell: see process_device_kind() */
    DEVICE_KIND_ACCELERATOR,
};

static inline enum device_kind device_kind(unsigned device) {
    if (device == DEVICE_CPU) return DEVICE_KIND_HOST;
    if (device == DEVICE_PINNED) return DEVICE_KIND_PINNED;
    return device < DEVICE_PINNED ? DEVICE_KIND_CUDA : DEVICE_KIND_ACCELERATOR;
}

/* Whether PyTorch's CUDA or HIP caching allocator serves it, so that its settings and our model of it apply. */
static inline bool device_is_cuda(unsigned device) { return device_kind(device) == DEVICE_KIND_CUDA; }
static inline bool device_is_accelerator(unsigned device) { return device_kind(device) >= DEVICE_KIND_CUDA; }
/* Whether freed blocks stay reserved. */
static inline bool device_has_caching_allocator(unsigned device) { return device_kind(device) != DEVICE_KIND_HOST; }

/* As PyTorch prints it: "cpu", "cuda:1", "xpu:0". */
const char *device_name(unsigned device);
/* The two parts of that name. */
const char *device_type_name(unsigned device);
unsigned device_index(unsigned device);
/* Takes a name, a type alone, and a bare N for cuda:N. */
bool device_parse(const char *text, unsigned *device);
/* How many devices of this one's type have a number. They follow the first. */
unsigned device_type_count(unsigned device);
