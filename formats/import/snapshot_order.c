#include "formats/import/snapshot_order.h"

/* A round is an iteration, as one device saw it. All devices go through a stage before any begins the next. */
enum stage { STAGE_BEFORE, STAGE_FORWARD, STAGE_BACKWARD, STAGE_AFTER, STAGE_STEP, STAGE_COUNT };

void snapshot_history_advance(struct snapshot *snapshot, struct snapshot_history *history) {
    history->ended = !snapshot_walk_next(snapshot, &history->walk, &history->row);
    if (!history->ended && history->row.flags & SNAPSHOT_TIMED)
        history->time = MAXIMUM(history->time, history->row.time);
}

static enum place_phase phase_of(struct snapshot_import *import, const struct snapshot_row *row) {
    if (row->kind != SNAPSHOT_ALLOCATE && row->kind != SNAPSHOT_OUT_OF_MEMORY &&
        (row->kind != SNAPSHOT_SEGMENT_ADD || !row->stack))
        return PLACE_UNKNOWN;
    return snapshot_place(import, row).phase;
}

/* Work outside any pass may end an iteration, as clipping gradients does, or begin the next. */
static bool step_is_next(struct snapshot_import *import, struct snapshot_walk walk) {
    for (struct snapshot_row row; snapshot_walk_next(&import->snapshot, &walk, &row);) {
        enum place_phase phase = phase_of(import, &row);
        if (phase > PLACE_OUTSIDE) return phase == PLACE_OPTIMIZER;
    }
    return false;
}

static enum stage stage_of(struct snapshot_import *import, const struct snapshot_history *history) {
    switch (phase_of(import, &history->row)) {
    case PLACE_FORWARD: return STAGE_FORWARD;
    case PLACE_BACKWARD: return STAGE_BACKWARD;
    case PLACE_OPTIMIZER: return STAGE_STEP;
    case PLACE_OUTSIDE:
        if (history->stage == STAGE_BACKWARD) return step_is_next(import, history->walk) ? STAGE_AFTER : STAGE_BEFORE;
        if (history->stage == STAGE_STEP || !import->backward_passes) return STAGE_BEFORE;
        return history->stage;
    default: return history->stage;
    }
}

/* Counting by steps, the passes of one iteration are not told apart, since devices may make different numbers. */
static void follow_rounds(const struct snapshot_order *order, struct snapshot_history *history) {
    enum stage stage = stage_of(order->import, history);
    history->round += stage < history->stage && (!order->by_steps || history->stage == STAGE_STEP);
    history->stage = stage;
    history->has_passes |= stage != STAGE_BEFORE;
}

static void advance(const struct snapshot_order *order, struct snapshot_history *history) {
    snapshot_history_advance(&order->import->snapshot, history);
    if (history->ended || !order->by_passes) return;
    /* Every history ends at the snapshot, but a ring or a device that joined late makes one begin later. A device that
     * ran no pass gives no clue, so its events are spread evenly. */
    uint64_t rank = history->taken++ * order->rounds / history->length * STAGE_COUNT;
    if (history->has_passes) {
        follow_rounds(order, history);
        rank = (order->rounds - history->rounds + history->round) * STAGE_COUNT + history->stage;
    }
    history->time = MAXIMUM(history->time, rank);
}

/* Returns the fewest rounds of any history that has passes. A round that never reached its end does not count. */
static uint64_t count_rounds(struct snapshot_order *order) {
    uint64_t fewest = UINT64_MAX;
    order->rounds = 0;
    array_each (history, &order->histories) {
        struct snapshot_history ahead = {.walk = history->walk};
        for (; snapshot_walk_next(&order->import->snapshot, &ahead.walk, &ahead.row); ahead.length++)
            follow_rounds(order, &ahead);
        enum stage last = order->by_steps                  ? STAGE_STEP
                          : order->import->backward_passes ? STAGE_BACKWARD
                                                           : STAGE_FORWARD;
        history->rounds = ahead.round + (ahead.stage >= last);
        history->length = ahead.length;
        history->has_passes = ahead.has_passes;
        order->rounds = MAXIMUM(order->rounds, history->rounds);
        if (ahead.has_passes) fewest = MINIMUM(fewest, history->rounds);
    }
    return fewest;
}

void snapshot_order_start(struct snapshot_order *order, struct snapshot_import *import) {
    struct snapshot *snapshot = &import->snapshot;
    *order = (struct snapshot_order){import};
    for (unsigned device = 0; device < MINIMUM(snapshot->histories.count, SNAPSHOT_DEVICES); device++) {
        struct snapshot_walk walk = snapshot_walk_start(snapshot, snapshot->histories.items[device]);
        if (walk.run != walk.end_run)
            *array_push(&order->histories) = (struct snapshot_history){.walk = walk, .device = device};
    }
    order->by_passes = order->by_steps = !import->first_time && order->histories.count > 1;
    if (order->by_passes && count_rounds(order) < 2) { /* some device's steps allocate nothing */
        order->by_steps = false;
        count_rounds(order);
    }
    array_each (history, &order->histories) advance(order, history);
}

const struct snapshot_history *snapshot_order_next(struct snapshot_order *order) {
    if (order->current) advance(order, order->current);
    order->current = NULL;
    array_each (history, &order->histories) {
        if (!history->ended && (!order->current || history->time < order->current->time)) order->current = history;
    }
    return order->current;
}
