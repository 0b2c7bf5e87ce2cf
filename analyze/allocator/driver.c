/* Plays a run as it was recorded, straight from the trace. */
#include "analyze/predict/script/play.h"

struct follower {
    const struct process *process;
    struct allocator *allocator;
    struct map addresses; /* the model's, by the recorded one */
    uint64_t reserved;    /* as recorded, before the cache's release if one is under way */
    unsigned device;
    bool expandable, releasing, started, fits;
};

bool play_release_was_forced(const struct process *process, uint64_t reserved, const struct event *next) {
    /* Up to a tenth of a device can be held outside the allocator. */
    uint64_t capacity = process_capacity(process, next->device);
    return next->kind == EVENT_OUT_OF_MEMORY ||
           (next->kind == EVENT_SEGMENT_ADD && capacity && reserved + next->size > capacity - capacity / 10);
}

static void allocate(struct follower *follower, const struct block *block, bool adopts) {
    struct allocator_block placed = {block->address, block->size};
    if (!adopts || !allocator_adopt_block(follower->allocator, placed))
        placed =
            allocator_allocate(follower->allocator, block->requested ? block->requested : block->size, block->stream);
    follower->fits &= placed.size != 0;
    if (placed.address) map_put(&follower->addresses, block->address, placed.address);
}

static void adopt_segment(struct follower *follower, uint64_t address, uint64_t size, uint32_t stream) {
    if (!follower->expandable)
        allocator_adopt_segment(follower->allocator, (struct allocator_block){address, size}, stream);
}

static void start(struct follower *follower, const struct moment *now) {
    array_each (segment, &now->segments) {
        if (segment->device == follower->device)
            adopt_segment(follower, segment->address, segment->size, segment->stream);
    }
    moment_each_holding (holding, now) {
        if (holding->block.device == follower->device) allocate(follower, &holding->block, true);
    }
}

static void follow(struct follower *follower, const struct step *step) {
    const struct event *event = step->event;
    if (follower->releasing && event->kind != EVENT_SEGMENT_REMOVE) {
        if (!play_release_was_forced(follower->process, follower->reserved, event))
            allocator_empty_cache(follower->allocator);
        follower->releasing = false;
    }
    if (step->kind == STEP_BIRTH) {
        allocate(follower, &step->holding->block, event->flags & MEMORY_PREEXISTING);
    } else if (step->kind == STEP_DEATH) {
        bool held = event->flags & MEMORY_HELD;
        allocator_free(follower->allocator,
                       held ? map_get(&follower->addresses, event->address)
                            : map_remove(&follower->addresses, event->address),
                       held);
    } else if (event->kind == EVENT_RELEASE) {
        allocator_release(follower->allocator, map_remove(&follower->addresses, event->address));
    } else if (event->kind == EVENT_SEGMENT_ADD && event->flags & MEMORY_PREEXISTING) {
        adopt_segment(follower, event->address, event->size, event->stream);
    }
    follower->releasing |= event->kind == EVENT_SEGMENT_REMOVE;
}

static struct played play(const struct process *process, unsigned device, const struct tuning *tuning,
                          const struct allocator_settings *settings) {
    struct follower follower = {process, allocator_create(settings, NULL), .device = device,
                                .expandable = settings->expandable, .fits = true};
    struct replay *replay = replay_open(process, 0);
    const struct moment *now = replay_moment(replay);
    for (const struct step *step; follower.fits && (step = replay_next(replay));) {
        if (!follower.started) start(&follower, now);
        follower.started = true;
        if (step->event->device != device || !step->event->kind || step->event->kind > EVENT_OUT_OF_MEMORY) continue;
        if (step->holding && tuning_has(tuning, step->holding->block.birth)) {
            follower.reserved = 0; /* so that the release which follows is not taken to be forced */
            continue;
        }
        follow(&follower, step);
        if (!follower.releasing) follower.reserved = now->devices[device].reserved;
    }
    const struct allocator_totals *totals = allocator_totals(follower.allocator);
    struct played outcome = {totals->peak_allocated, totals->peak_reserved,
                             .fits = follower.fits && totals->peak_reserved <= settings->capacity};
    replay_close(replay);
    allocator_destroy(follower.allocator);
    map_clear(&follower.addresses);
    return outcome;
}

struct played play_recorded(const struct process *process, unsigned device, const struct tuning *tuning,
                            const struct allocator_settings *settings) {
    struct played outcome = play(process, device, tuning, settings);
    if (outcome.fits) return outcome;
    struct allocator_settings unlimited = *settings;
    unlimited.capacity = UINT64_MAX;
    outcome = play(process, device, tuning, &unlimited);
    outcome.fits = false;
    return outcome;
}
