/* The caching allocator tells PyTorch's profiler of every block, whether or not that is listening. So do we. */
#include "capture/agent/allocators/cuda/internal.h"
#include "capture/agent/core/blocks.h"
#include "capture/agent/core/heat.h"
#include "formats/event/facts.h"

static void (*real_report)(void *block, int64_t change, size_t allocated, size_t reserved, struct torch_device device);
static void (*real_report_refusal)(int64_t size, size_t allocated, size_t reserved, struct torch_device device);
static size_t (*real_divisions)(size_t size);
static void (*wake_process)(void);
static _Thread_local uint64_t requested;
static _Thread_local struct {
    uint64_t address;
    unsigned device;
} newest;

unsigned allocator_take_newest(uint64_t address) {
    if (address != newest.address) return DEVICE_CPU;
    newest.address = 0;
    return newest.device;
}

static bool is_recorded(struct torch_device device) {
    if (recorder_is_on()) return device.index >= 0 && device.index + DEVICE_FIRST_CUDA < DEVICE_PINNED;
    if (recorder_state == RECORDER_DORMANT) wake_process();
    return false;
}

static void note_block(struct event *event, int64_t change) {
    if (change < 0) {
        event->size = 0 - (uint64_t)change;
        if (held_take(event->device, event->address)) event->flags |= MEMORY_HELD;
        blocks_freed(event);
        return;
    }
    event->size = (uint64_t)change;
    event->stream = streams_current(event->device);
    if (requested <= event->size) event->memory.requested = requested;
    requested = 0;
    newest.address = event->address;
    newest.device = event->device;
    blocks_allocated(event);
}

HOT static void hook_report(void *block, int64_t change, size_t allocated, size_t reserved,
                            struct torch_device device) {
    if (is_recorded(device))
        note_block(&(struct event){.device = (uint8_t)(device.index + DEVICE_FIRST_CUDA),
                                   .flags = MEMORY_TOTALS,
                                   .address = (uintptr_t)block,
                                   .memory = {allocated, reserved}},
                   change);
    real_report(block, change, allocated, reserved, device);
}

static void hook_report_refusal(int64_t size, size_t allocated, size_t reserved, struct torch_device device) {
    requested = 0;
    if (is_recorded(device))
        device_refuse(&(struct event){.device = (uint8_t)(device.index + DEVICE_FIRST_CUDA),
                                      .flags = MEMORY_TOTALS,
                                      .size = (uint64_t)size,
                                      .failure = {allocated, reserved}});
    real_report_refusal(size, allocated, reserved, device);
}

/* The allocator asks how to round each request of 512 bytes or more. */
HOT static size_t hook_divisions(size_t size) {
    requested = size;
    return real_divisions(size);
}

static void install_caching(void) {
    if (!rebind(SYMBOL_REPORT_USAGE, hook_report, &real_report))
        recorder_warn(FACT_INEXACT_PREFIX "cuda", "CUDA tensors are not recorded: this build of PyTorch does not "
                                                  "report them through reportMemoryUsageToProfiler");
    if (!rebind(SYMBOL_REPORT_REFUSAL, hook_report_refusal, &real_report_refusal))
        recorder_warn(FACT_WARNING_PREFIX "oom", "CUDA out-of-memory errors are not recorded: this build of PyTorch "
                                                 "does not report them through reportOutOfMemoryToProfiler");
    rebind(SYMBOL_DIVISIONS, hook_divisions, &real_divisions);
    held_install();
    expandable_install();
}

void cuda_install(enum cuda_backend backend, void (*wake)(void)) {
    wake_process = wake;
    device_install();
    streams_install();
    workspace_install();
    if (backend == CUDA_CACHING) install_caching();
    /* The others cannot list their older blocks, so a tensor from before the recording is no sign of silence. */
    for (unsigned device = DEVICE_FIRST_CUDA; backend != CUDA_CACHING && device < DEVICE_COUNT; device++)
        blocks_hear_from(device);
    if (!segments_install(backend))
        recorder_warn(FACT_WARNING_PREFIX "segments",
                      "CUDA segments are not recorded: this build of PyTorch does not import the CUDA runtime's calls");
}

void cuda_after_fork(void) {
    streams_after_fork();
    held_after_fork();
    segments_after_fork();
}
