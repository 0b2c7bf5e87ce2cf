#include "analyze/replay/lookahead.h"

#include "formats/state/keyframe.h"

enum { FIRST_CAPACITY = 1 << 10, MOST_AHEAD = (1 << 18) - (1 << 14), ITERATIONS_AHEAD = 2 };

static struct news *news_at(const struct lookahead *lookahead, size_t index) {
    return &lookahead->queue[index & (lookahead->capacity - 1)];
}

static void grow(struct lookahead *lookahead) {
    size_t old = lookahead->capacity;
    lookahead->capacity *= 2;
    lookahead->queue = memory_resize(lookahead->queue, lookahead->capacity, sizeof *lookahead->queue);
    for (size_t i = lookahead->head; i < lookahead->tail; i++)
        if (i & old) *news_at(lookahead, i) = lookahead->queue[i & (old - 1)];
}

static void move_boundary(struct lookahead *lookahead) {
    const struct tracker *tracker = lookahead->tracker;
    uint32_t iteration = tracker->iterations.current[tracker->rule];
    for (size_t i = lookahead->tail; i > lookahead->head; i--) {
        struct news *news = news_at(lookahead, i - 1);
        if (news->position < tracker->iterations.after_last_step) break;
        news->context.iteration = iteration;
        if (news->kind == TRACKER_BIRTH && !news->restated) news->holding->block.iteration = iteration;
    }
}

static void hear(void *owner, enum tracker_news kind, const struct event *event, struct block *block,
                 const struct activity *activity) {
    static const struct event no_event;
    struct lookahead *lookahead = owner;
    const struct tracker *tracker = lookahead->tracker;
    struct holding *holding = (struct holding *)block;
    if (kind == TRACKER_REVISION && !holding->counted) return;
    if (kind == TRACKER_LATE_BOUNDARY) {
        move_boundary(lookahead);
        return;
    }
    if (lookahead->tail - lookahead->head == lookahead->capacity) grow(lookahead);
    struct news *news = news_at(lookahead, lookahead->tail++);
    if (!event) event = &no_event;
    news->event = *event;
    news->event.time = tracker->time;
    news->kind = (uint8_t)kind;
    news->position = tracker->position;
    news->restated = tracker->restating;
    tracker_context(tracker, event, &news->context);
    news->reserved = tracker->devices[event->device].reserved;
    news->has_reserved = tracker->devices[event->device].has_reserved;
    if (activity) {
        news->activity = *activity;
    } else {
        news->holding = holding;
        if (block) block->references++;
    }
}

static void create_tracker(struct lookahead *lookahead) {
    struct tracker_observer observer = {hear, lookahead, sizeof(struct holding)};
    lookahead->tracker = tracker_create(trace_process_rule(lookahead->process->trace), &observer);
}

void lookahead_start(struct lookahead *lookahead, const struct process *process, uint64_t position) {
    *lookahead = (struct lookahead){.process = process, .capacity = FIRST_CAPACITY};
    lookahead->queue = memory_resize(NULL, lookahead->capacity, sizeof *lookahead->queue);
    lookahead->cursor = trace_cursor_open(process->trace, position);
    create_tracker(lookahead);
}

void lookahead_release(struct lookahead *lookahead, struct holding *holding) {
    tracker_release(lookahead->tracker, &holding->block);
}

void lookahead_stop(struct lookahead *lookahead) {
    for (size_t i = lookahead->head; i < lookahead->tail; i++) {
        struct news *news = news_at(lookahead, i);
        if (!news_has_activity(news) && news->holding) lookahead_release(lookahead, news->holding);
    }
    tracker_destroy(lookahead->tracker);
    trace_cursor_close(lookahead->cursor);
    free(lookahead->queue);
}

/* What the tracker tells now is about the last event, as no other follows. */
static void finish(struct lookahead *lookahead) {
    struct tracker *tracker = lookahead->tracker;
    keyframe_restore_end(tracker);
    tracker->position -= tracker->position > 0;
    tracker_finish(tracker);
}

static void apply_batch(struct lookahead *lookahead) {
    const struct event_batch *batch = &lookahead->batch;
    if (!batch->restated) keyframe_restore_end(lookahead->tracker);
    for (size_t i = 0; i < batch->count; i++) {
        if (tracker_apply(lookahead->tracker, &batch->events[i], &lookahead->failure)) continue;
        lookahead->failed = lookahead->ended = true;
        return;
    }
}

void lookahead_restart(struct lookahead *lookahead) {
    tracker_destroy(lookahead->tracker);
    create_tracker(lookahead);
    keyframe_restore_begin(lookahead->tracker, lookahead->batch.position);
    lookahead->batch_waits = false;
    apply_batch(lookahead);
}

static void read_batch(struct lookahead *lookahead) {
    lookahead->ended = !trace_cursor_next(lookahead->cursor, &lookahead->batch);
    lookahead->lost += lookahead->batch.lost;
    lookahead->batch_waits = !lookahead->ended && lookahead->batch.restart;
    if (lookahead->ended || lookahead->batch_waits)
        finish(lookahead);
    else
        apply_batch(lookahead);
}

static void mark_ready(struct lookahead *lookahead) {
    const struct tracker *tracker = lookahead->tracker;
    uint64_t iteration = tracker->iterations.current[tracker->rule];
    if (lookahead->ended || lookahead->batch_waits) lookahead->ready = lookahead->tail;
    if (lookahead->tail - lookahead->ready > MOST_AHEAD) lookahead->ready = lookahead->tail - MOST_AHEAD;
    while (lookahead->ready < lookahead->tail &&
           news_at(lookahead, lookahead->ready)->context.iteration + (uint64_t)ITERATIONS_AHEAD <= iteration)
        lookahead->ready++;
}

struct news *lookahead_fill(struct lookahead *lookahead) {
    while (lookahead->head == lookahead->ready && !lookahead->ended && !lookahead->batch_waits) {
        read_batch(lookahead);
        mark_ready(lookahead);
    }
    mark_ready(lookahead);
    return lookahead->head < lookahead->ready ? news_at(lookahead, lookahead->head) : NULL;
}
