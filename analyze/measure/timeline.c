#include "analyze/measure/timeline.h"

#include "formats/event/facts.h"

static void choose_axis(struct timeline *timeline, const struct scope *scope, struct range range,
                        const struct instant *start) {
    const struct trace_process *trace = scope->process->trace;
    timeline->from = UINT64_MAX;
    array_each (iteration, &scope->survey->iterations) {
        if (iteration->range.last < range.first || iteration->range.first > range.last) continue;
        timeline->from = MINIMUM(timeline->from, iteration->start_time);
        timeline->to = MAXIMUM(timeline->to, iteration->end_time);
    }
    timeline->from = MAXIMUM(timeline->from, start->time);
    timeline->by_events = catalog_fact(scope->process->catalog, FACT_NO_TIMES) || timeline->to <= timeline->from;
    if (!timeline->by_events) return;
    timeline->from = MAXIMUM(range.first, start->position);
    timeline->to = MAXIMUM(MINIMUM(range.last, trace->end_position), timeline->from + 1);
}

static size_t column_at(const struct timeline *timeline, const struct instant *instant) {
    uint64_t at =
        MINIMUM(MAXIMUM(timeline->by_events ? instant->position : instant->time, timeline->from), timeline->to);
    double share = (double)(at - timeline->from) / (double)(timeline->to - timeline->from);
    return MINIMUM((size_t)(share * TIMELINE_COLUMNS), TIMELINE_COLUMNS - 1);
}

static void raise_column(struct timeline_column *column, const struct timeline_column *now) {
    uint64_t reserved = MAXIMUM(column->levels.reserved, now->levels.reserved);
    if (now->levels.allocated > column->levels.allocated)
        *column = (struct timeline_column){now->levels, now->instant, column->has_failure};
    column->levels.reserved = reserved;
    column->has_failure |= now->has_failure;
}

/* Importing PyTorch takes seconds in which there is nothing to draw, and what was live before recording began did not
 * come in the order in which it is stated. */
static void skip_prelude(struct replay *replay, const struct scope *scope, struct range range) {
    const struct moment *moment = replay_moment(replay);
    const struct levels *levels = &moment->devices[scope->device];
    for (const struct step *step;
         !range.first && (step = replay_next_until(replay, MINIMUM(range.last, scope->levels->peak.position)));) {
        const struct event *event = step->event;
        bool is_stated =
            event->kind == EVENT_ROLE ||
            ((event->kind == EVENT_ALLOCATE || event->kind == EVENT_SEGMENT_ADD) && event->flags & MEMORY_PREEXISTING);
        if (!is_stated && (levels->allocated || levels->reserved)) return;
    }
}

struct timeline *timeline_create(const struct scope *scope, struct range range) {
    struct timeline *timeline = memory_zeroed(1, sizeof *timeline);
    struct replay *replay = replay_open(scope->process, range.first);
    const struct moment *moment = replay_moment(replay);
    skip_prelude(replay, scope, range);
    choose_axis(timeline, scope, range, &moment->instant);
    struct timeline_column now = {moment->devices[scope->device], moment->instant};
    size_t filled = 0;
    for (const struct step *step; (step = replay_next_until(replay, range.last));) {
        /* A column starts with what the last event left, which is all that it has if nothing happens in it. */
        for (size_t reached = column_at(timeline, &moment->instant); filled <= reached; filled++)
            timeline->columns[filled] = now;
        now.instant = moment->instant;
        if (step->kind == STEP_WITHDRAW) continue;
        now.levels = moment->devices[scope->device];
        raise_column(&timeline->columns[filled - 1], &now);
        timeline->columns[filled - 1].has_failure |=
            step->event->kind == EVENT_OUT_OF_MEMORY && step->event->device == scope->device;
    }
    replay_close(replay);
    for (size_t i = 0; i < TIMELINE_COLUMNS; i++) {
        if (i >= filled) timeline->columns[i] = now;
        const struct levels *levels = &timeline->columns[i].levels;
        if (levels->allocated > timeline->columns[timeline->peak].levels.allocated) timeline->peak = i;
        timeline->highest = MAXIMUM(timeline->highest, MAXIMUM(levels->allocated, levels->reserved));
    }
    return timeline;
}
