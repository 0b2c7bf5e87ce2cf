#include "analyze/measure/out_of_memory.h"

#include "analyze/measure/host/samples.h"
#include "analyze/replay/retries.h"

enum {
    USUAL_GAPS_PERCENT = 1,   /* of what is reserved: any allocator leaves as much */
    DEVICE_SLACK = 128 << 20, /* a device can refuse a request that is this close to all that it has free */
};

const char *verdict_name(enum verdict verdict) {
    static const char *const names[] = {"live", "fragmentation", "outside", "limit", "pool"};
    return names[verdict];
}

static void read_map(struct diagnosis *diagnosis) {
    const struct segment_map *map = diagnosis->map;
    struct segment_offer offer =
        segment_map_offer(map, &diagnosis->in_force.settings, diagnosis->requested, diagnosis->failure->event.stream);
    diagnosis->needed = (int64_t)MINIMUM(offer.needed, CAPACITY_MOST_BYTES);
    if (map->segments.count || !diagnosis->reserved) {
        diagnosis->largest_free = (int64_t)map->usage.largest_free;
        diagnosis->usable_free = (int64_t)offer.usable_free;
    }
    array_each (mapped, &map->segments) {
        if (!mapped->segment.pool) continue;
        diagnosis->pooled += mapped->usage.reserved;
        diagnosis->pooled_free += mapped->usage.reserved - mapped->usage.allocated;
    }
}

static uint64_t known(int64_t size) { return (uint64_t)MAXIMUM(size, 0); }

static uint64_t reserved_of(const struct diagnosis *diagnosis) {
    return MAXIMUM(known(diagnosis->reserved), MINIMUM(diagnosis->allocated, CAPACITY_MOST_BYTES));
}

static void read_device(struct diagnosis *diagnosis, const struct process *process) {
    const struct event *event = &diagnosis->failure->event;
    const struct device_reading *reading = &diagnosis->reading;
    uint64_t capacity = process_capacity(process, event->device);
    diagnosis->capacity = reading->total > 0 ? reading->total : capacity ? (int64_t)capacity : -1;
    diagnosis->device_free = event->flags & MEMORY_DEVICE_FREE
                                 ? (int64_t)MINIMUM(event->failure.device_free, CAPACITY_MOST_BYTES)
                                 : reading->free;
    diagnosis->others = reading->others_used;
    uint64_t reserved = known(diagnosis->reserved);
    if (diagnosis->capacity >= 0 && diagnosis->device_free >= 0 && diagnosis->reserved >= 0) {
        uint64_t used = (uint64_t)(diagnosis->capacity - MINIMUM(diagnosis->capacity, diagnosis->device_free));
        diagnosis->outside = (int64_t)(used - MINIMUM(used, reserved));
    }
    diagnosis->recoverable =
        capacity_recoverable(known(diagnosis->outside), known(diagnosis->others), known(diagnosis->capacity));
    if (diagnosis->outside >= 0 || diagnosis->device_free < 0 || diagnosis->reserved < 0) return;
    /* A snapshot has no capacity, but room that the allocator once had, and lacks now, was taken from outside. */
    uint64_t once = MINIMUM(survey_of(process)->devices[event->device]->peak_reserved, CAPACITY_MOST_BYTES);
    diagnosis->recoverable =
        capacity_recoverable(once - MINIMUM(once, reserved + known(diagnosis->device_free)), 0, once);
}

/* An input that does not give the cap still shows one, where the device had plenty of what was asked for. */
static void read_cap(struct diagnosis *diagnosis) {
    uint64_t limit = diagnosis->in_force.limit, reserved = reserved_of(diagnosis), needed = known(diagnosis->needed);
    int64_t room = diagnosis->device_free;
    if (limit && reserved + needed > limit) {
        int64_t under_limit = (int64_t)(limit - MINIMUM(limit, reserved));
        diagnosis->capped = room < 0 || under_limit < room;
        if (diagnosis->capped) room = under_limit;
    } else if (!limit && room >= 0) {
        diagnosis->capped = (uint64_t)room >= needed + (diagnosis->in_force.settings.fraction < 1 ? 0 : DEVICE_SLACK);
    }
    if (room >= 0 && room < diagnosis->needed) diagnosis->shortfall = diagnosis->needed - room;
}

int64_t diagnosis_room(const struct diagnosis *diagnosis) {
    if (diagnosis->capped)
        return diagnosis->in_force.limit ? (int64_t)MINIMUM(diagnosis->in_force.limit, CAPACITY_MOST_BYTES) : -1;
    return diagnosis->device_free < 0 ? -1 : (int64_t)reserved_of(diagnosis) + diagnosis->device_free;
}

static enum verdict judge_cache(const struct diagnosis *diagnosis) {
    uint64_t reserved = reserved_of(diagnosis), cached = reserved - diagnosis->allocated;
    uint64_t requested = diagnosis->requested, room = known(diagnosis_room(diagnosis));
    uint64_t free = room - MINIMUM(room, reserved), pooled = MINIMUM(diagnosis->pooled_free, cached);
    if (room && diagnosis->rest.needed > room) return VERDICT_LIVE;
    uint64_t own = cached - pooled, usual = reserved / 100 * USUAL_GAPS_PERCENT;
    if (own >= requested || (free < requested && own + free >= requested + usual)) return VERDICT_FRAGMENTATION;
    return pooled && cached + free >= requested ? VERDICT_POOL : VERDICT_LIVE;
}

