/* A snapshot gives the state at its end, and the latest events. This works out the state before the first of them. */
#pragma once

#include "formats/import/inference.h"
#include "formats/import/places.h"
#include "formats/import/snapshot_rows.h"

enum { SNAPSHOT_DEVICES = DEVICE_PINNED - DEVICE_FIRST_CUDA /* no type has more */ };

/* One snapshot on its way to being a trace. */
struct snapshot_import {
    struct snapshot snapshot;
    struct places places;
    struct inference inference;
    struct map streams;

    /* What a first look at the histories found. */
    uint64_t event_count, first_time; /* `first_time` is 0 if no event has one */
    bool has_stacks, has_failure;
    bool frees_on_request[SNAPSHOT_DEVICES]; /* the history leaves out free_completed */
    uint64_t backward_passes;
    struct map backward_sizes;        /* of what they allocate */
    uint64_t born_bytes, older_bytes; /* allocated in the history, and before it */
    uint64_t pending_bytes, contradictions;
    ARRAY(struct snapshot_row) latecomers; /* blocks that came after the history stopped */

    uint64_t looks_left; /* keeps looking ahead linear, whatever the file holds */
};

/* Surveys the histories, and writes the segments and blocks that were there before them. */
bool snapshot_start(struct snapshot_import *import, struct error *error);

/* The event for a row, but for its kind. */
struct event snapshot_event(struct snapshot_import *import, unsigned device, const struct snapshot_row *row);
/* Writes a block whose birth the history does not hold. */
void snapshot_restate_block(struct snapshot_import *import, const struct snapshot_row *block, uint16_t flags);
/* That of its stack, in the phase that the whole row shows: PLACE_UNKNOWN where it shows none. */
struct place snapshot_place(struct snapshot_import *import, const struct snapshot_row *row);
enum category snapshot_category(const struct snapshot_import *import, const struct snapshot_row *row,
                                struct place place);
