/* Runs a tracker ahead of replay, and queues what it tells until the blocks' fates are known. */
#pragma once

#include "analyze/replay/replay.h"
#include "formats/trace/cursor.h"

struct news {
    struct event event;
    union {
        struct holding *holding;
        struct activity activity;
    };
    uint64_t position, reserved; /* `reserved` is that of the event's device */
    struct context context;
    uint8_t kind; /* enum tracker_news */
    bool restated, has_reserved;
};

struct lookahead {
    const struct process *process;
    struct trace_cursor *cursor;
    struct tracker *tracker;
    struct event_batch batch;
    bool batch_waits; /* it begins a keyframe, which cannot be applied until the queue is empty */
    bool ended, failed;
    struct error failure;
    uint64_t lost;
    struct news *queue;
    size_t head, tail, capacity; /* the indices only grow, and the capacity is a power of two */
    size_t ready;                /* news before this index has been looked past */
};

void lookahead_start(struct lookahead *lookahead, const struct process *process, uint64_t position);
/* The queue's news is released here, but live holdings must have been. */
void lookahead_stop(struct lookahead *lookahead);

struct news *lookahead_fill(struct lookahead *lookahead);
/* The oldest news, without taking it: add to `head` for that. NULL at the end, or if `batch_waits`. */
static inline struct news *lookahead_peek(struct lookahead *lookahead) {
    if (lookahead->head < lookahead->ready) return &lookahead->queue[lookahead->head & (lookahead->capacity - 1)];
    return lookahead_fill(lookahead);
}

/* Carries on from the waiting keyframe, with a new tracker. Live holdings must have been released. */
void lookahead_restart(struct lookahead *lookahead);
/* Each news of a block holds one reference to it. */
void lookahead_release(struct lookahead *lookahead, struct holding *holding);

static inline bool news_has_activity(const struct news *news) {
    return news->kind == TRACKER_ENTER || news->kind == TRACKER_EXIT;
}
