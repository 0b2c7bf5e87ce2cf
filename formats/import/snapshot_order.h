/* Puts the histories of a snapshot's devices into one order: by time, or where they have none, pass by pass. */
#pragma once

#include "formats/import/snapshot_start.h"

struct snapshot_history {
    struct snapshot_walk walk;
    struct snapshot_row row; /* the next event */
    unsigned device;         /* its index */
    uint64_t time;           /* where there are none, a rank in the order */
    bool ended;

    /* How far a history with no times has come. */
    uint64_t round, stage, rounds;
    uint64_t taken, length;
    bool has_passes;
};

struct snapshot_order {
    struct snapshot_import *import;
    ARRAY(struct snapshot_history) histories;
    struct snapshot_history *current;
    bool by_passes, by_steps;
    uint64_t rounds; /* the most that any history has */
};

/* Release it with array_clear(&order->histories). */
void snapshot_order_start(struct snapshot_order *order, struct snapshot_import *import);
/* The history whose `row` comes next, or NULL at the end. */
const struct snapshot_history *snapshot_order_next(struct snapshot_order *order);
/* Moves on by one row, for a list that has times. */
void snapshot_history_advance(struct snapshot *snapshot, struct snapshot_history *history);
