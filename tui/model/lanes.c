#include "tui/model/lanes.h"

#include "formats/event/facts.h"
#include "formats/trace/cursor.h"

enum { MOST_STINTS = 1 << 15 };

static char letter_of(const char *name) {
    static const struct {
        const char *name;
        char letter;
    } letters[] = {{"forward", 'F'},         {"backward", 'B'}, {"backward_input", 'B'},
                   {"backward_weight", 'W'}, {"loss", 'L'},     {"evaluate", 'E'}};
    for (size_t i = 0; i < COUNT_OF(letters); i++)
        if (!strcmp(name, letters[i].name)) return letters[i].letter;
    return 0;
}

static uint64_t clock_of(const struct process *process) {
    return (uint64_t)catalog_fact_integer(process->catalog, FACT_WALL_CLOCK, 0);
}

static void note_event(struct lane *lane, const struct process *process, const struct event *event, uint64_t shift) {
    int64_t time = (int64_t)((event->time + shift) << 2) / 4; /* leaves room to subtract, whatever the file says */
    struct stint *last = lane->stints.count ? array_last(&lane->stints) : NULL;
    if (last && last->end == INT64_MAX / 4) last->end = time;
    if (event->kind != EVENT_MICROBATCH_BEGIN) return;
    char letter = letter_of(catalog_string(process->catalog, event->label.name));
    if (letter) *array_push(&lane->stints) = (struct stint){time, INT64_MAX / 4, (uint32_t)event->label.number, letter};
}

/* Microbatch events need no replay to be understood, so they are read as they stand. */
static void fill(struct lanes *lanes, const struct process *process, const struct order *order) {
    struct lane *lane = array_push(&lanes->lanes);
    lane->rank = process->rank;
    uint64_t shift = clock_of(process) - clock_of(order->process), position = 0;
    array_each (chunk, &process->trace->events) {
        if ((int64_t)(chunk->chunk.first_time + shift) <= (int64_t)order->time) position = chunk->chunk.position;
    }
    struct trace_cursor *cursor = trace_cursor_open(process->trace, position);
    for (struct event_batch batch; trace_cursor_next(cursor, &batch) && progress_advance(order->request.progress, 0);) {
        for (const struct event *event = batch.events; event < batch.events + batch.count; event++)
            if (event->kind == EVENT_MICROBATCH_BEGIN || event->kind == EVENT_MICROBATCH_END)
                note_event(lane, process, event, shift);
        if (lane->stints.count < MOST_STINTS || array_last(&lane->stints)->start <= (int64_t)order->time) continue;
        lanes->last = MINIMUM(lanes->last, (uint64_t)array_last(&lane->stints)->start);
        break;
    }
    trace_cursor_close(cursor);
    note_event(lane, process, &(struct event){.time = process->trace->last_time}, shift);
}

static void *make(const struct order *order) {
    struct lanes *lanes = memory_zeroed(1, sizeof *lanes);
    *lanes = (struct lanes){.first = order->time, .last = UINT64_MAX};
    struct process_list list = {0};
    size_t own = 0;
    array_each (process, &order->request.run->processes) {
        if (*process == order->process) own = list.count;
        if ((*process)->attempt == order->process->attempt && (*process)->trace->flags & CHUNK_HAS_MICROBATCH)
            *array_push(&list) = *process;
    }
    size_t count = MINIMUM(list.count, LANES_MOST);
    size_t first = MINIMUM(own - MINIMUM(own, LANES_MOST / 2), list.count - count);
    for (size_t i = first; i < first + count; i++) fill(lanes, list.items[i], order);
    array_clear(&list);
    return lanes;
}

static void destroy(void *result) {
    struct lanes *lanes = result;
    array_each (lane, &lanes->lanes) array_clear(&lane->stints);
    array_clear(&lanes->lanes);
    free(lanes);
}

const struct task_kind lanes_kind = {make, destroy};

const struct stint *lane_stint(const struct lane *lane, int64_t start, int64_t end) {
    size_t low = 0, high = lane->stints.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (lane->stints.items[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    const struct stint *best = NULL;
    int64_t most = 0, busy = 0;
    for (; low < lane->stints.count && lane->stints.items[low].start < end; low++) {
        const struct stint *stint = &lane->stints.items[low];
        int64_t overlap = MINIMUM(stint->end, end) - MAXIMUM(stint->start, start);
        if (overlap <= 0) continue;
        busy = MINIMUM(busy + overlap, end - start);
        if (overlap > most) best = stint;
        most = MAXIMUM(most, overlap);
    }
    return busy >= (end - start) / 8 ? best : NULL;
}
