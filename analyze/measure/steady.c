#include "analyze/measure/steady.h"

enum { MOST_EVENTS = 1 << 19, DIFFERENCE_PERCENT = 25 };

struct steady_peaks steady_peaks_of(const struct survey *survey, const struct device_survey *levels) {
    struct steady_peaks peaks = {0};
    bool has_second = false;
    for (size_t i = 0; i < levels->iterations.count; i++) {
        const struct iteration *iteration = &survey->iterations.items[i];
        uint64_t peak = levels->iterations.items[i].peak_allocated;
        if (iteration->number == 1) peaks.first = peak;
        if (iteration->number < 2) continue;
        peaks.later = MAXIMUM(peaks.later, peak);
        has_second |= iteration->number <= survey->completed_iterations;
    }
    if (!has_second) peaks.later = 0;
    return peaks;
}

struct steady_peaks steady_peaks_quickly(const struct process *process, unsigned device) {
    struct steady_peaks peaks = {0};
    struct replay *replay = replay_open(process, 0);
    const struct moment *now = replay_moment(replay);
    enum iteration_rule rule = trace_process_rule(process->trace);
    array_each (described, &process->trace->events) {
        const struct chunk *chunk = &described->chunk;
        const struct chunk_totals *totals = trace_process_totals(process->trace, described, device);
        if (now->instant.context.iteration > 2) {
            if (totals) peaks.later = MAXIMUM(peaks.later, totals->peak_allocated);
            continue;
        }
        if (chunk->position > MOST_EVENTS) break;
        while (replay_next_until(replay, chunk->position + chunk->count - 1)) {
            uint32_t iteration = now->instant.context.iteration;
            uint64_t *peak = iteration == 1 ? &peaks.first : &peaks.later;
            if (iteration) *peak = MAXIMUM(*peak, now->devices[device].allocated);
        }
    }
    bool has_ended = now->instant.position + 1 >= process->trace->end_position;
    uint32_t reached = has_ended ? replay_tracker(replay)->iterations.current[rule] + (rule == ITERATE_BY_CALLS)
                                 : now->instant.context.iteration;
    if (reached <= 2) peaks.later = 0;
    replay_close(replay);
    return peaks;
}

bool steady_peaks_differ(struct steady_peaks peaks) {
    uint64_t lower = MINIMUM(peaks.first, peaks.later), higher = MAXIMUM(peaks.first, peaks.later);
    return lower && higher - lower > higher / 100 * DIFFERENCE_PERCENT;
}
