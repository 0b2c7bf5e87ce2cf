#include "analyze/measure/ranks/placement.h"

#include "analyze/replay/survey.h"
#include "formats/event/facts.h"

static uint64_t work_on(const struct process *process, unsigned device) {
    const uint64_t *peaks = survey_of(process)->devices[device]->category_peaks;
    return peaks[CATEGORY_ACTIVATION] + peaks[CATEGORY_GRADIENT] + peaks[CATEGORY_TEMPORARY];
}

unsigned placement_own_device(const struct process *process) {
    unsigned used = 0, busiest = process_main_device(process);
    for (unsigned device = DEVICE_FIRST_CUDA; device < DEVICE_COUNT; device++) used += process_uses(process, device);
    if (used < 2) return busiest;
    for (unsigned device = DEVICE_FIRST_CUDA; device < DEVICE_COUNT; device++)
        if (process_uses(process, device) && work_on(process, device) > work_on(process, busiest)) busiest = device;
    int64_t local = catalog_fact_integer(process->catalog, FACT_LOCAL_RANK, process->rank);
    if (!work_on(process, busiest) && local >= 0 && device_is_cuda(busiest) && local < device_type_count(busiest) &&
        process_uses(process, (unsigned)local + DEVICE_FIRST_CUDA))
        return (unsigned)local + DEVICE_FIRST_CUDA;
    return busiest;
}

static bool share_a_host(const struct process *a, const struct process *b) {
    return a->host && b->host ? !strcmp(a->host, b->host) : a->host == b->host;
}

const struct process *placement_host_of(const struct process *process, unsigned device) {
    if (!device_is_accelerator(device) || !process_stated_peak(process, device) ||
        device == placement_own_device(process))
        return NULL;
    array_each (next, &process->run->processes) {
        const struct process *other = *next;
        if (other->rank != process->rank && other->attempt == process->attempt && process_uses(other, device) &&
            share_a_host(other, process) && placement_own_device(other) == device)
            return other;
    }
    return NULL;
}
