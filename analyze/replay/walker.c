#include "analyze/replay/walker.h"

enum {
    SEEK_EVENTS = 1 << 18,   /* about what a seek costs, with its keyframe and its look-ahead */
    RUN_UP_EVENTS = 1 << 14, /* keyframes do not restate held blocks, and none is held for longer than this */
};

const struct step *walker_next(struct walker *walker, uint64_t last) {
    const struct step *step = replay_next_until(walker->replay, last);
    if (!step) {
        walker->next = MAXIMUM(walker->next, last + (last != POSITION_END));
        return NULL;
    }
    const struct event *event = step->event;
    if (step->kind == STEP_RESTART) {
        map_empty(&walker->held);
        return step;
    }
    walker->next = replay_moment(walker->replay)->instant.position + 1;
    uint64_t key = tracker_key(event->device, event->address);
    if (step->kind == STEP_DEATH && event->flags & MEMORY_HELD && step->holding->block.size)
        map_put(&walker->held, key, step->holding->block.size);
    else if (walker->held.count && (event->kind == EVENT_RELEASE || event->kind == EVENT_ALLOCATE))
        map_remove(&walker->held, key);
    return step;
}

const struct moment *walker_before(struct walker *walker, uint64_t position) {
    position = MINIMUM(position, walker->process->trace->end_position);
    if (!walker->replay || position < walker->next || position - walker->next > SEEK_EVENTS) {
        replay_close(walker->replay);
        walker->next = position - MINIMUM(position, RUN_UP_EVENTS);
        walker->replay = replay_open(walker->process, walker->next);
    }
    while (position && walker_next(walker, position - 1)) continue;
    return replay_moment(walker->replay);
}

const struct moment *walker_after(struct walker *walker, uint64_t position) {
    return walker_before(walker, position + (position != POSITION_END));
}

void walker_clear(struct walker *walker) {
    replay_close(walker->replay);
    map_clear(&walker->held);
    *walker = (struct walker){.process = walker->process};
}
