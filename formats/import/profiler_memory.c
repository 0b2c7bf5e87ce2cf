#include "formats/import/profiler_import.h"

#include "formats/base/limits.h"

/* No allocator hands out addresses in the first 4 GiB that are odd. */
static uint64_t made_up_address(uint64_t number) { return 4 * number + 1; }
static uint64_t lump_address(size_t index) { return 4 * index + 3; }

static uint64_t size_of(const struct profiler_row *row) {
    return (uint64_t)(row->bytes < 0 ? -row->bytes : row->bytes);
}

static void give_address(struct profiler_addresses *addresses, struct profiler_row *row) {
    if (row->flags & PROFILER_ADDRESSED) return;
    uint64_t key = tracker_key(row->device, size_of(row));
    row->address = row->bytes < 0 ? map_remove(&addresses->latest, key) : 0;
    uint64_t earlier = row->address ? map_remove(&addresses->earlier, row->address) : 0;
    if (earlier) map_put(&addresses->latest, key, earlier);
    if (!row->address) row->address = made_up_address(addresses->count++);
    if (row->bytes > 0 && (earlier = map_put(&addresses->latest, key, row->address)))
        map_put(&addresses->earlier, row->address, earlier);
}

static void forget_addresses(struct profiler_import *import) {
    map_clear(&import->addresses.latest);
    map_clear(&import->addresses.earlier);
    import->addresses.count = 0;
    map_clear(&import->live);
}

void profiler_survey_memory(struct profiler_import *import, struct profiler_row row) {
    struct profiler_device *device = &import->devices[row.device];
    if (!device->seen && row.flags & PROFILER_TOTALS) {
        device->has_totals = true;
        device->start = (int64_t)row.allocated - (row.kind == PROFILER_MEMORY ? row.bytes : 0);
    }
    device->seen = true;
    import->memory_events++;
    if (row.kind != PROFILER_MEMORY || import->live.count > LIMIT_LIVE_BLOCKS) return;
    import->lacks_addresses |= !(row.flags & PROFILER_ADDRESSED);
    give_address(&import->addresses, &row);
    uint64_t key = tracker_key(row.device, row.address);
    /* A made-up address never returns, so it need not be remembered. */
    bool is_known = row.bytes < 0 && !(row.flags & PROFILER_ADDRESSED) ? map_remove(&import->live, key)
                                                                       : map_put(&import->live, key, 1);
    if (row.bytes < 0 && !is_known && device->orphans.count <= LIMIT_LIVE_BLOCKS)
        *array_push(&device->orphans) =
            (struct event){.device = row.device, .address = row.address, .size = size_of(&row)};
}

static void add_unexplained(struct profiler_import *import, unsigned device, uint64_t size) {
    struct profiler_device *state = &import->devices[device];
    struct event event = {.device = (uint8_t)device,
                          .flags = MEMORY_PREEXISTING,
                          .address = lump_address(state->lumps.count),
                          .size = size};
    inference_allocate(&import->inference, event, PLACE_NOWHERE, 0);
    *array_push(&state->lumps) = size;
}

static void remove_unexplained(struct profiler_import *import, unsigned device, uint64_t size) {
    struct profiler_device *state = &import->devices[device];
    uint64_t removed = 0;
    while (removed < size && state->lumps.count) {
        uint64_t lump = state->lumps.items[--state->lumps.count];
        inference_emit(&import->inference, (struct event){.kind = EVENT_FREE,
                                                          .device = (uint8_t)device,
                                                          .address = lump_address(state->lumps.count),
                                                          .size = lump});
        removed += lump;
    }
    if (removed > size) add_unexplained(import, device, removed - size);
    if (removed < size) import->unmatched_bytes = MAXIMUM(import->unmatched_bytes, size - removed);
}

/* The profiler does not see every thread, so its totals can move with no event. They are what counts. */
static void meet_level(struct profiler_import *import, unsigned device, int64_t level) {
    uint64_t now = trace_stream_tracker(import->stream)->devices[device].allocated,
             wanted = (uint64_t)MAXIMUM(level, 0);
    if (wanted > now) add_unexplained(import, device, wanted - now);
    if (wanted < now) remove_unexplained(import, device, now - wanted);
}

void profiler_write_start(struct profiler_import *import) {
    forget_addresses(import);
    for (unsigned index = 0; index < DEVICE_COUNT; index++) {
        struct profiler_device *device = &import->devices[index];
        int64_t left = device->start;
        array_each (orphan, &device->orphans) {
            /* One that does not fit was born later, on a thread that the profiler did not see. */
            if (device->has_totals && (int64_t)orphan->size > left) continue;
            if (device->has_totals) left -= (int64_t)orphan->size;
            orphan->flags = MEMORY_PREEXISTING;
            inference_allocate(&import->inference, *orphan, PLACE_NOWHERE, 0);
        }
        if (device->has_totals) meet_level(import, index, device->start);
        array_clear(&device->orphans);
    }
}

static void write_free(struct profiler_import *import, const struct profiler_row *row, struct event event) {
    const struct block *block = inference_block(&import->inference, event.device, event.address);
    if (row->flags & PROFILER_TOTALS)
        meet_level(import, row->device, (int64_t)(row->allocated + (block ? block->size : 0)));
    if (import->clearing && block) inference_role(&import->inference, block, CATEGORY_GRADIENT, block->module);
    inference_free(&import->inference, block, event);
}

void profiler_write_memory(struct profiler_import *import, struct profiler_row row, uint32_t stack) {
    struct event event = {.device = row.device, .stack = stack, .size = size_of(&row)};
    bool has_totals = row.flags & PROFILER_TOTALS;
    if (has_totals && device_has_caching_allocator(row.device)) { /* the CPU's reserves nothing, and says 0 */
        event.flags = MEMORY_TOTALS;
        event.memory.allocated = row.allocated;
        event.memory.reserved = row.reserved;
    }
    if (row.kind == PROFILER_OUT_OF_MEMORY) {
        if (has_totals && row.device != DEVICE_CPU) meet_level(import, row.device, (int64_t)row.allocated);
        event.kind = EVENT_OUT_OF_MEMORY;
        inference_emit(&import->inference, event);
        return;
    }
    give_address(&import->addresses, &row);
    event.address = row.address;
    if (row.bytes < 0) {
        write_free(import, &row, event);
        return;
    }
    if (inference_block(&import->inference, row.device, row.address)) /* its free went unseen */
        inference_emit(&import->inference,
                       (struct event){.kind = EVENT_FREE, .device = row.device, .address = row.address});
    if (has_totals) meet_level(import, row.device, (int64_t)row.allocated - row.bytes);
    struct place place = places_find(&import->places, stack);
    if (place.category == CATEGORY_PARAMETER && trace_stream_tracker(import->stream)->forward.calls)
        place.category = CATEGORY_COUNT;
    inference_allocate(&import->inference, event, place, 0);
}

void profiler_clear_memory(struct profiler_import *import) {
    forget_addresses(import);
    for (unsigned device = 0; device < DEVICE_COUNT; device++) {
        array_clear(&import->devices[device].orphans);
        array_clear(&import->devices[device].lumps);
    }
}
