#include "analyze/allocator/driver.h"

struct driver {
    const struct process *process;
    const struct map *left_out;
    struct allocator *allocator;
    struct map addresses; /* the model's, by the recorded one */
    uint64_t reserved;    /* as recorded, before the cache's release if one is under way */
    unsigned device;
    bool expandable, releasing, started;
    struct driven driven;
};

bool driver_release_was_forced(const struct process *process, uint64_t reserved, const struct event *next) {
    /* Up to a tenth of a device can be held outside the allocator. */
    uint64_t capacity = process_capacity(process, next->device);
    return next->kind == EVENT_OUT_OF_MEMORY ||
           (next->kind == EVENT_SEGMENT_ADD && capacity && reserved + next->size > capacity - capacity / 10);
}

static void allocate(struct driver *driver, const struct block *block, bool adopts) {
    struct allocator_block placed = {block->address, block->size};
    if (!block->size) return;
    if (!adopts || !allocator_adopt_block(driver->allocator, placed))
        placed = allocator_allocate(driver->allocator, block_asked_for(block), block->stream);
    driver->driven.fits &= placed.size != 0;
    if (placed.address) map_put(&driver->addresses, block->address, placed.address);
}

static void meet_segment(struct driver *driver, const struct segment *segment, bool adopts) {
    driver->driven.met_expandable |= segment->flags & MEMORY_EXPANDABLE;
    driver->driven.met_pools |= segment->pool != 0;
    if (adopts && !driver->expandable)
        allocator_adopt_segment(driver->allocator, (struct allocator_block){segment->address, segment->size},
                                segment->stream);
}

/* The first moment is laid out as it was recorded. After a gap, the model keeps its own cache. */
static void take_moment(struct driver *driver, const struct moment *now) {
    for (size_t slot = 0; slot < driver->addresses.capacity; slot++) {
        uint64_t address = driver->addresses.entries[slot].value;
        if (!address) continue;
        allocator_free(driver->allocator, address, false);
        allocator_release(driver->allocator, address);
    }
    map_empty(&driver->addresses);
    array_each (segment, &now->segments) {
        if (segment->device == driver->device) meet_segment(driver, segment, !driver->started);
    }
    moment_each_holding (holding, now) {
        if (holding->block.device == driver->device && !map_get(driver->left_out, holding->block.birth))
            allocate(driver, &holding->block, !driver->started);
    }
    driver->started = true;
}

static void follow(struct driver *driver, const struct step *step) {
    const struct event *event = step->event;
    if (driver->releasing && event->kind != EVENT_SEGMENT_REMOVE) {
        if (!driver_release_was_forced(driver->process, driver->reserved, event))
            allocator_empty_cache(driver->allocator);
        driver->releasing = false;
    }
    if (step->kind == STEP_BIRTH) {
        allocate(driver, &step->holding->block, event->flags & MEMORY_PREEXISTING);
    } else if (step->kind == STEP_DEATH) {
        bool held = event->flags & MEMORY_HELD;
        allocator_free(
            driver->allocator,
            held ? map_get(&driver->addresses, event->address) : map_remove(&driver->addresses, event->address), held);
    } else if (event->kind == EVENT_RELEASE) {
        allocator_release(driver->allocator, map_remove(&driver->addresses, event->address));
    } else if (event->kind == EVENT_SEGMENT_ADD) {
        struct segment segment = {.address = event->address,
                                  .size = event->size,
                                  .pool = event->segment.pool,
                                  .stream = event->stream,
                                  .flags = event->flags};
        meet_segment(driver, &segment, event->flags & MEMORY_PREEXISTING);
    }
    driver->releasing |= event->kind == EVENT_SEGMENT_REMOVE;
}

static void play_range(struct driver *driver, struct replay *replay, struct range range) {
    const struct moment *now = replay_seek(replay, range.first);
    take_moment(driver, now);
    for (const struct step *step; driver->driven.fits && (step = replay_next_until(replay, range.last));) {
        if (step->kind == STEP_RESTART) take_moment(driver, now);
        if (step->event->device != driver->device || !event_is(step->event, EVENTS_OF_ALLOCATOR | EVENTS_OF_FAILURE))
            continue;
        if (step->holding && map_get(driver->left_out, step->holding->block.birth)) {
            driver->reserved = 0; /* so that the release which follows is not taken to be forced */
            continue;
        }
        follow(driver, step);
        if (!driver->releasing) driver->reserved = now->devices[driver->device].reserved;
    }
}

struct driven driver_play(const struct process *process, unsigned device, const struct ranges *ranges,
                          const struct map *left_out, const struct allocator_settings *settings) {
    struct driver driver = {process,
                            left_out,
                            allocator_create(settings, NULL),
                            .device = device,
                            .expandable = settings->expandable,
                            .driven.fits = true};
    struct replay *replay = replay_create(process);
    array_each (range, ranges) play_range(&driver, replay, *range);
    const struct allocator_totals *totals = allocator_totals(driver.allocator);
    driver.driven.peak_allocated = totals->peak_allocated;
    driver.driven.peak_reserved = totals->peak_reserved;
    driver.driven.fits &= totals->peak_reserved <= settings->capacity;
    replay_close(replay);
    allocator_destroy(driver.allocator);
    map_clear(&driver.addresses);
    return driver.driven;
}
