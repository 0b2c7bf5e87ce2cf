/* A replay that stands at one position, as the cursor and the mark do. */
#pragma once

#include "analyze/replay/replay.h"
#include "formats/base/units.h"

/* Zeroed stands nowhere. */
struct probe {
    struct replay *replay;
    uint64_t position;
    const struct moment *moment; /* just after the event at `position` */
    struct event event;          /* that one; a free has its block's size and stack */
    struct share share;          /* the main one, of a block that it allocates or frees */
};

/* Clear it before changing the process. */
void probe_move(struct probe *probe, const struct process *process, uint64_t position);
void probe_clear(struct probe *probe);
/* "allocate 32.0 MiB of activation at train.py:12 in main". The caller frees it. */
char *probe_describe(const struct probe *probe, const struct process *process, enum unit unit);