/* A cause is one that can be removed, and whose removal makes room for the request and for what is known to follow.
 * Of two such, the cap comes first, and then the one that holds more. */
static enum verdict judge(const struct diagnosis *diagnosis) {
    uint64_t reserved = reserved_of(diagnosis), free = known(diagnosis->device_free);
    uint64_t wanted =
        MAXIMUM(known(diagnosis->needed), diagnosis->rest.needed - MINIMUM(diagnosis->rest.needed, reserved));
    if (diagnosis->capped && (diagnosis->device_free < 0 || free >= wanted)) return VERDICT_LIMIT;
    enum verdict verdict = judge_cache(diagnosis);
    if (!diagnosis->recoverable || free + diagnosis->recoverable < wanted) return verdict;
    if (verdict != VERDICT_LIVE && diagnosis->recoverable <= reserved - diagnosis->allocated) return verdict;
    bool cap_remains = diagnosis->in_force.limit && reserved + wanted > diagnosis->in_force.limit;
    if (cap_remains) return verdict == VERDICT_LIVE ? VERDICT_LIMIT : verdict;
    return VERDICT_OUTSIDE;
}

static bool keep_pressure(const struct host_sample *sample, void *context) {
    struct diagnosis *diagnosis = context;
    struct host_pressure pressure = host_pressure_of(&sample->machine);
    if (pressure.limit > 0 && pressure.used >= 0) {
        diagnosis->capacity = pressure.limit;
        diagnosis->device_free = MAXIMUM(pressure.limit - pressure.used, 0);
    }
    return sample->time < diagnosis->failure->instant.time;
}

static void diagnose_host(struct diagnosis *diagnosis, const struct process *process) {
    host_samples_each(process, keep_pressure, diagnosis);
    if (diagnosis->device_free >= 0 && (uint64_t)diagnosis->device_free < diagnosis->requested)
        diagnosis->shortfall = (int64_t)diagnosis->requested - diagnosis->device_free;
}

static void diagnose_device(struct diagnosis *diagnosis, struct examiner *examiner) {
    const struct event *event = &diagnosis->failure->event;
    const struct levels *levels = &diagnosis->moment->devices[event->device];
    struct segment_map *map = &examiner->map;
    if (levels->has_reserved) diagnosis->reserved = (int64_t)MINIMUM(levels->reserved, CAPACITY_MOST_BYTES);
    segment_map_build(map, examiner->process, diagnosis->moment, event->device);
    if (map->rounded && !map->unplaced && !(event->flags & MEMORY_TOTALS)) diagnosis->allocated = map->usage.allocated;
    diagnosis->reading = capacity_reading_at(&examiner->readings, event->device, diagnosis->failure->instant.position);
    diagnosis->in_force = map->stated;
    in_force_check(&diagnosis->in_force, diagnosis->moment);
    read_map(diagnosis);
    read_device(diagnosis, examiner->process);
    read_cap(diagnosis);
    diagnosis->verdict = judge(diagnosis);
}

struct examiner examiner_start(const struct scope *scope) {
    const struct process *process = scope->process;
    struct examiner examiner = {{0}, process, replay_create(process), capacity_failure_readings(process)};
    struct map retried = {0};
    retries_find(process, 0, &retried, NULL);
    array_each (failure, &scope->survey->failures) {
        if (failure->event.device == scope->device && !map_get(&retried, failure->instant.position))
            *array_push(&examiner.failures) = failure;
    }
    map_clear(&retried);
    return examiner;
}

void examiner_clear(struct examiner *examiner) {
    array_clear(&examiner->failures);
    replay_close(examiner->replay);
    array_clear(&examiner->readings);
    segment_map_clear(&examiner->map);
}

struct diagnosis examiner_diagnose(struct examiner *examiner, const struct failure *failure) {
    const struct event *event = &failure->event;
    const struct moment *moment = replay_seek_after(examiner->replay, failure->instant.position);
    struct diagnosis diagnosis = {
        .failure = failure,
        .outcome = ending_outcome_of(ending_of(examiner->process), failure),
        .requested = MINIMUM(event->size, CAPACITY_MOST_BYTES),
        .allocated = event->flags & MEMORY_TOTALS ? event->failure.allocated : moment->devices[event->device].allocated,
        .rest = rest_of_run_at(examiner->process, failure, moment),
        .moment = moment,
        .map = &examiner->map,
    };
    diagnosis.reserved = diagnosis.capacity = diagnosis.device_free = diagnosis.outside = diagnosis.others = -1;
    diagnosis.largest_free = diagnosis.usable_free = diagnosis.needed = diagnosis.shortfall = -1;
    if (device_has_caching_allocator(event->device))
        diagnose_device(&diagnosis, examiner);
    else
        diagnose_host(&diagnosis, examiner->process);
    return diagnosis;
}
