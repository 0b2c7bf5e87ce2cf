#include "analyze/explain/failures.h"

#include "analyze/explain/rules.h"
#include "analyze/host/samples.h"
#include "analyze/replay/stacks.h"
#include "formats/event/facts.h"

enum {
    SMALL_BLOCK = 1 << 20,
    /* A CUDA context and its libraries take up to about this much of any device, and nobody can give it back. */
    USUAL_OUTSIDE = 3 << 29,
    USUAL_OUTSIDE_PERCENT = 10,
    EVENTS_AFTER = 1 << 16,
    FAILURES_IN_FINDINGS = 3,
};

const char *verdict_name(enum verdict verdict) {
    static const char *const names[] = {"live", "fragmentation", "outside"};
    return names[verdict];
}

static bool work_follows(const struct process *process, const struct failure *failure) {
    uint64_t position = failure->instant.position;
    struct replay *replay = replay_open_after(process, position);
    const struct step *step;
    while ((step = replay_next_until(replay, position + EVENTS_AFTER)) &&
           !(step->kind == STEP_BIRTH && step->event->device == failure->event.device))
        continue;
    bool follows = step;
    replay_close(replay);
    return follows;
}

enum outcome failure_outcome(const struct process *process, const struct failure *failure) {
    const struct survey *survey = survey_of(process);
    const char *ended = process_ended(process), *exception = catalog_fact(process->catalog, FACT_EXCEPTION);
    if (array_last(&survey->failures)->instant.position != failure->instant.position) return OUTCOME_CAUGHT;
    bool went_on = survey->end.context.iteration > failure->instant.context.iteration;
    if (exception && strstr(exception, "OutOfMemory") && !went_on) return OUTCOME_FATAL;
    if (went_on || !strcmp(ended, "exit 0") || work_follows(process, failure)) return OUTCOME_CAUGHT;
    return exception || strcmp(ended, "unknown") != 0 ? OUTCOME_FATAL : OUTCOME_UNKNOWN;
}

/* A request is served only from its own stream's segments, in the pool for its size. An expandable segment can also
 * grow from a free piece at its end. */
static void read_map(struct diagnosis *diagnosis) {
    const struct segment_map *map = &diagnosis->map;
    uint64_t growing_end = 0;
    if (map->segments.count || !diagnosis->reserved) {
        diagnosis->largest_free = (int64_t)map->usage.largest_free;
        diagnosis->usable_free = 0;
    }
    array_each (mapped, &map->segments) {
        diagnosis->expandable |= mapped->segment.flags & MEMORY_EXPANDABLE;
        if (mapped->small != (diagnosis->requested <= SMALL_BLOCK) || mapped->segment.pool ||
            mapped->segment.stream != diagnosis->failure->event.stream)
            continue;
        diagnosis->usable_free = MAXIMUM(diagnosis->usable_free, (int64_t)mapped->usage.largest_free);
        const struct piece *last = &map->pieces.items[mapped->first_piece + mapped->piece_count - 1];
        if (mapped->segment.flags & MEMORY_EXPANDABLE) growing_end = last->state == PIECE_FREE ? last->size : 0;
    }
    uint64_t rest = diagnosis->requested - MINIMUM(growing_end, diagnosis->requested);
    if (diagnosis->requested > SMALL_BLOCK) rest = MAXIMUM(rest, SMALL_BLOCK + 1);
    diagnosis->needed = (int64_t)MINIMUM(segment_size_for(rest, diagnosis->expandable), ROOM_MOST_BYTES);
}

static void read_device(struct diagnosis *diagnosis, const struct process *process) {
    const struct event *event = &diagnosis->failure->event;
    const struct device_reading *reading = &diagnosis->reading;
    uint64_t capacity = process_capacity(process, event->device), limit = room_limit(process, event->device);
    diagnosis->capacity = reading->total > 0 ? reading->total : capacity ? (int64_t)capacity : -1;
    diagnosis->device_free = event->flags & MEMORY_DEVICE_FREE
                                 ? (int64_t)MINIMUM(event->failure.device_free, ROOM_MOST_BYTES)
                                 : reading->free;
    diagnosis->others = reading->others_used;
    uint64_t reserved = (uint64_t)MAXIMUM(diagnosis->reserved, 0);
    if (diagnosis->capacity >= 0 && diagnosis->device_free >= 0 && diagnosis->reserved >= 0) {
        uint64_t used = (uint64_t)(diagnosis->capacity - MINIMUM(diagnosis->capacity, diagnosis->device_free));
        diagnosis->outside = (int64_t)(used - MINIMUM(used, reserved));
    }
    int64_t room = diagnosis->device_free, under_limit = (int64_t)(limit - MINIMUM(limit, reserved));
    if (limit && (diagnosis->capacity < 0 || limit < (uint64_t)diagnosis->capacity) &&
        (room < 0 || under_limit < room)) {
        diagnosis->limit = limit;
        room = under_limit;
    }
    if (room >= 0 && room < diagnosis->needed) diagnosis->shortfall = diagnosis->needed - room;
}

