/* What autograd saved and used, where a trace recorded it. It is kept beside a script, whose places it names. */
#pragma once

#include "analyze/predict/script/script.h"

struct save {
    uint64_t bytes;        /* the tensor's, which may be more or less than its block's */
    uint32_t place, block; /* it comes just before that place */
    uint32_t row;          /* bytes, if it is SAVED_PADDED */
    uint16_t flags;        /* SAVED_* */
    /* For a use: where its node has returned, and where it has dropped what it saved. */
    uint32_t returned, released;
};

struct save_range {
    const struct save *items;
    size_t count;
};

struct saves {
    ARRAY(struct save) made, used;
    uint32_t *let_go; /* for each block, the place from which only autograd holds it, or NEVER */
};

/* Takes these events out of the script. */
void saves_lift(struct saves *saves, struct script *script);
void saves_clear(struct saves *saves);
/* Only drops them. */
void saves_drop(struct script *script);

struct save_range saves_made_by(const struct saves *saves, const struct script_call *call);
struct save_range saves_used_by(const struct saves *saves, const struct script_call *call);
/* Whether both of the call's passes were recorded in this detail. */
bool saves_cover(const struct saves *saves, const struct script_call *call);
/* The last that names the block, or NULL. */
const struct save *saves_last_of(struct save_range range, uint32_t block);
