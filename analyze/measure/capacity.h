/* How much memory a process had to fit in. */
#pragma once

#include "analyze/replay/run.h"

/* Larger sizes are taken as this, so that sums of a damaged trace's figures cannot overflow. */
#define CAPACITY_MOST_BYTES (INT64_MAX >> 4)

/* What the CUDA runtime and NVML said of a device. Each size is -1 if unknown. */
struct device_reading {
    uint64_t position;
    int64_t device, total, free;
    int64_t others_used;
    char others[256]; /* "pid:bytes,..." */
};

struct device_readings {
    struct device_reading *items;
    size_t count, capacity;
};

/* Those taken at the failures that a survey keeps. Release them with array_clear(). */
struct device_readings capacity_failure_readings(const struct process *process);
/* The one taken at the failure at `position`; all unknown if there is none. */
struct device_reading capacity_reading_at(const struct device_readings *readings, unsigned device, uint64_t position);
/* Of `outside` bytes beyond the allocator, what is more than a CUDA context and its libraries, which nobody can give
 * back. `others` is what other processes are known to hold of them, or 0. */
uint64_t capacity_recoverable(uint64_t outside, uint64_t others, uint64_t capacity);

/* What held a device beside the allocator. Both are 0 if unknown. */
struct capacity_taken {
    uint64_t outside; /* by the process itself */
    uint64_t by_others;
};

/* At the end of the run; or at its last failed allocation, if that is asked for or is all that is known. */
struct capacity_taken capacity_taken(const struct process *process, unsigned device, bool at_failure);
/* What is left to the allocator of a device of that size, under a cap of `limit` unless that is 0. */
uint64_t capacity_left(uint64_t capacity, struct capacity_taken taken, uint64_t limit);
/* The most that tensors could take, given what else held the device, or the host, at the end. 0 if unknown. */
uint64_t capacity_for_tensors(const struct process *process, unsigned device);
