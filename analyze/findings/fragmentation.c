/* What the caching allocator reserves and cannot use. */
#include "analyze/allocator/driver.h"
#include "analyze/allocator/in_force.h"
#include "analyze/findings/internal.h"
#include "formats/event/facts.h"

enum {
    MODELLED_EVENTS = 1 << 19,
    RUN_UP_EVENTS = 1 << 16,
    WASTE_PERCENT = 20,
    TIGHT_WASTE_PERCENT = 5,
    LEAST_WASTE = 60 << 20, /* three of the large pool's pages */
};

/* The reserved peak under expandable segments, or 0 if that cannot be told. */
static uint64_t predict_reserved(const struct adviser *adviser, struct allocator_settings settings, bool *sampled) {
    const struct scope *scope = adviser->scope;
    if (settings.expandable) return 0;
    settings.expandable = true;
    uint64_t end = scope->survey->end.position, last = MINIMUM(end, scope->range.first + MODELLED_EVENTS);
    uint64_t peak = adviser->peak_position;
    struct range parts[] = {{scope->range.first, last}, {MAXIMUM(last + 1, peak - MINIMUM(peak, RUN_UP_EVENTS)), peak}};
    struct ranges ranges = {parts, peak > last ? 2 : 1};
    struct driven driven = driver_play(adviser->process, scope->device, &ranges, &adviser->tuning.blocks, &settings);
    *sampled = last < end;
    return driven.fits && !driven.met_expandable && !driven.met_pools ? driven.peak_reserved : 0;
}

static void find(struct adviser *adviser) {
    const char *backend = catalog_fact(adviser->process->catalog, FACT_ALLOCATOR_BACKEND);
    uint64_t reserved = adviser->scope->levels->peak_reserved;
    uint64_t capacity = process_capacity(adviser->process, adviser->scope->device);
    uint64_t limit = in_force_stated(adviser->process, adviser->scope->device, adviser->peak_position).limit;
    if (limit) capacity = limit;
    /* Some waste is usual, and matters only where the device is nearly full. */
    bool is_tight = capacity && reserved > capacity / 10 * 9;
    uint64_t least = MAXIMUM(LEAST_WASTE, reserved / 100 * (is_tight ? TIGHT_WASTE_PERCENT : WASTE_PERCENT));
    if (process_unseen(adviser->process) || !device_is_cuda(adviser->scope->device) || adviser->tuning.stay_cached ||
        (backend && strcmp(backend, "native") != 0) || reserved < adviser->peak + least)
        return;
    bool sampled = false;
    struct in_force in_force = in_force_after(adviser->process, adviser->scope->device, adviser->peak_position);
    if (capacity) in_force.settings.capacity = capacity;
    uint64_t predicted = predict_reserved(adviser, in_force.settings, &sampled);
    if (!predicted || predicted + least > reserved) return;
    *array_push(adviser->findings) = (struct finding){
        .saving = reserved - predicted,
        .of_reserved = true,
        .estimated = sampled || adviser->scope->range.first || catalog_fact(adviser->process->catalog, FACT_ORIGIN),
        .title = memory_string("The allocator's cache is fragmented"),
        .evidence = text_format("It reserved %s for a peak of %s, since free pieces of one segment cannot be joined "
                                "with another's.%s",
                                size_text(reserved, adviser->unit).text, size_text(adviser->peak, adviser->unit).text,
                                in_force.asked_in_vain ? " A variable asked for expandable segments, but they were not "
                                                         "in force: it was set too late, or was not read."
                                                       : ""),
        .change = memory_string("Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` before Python starts."),
        .position = adviser->peak_position,
        .remedy = "set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`",
    };
}

const struct waste fragmentation_waste = {"fragmentation", find};