/* Where both the cache and outsiders hold enough to have served the request, the larger is to blame. */
static enum verdict judge(const struct diagnosis *diagnosis) {
    uint64_t reserved = MAXIMUM((uint64_t)MAXIMUM(diagnosis->reserved, 0), diagnosis->allocated);
    uint64_t cached = reserved - diagnosis->allocated, requested = diagnosis->requested;
    uint64_t free = (uint64_t)MAXIMUM(diagnosis->device_free, 0), outside = (uint64_t)MAXIMUM(diagnosis->outside, 0);
    if (diagnosis->limit) {
        free = diagnosis->limit - MINIMUM(diagnosis->limit, reserved);
        outside = 0;
    }
    if (cached + free + outside < requested) return VERDICT_LIVE;
    bool fits_cache = cached >= requested || (cached + free >= requested && free < requested);
    uint64_t usual = MINIMUM(USUAL_OUTSIDE, (uint64_t)MAXIMUM(diagnosis->capacity, 0) / 100 * USUAL_OUTSIDE_PERCENT);
    bool unusual = outside > usual || (diagnosis->others > 0 && diagnosis->others >= diagnosis->shortfall);
    if (outside && unusual && (!fits_cache || outside > cached)) return VERDICT_OUTSIDE;
    return fits_cache ? VERDICT_FRAGMENTATION : VERDICT_LIVE;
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

struct examiner examiner_start(const struct process *process) {
    return (struct examiner){{process}, room_failure_readings(process)};
}

void examiner_clear(struct examiner *examiner) {
    walker_clear(&examiner->walker);
    array_clear(&examiner->readings);
}

const struct moment *diagnosis_make(struct diagnosis *diagnosis, struct examiner *examiner,
                                    const struct failure *failure) {
    struct walker *walker = &examiner->walker;
    const struct process *process = walker->process;
    const struct event *event = &failure->event;
    const struct moment *moment = walker_after(walker, failure->instant.position);
    const struct levels *levels = &moment->devices[event->device];
    *diagnosis = (struct diagnosis){failure,
                                    VERDICT_LIVE,
                                    failure_outcome(process, failure),
                                    MINIMUM(event->size, ROOM_MOST_BYTES),
                                    event->flags & MEMORY_TOTALS ? event->failure.allocated : levels->allocated,
                                    -1,
                                    -1,
                                    -1,
                                    -1,
                                    -1,
                                    -1,
                                    -1,
                                    -1,
                                    -1};
    if (event->device == DEVICE_CPU) {
        host_samples_each(process, keep_pressure, diagnosis);
        if (diagnosis->device_free >= 0 && (uint64_t)diagnosis->device_free < diagnosis->requested)
            diagnosis->shortfall = (int64_t)diagnosis->requested - diagnosis->device_free;
        return moment;
    }
    if (levels->has_reserved) diagnosis->reserved = (int64_t)MINIMUM(levels->reserved, ROOM_MOST_BYTES);
    segment_map_build(&diagnosis->map, process, moment, event->device, &walker->held);
    if (diagnosis->map.rounded && !diagnosis->map.unplaced && !(event->flags & MEMORY_TOTALS))
        diagnosis->allocated = diagnosis->map.usage.allocated;
    diagnosis->reading = room_reading_at(&examiner->readings, event->device, failure->instant.position);
    read_map(diagnosis);
    read_device(diagnosis, process);
    diagnosis->verdict = judge(diagnosis);
    return moment;
}

void diagnosis_clear(struct diagnosis *diagnosis) { segment_map_clear(&diagnosis->map); }

void advise_failures(struct adviser *adviser) {
    const struct survey *survey = adviser->scope->survey;
    struct examiner examiner = examiner_start(adviser->process);
    size_t first = survey->failures.count;
    for (size_t wanted = FAILURES_IN_FINDINGS; first && wanted; first--)
        wanted -= survey->failures.items[first - 1].event.device == adviser->scope->device;
    for (size_t i = first; i < survey->failures.count; i++) {
        const struct failure *failure = &survey->failures.items[i];
        if (failure->event.device != adviser->scope->device) continue;
        struct diagnosis diagnosis;
        diagnosis_make(&diagnosis, &examiner, failure);
        *array_push(adviser->findings) = (struct finding){
            FINDING_FAILURE,
            .title = diagnosis_title(&diagnosis, adviser->unit),
            .evidence = diagnosis_evidence(&diagnosis, adviser->unit),
            .change = diagnosis_change(&diagnosis),
            .position = failure->instant.position,
            .frame = stack_user_frame(adviser->process, failure->instant.context.stack),
            .node = failure->instant.node,
        };
        diagnosis_clear(&diagnosis);
    }
    examiner_clear(&examiner);
}
