/* Turns iterations and times into positions. */
#include "analyze/replay/survey.h"

/* Where rows were merged, only a replay can say where one iteration ends and the next begins. */
static struct range narrow(const struct process *process, const struct iteration *row, uint32_t first, uint32_t last) {
    if (first <= row->number && last >= row->last_number) return row->range;
    struct range range = {POSITION_END, 0};
    struct replay *replay = replay_open(process, row->range.first);
    const struct instant *instant = &replay_moment(replay)->instant;
    for (const struct step *step; (step = replay_next_until(replay, row->range.last));) {
        if (step->kind == STEP_RESTART || instant->context.iteration < first || instant->context.iteration > last)
            continue;
        range = (struct range){MINIMUM(range.first, instant->position), instant->position};
    }
    replay_close(replay);
    return range;
}

bool survey_iteration_range(const struct process *process, uint32_t first, uint32_t last, struct range *range,
                            struct error *error) {
    const struct survey *survey = survey_of(process);
    *range = (struct range){POSITION_END, 0};
    uint32_t highest = 0;
    array_each (row, &survey->iterations) {
        if (row->holds) highest = row->last_number;
        if (row->last_number < first || row->number > last) continue;
        struct range part = narrow(process, row, first, last);
        *range = (struct range){MINIMUM(range->first, part.first), MAXIMUM(range->last, part.last)};
    }
    if (range->first <= range->last) return true;
    if (!highest) return error_set(error, "no iteration %u; this run has only set-up, which is 0", first);
    uint32_t lowest = survey->iterations.items[0].number;
    if (first >= lowest && first <= highest)
        return error_set(error, "iteration %u was cut from this trace, or lost", first);
    return error_set(error, "no iteration %u; this run has %u to %u%s", first, MAXIMUM(lowest, 1), highest,
                     lowest ? "" : ", and set-up is 0");
}

uint64_t process_position_at(const struct process *process, uint64_t time) {
    if (!process->trace->events.count) return 0;
    const struct chunk *chunk = &process->trace->events.items[0].chunk;
    array_each (other, &process->trace->events) {
        if (other->chunk.first_time <= time) chunk = &other->chunk;
    }
    uint64_t position = chunk->position;
    struct replay *replay = replay_open(process, position);
    const struct instant *instant = &replay_moment(replay)->instant;
    while (replay_next_until(replay, chunk->position + chunk->count - 1) && instant->time <= time)
        position = MAXIMUM(position, instant->position);
    replay_close(replay);
    return position;
}
