/* How much memory a process had to fit in. */
#pragma once

#include "analyze/replay/run.h"

/* What the CUDA runtime and NVML said of a device. Each size is -1 if unknown. */
struct device_reading {
    int64_t total, free;
    int64_t process_used, others_used;
    char others[256]; /* "pid:bytes,..." */
};

/* The reading that goes with the failure at `position`, or else the latest before it. */
struct device_reading room_reading(const struct process *process, unsigned device, uint64_t position);
/* Under set_per_process_memory_fraction; or 0. */
uint64_t room_limit(const struct process *process, unsigned device);
/* The most that tensors could take, given what else held the device, or the host, at the end. 0 if unknown. */
uint64_t room_for_tensors(const struct process *process, unsigned device);
