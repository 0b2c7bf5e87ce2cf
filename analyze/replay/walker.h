/* A replay that visits chosen moments in rising order: it walks to a near one, and seeks to a far one. */
#pragma once

#include "analyze/replay/replay.h"

/* Set `process`, and zero the rest. */
struct walker {
    const struct process *process;
    struct replay *replay;
    uint64_t next;   /* the position of the first event not yet applied */
    struct map held; /* the sizes of freed blocks that record_stream still holds, by tracker_key() */
};

/* Stands just before the event at `position`, or just after it. The moment is valid until the next of these calls. */
const struct moment *walker_before(struct walker *walker, uint64_t position);
const struct moment *walker_after(struct walker *walker, uint64_t position);
/* The next step, or NULL instead of one that lies after `last`. */
const struct step *walker_next(struct walker *walker, uint64_t last);
void walker_clear(struct walker *walker);
