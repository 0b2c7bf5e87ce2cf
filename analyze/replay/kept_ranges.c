#include "analyze/replay/kept_ranges.h"

/* Restating the live blocks costs more than keeping a short gap, and categories are pinned in a gap's positions. */
enum { SHORTEST_GAP = 64 };

static int by_first(const void *a, const void *b) {
    return COMPARE(((const struct range *)a)->first, ((const struct range *)b)->first);
}

static void add_around(struct ranges *ranges, uint64_t position, uint64_t reach, uint64_t end) {
    position = MINIMUM(position, end);
    *array_push(ranges) =
        (struct range){position - MINIMUM(position, reach), position + MINIMUM(end - position, reach)};
}

static void add_device(struct ranges *ranges, const struct device_survey *levels, uint64_t reach, uint64_t end) {
    add_around(ranges, levels->peak.position, reach, end);
    if (!levels->has_reserved || levels->end_reserved == levels->peak_reserved) return;
    array_each (iteration, &levels->iterations) {
        if (iteration->peak_reserved != levels->peak_reserved) continue;
        add_around(ranges, iteration->peak_position, 0, end);
        return;
    }
}

static void widen(struct range *range, const struct survey *survey) {
    struct range given = *range;
    array_each (iteration, &survey->iterations) {
        if (iteration->range.first > given.last || iteration->range.last < given.first) continue;
        *range =
            (struct range){MINIMUM(range->first, iteration->range.first), MAXIMUM(range->last, iteration->range.last)};
    }
}

/* The tail after the last step holds no work, so the end takes in the iteration before it. */
static uint64_t last_work(const struct survey *survey, uint64_t end) {
    size_t count = survey->iterations.count;
    return count > 1 && !survey->iterations.items[count - 1].holds ? survey->iterations.items[count - 2].range.last
                                                                   : end;
}

void excerpt_choose(const struct process *process, uint64_t reach, bool whole_iterations, struct ranges *ranges) {
    ranges->count = 0;
    if (!process->trace->event_count) return;
    const struct survey *survey = survey_of(process);
    uint64_t end = process->trace->end_position - 1;
    add_around(ranges, end, reach, end);
    if (whole_iterations) add_around(ranges, last_work(survey, end), 0, end);
    for (unsigned device = 0; device < DEVICE_COUNT; device++)
        if (survey->devices[device]) add_device(ranges, survey->devices[device], reach, end);
    if (survey->failures.count) {
        add_around(ranges, survey->failures.items[0].instant.position, reach, end);
        add_around(ranges, array_last(&survey->failures)->instant.position, reach, end);
    }
    for (size_t i = 0; whole_iterations && i < ranges->count; i++) widen(&ranges->items[i], survey);
    array_sort(ranges, by_first);
    size_t kept = 0;
    array_each (range, ranges) {
        struct range *previous = kept ? &ranges->items[kept - 1] : NULL;
        range->last = MINIMUM(range->last, end);
        if (previous && range->first <= previous->last + SHORTEST_GAP)
            previous->last = MAXIMUM(previous->last, range->last);
        else
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}
