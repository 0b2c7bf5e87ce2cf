/* A set of changes to a script. Places keep their meaning until edit_apply(); pointers to blocks and calls do not. */
#pragma once

#include "analyze/predict/script/script.h"

struct insertion {
    uint32_t before, order;
    struct action action;
};

struct drop {
    uint32_t place;
    uint8_t kind;
};

/* Start as {script}. */
struct edit {
    struct script *script;
    ARRAY(struct insertion) insertions;
    ARRAY(struct drop) drops;
};

/* Those put before one place keep the order in which they were given. It takes the iteration, phase and thread of
 * the action that it follows. The result is valid until the next insertion. */
struct action *edit_insert(struct edit *edit, uint32_t before, struct action action);
/* Returns the new block, which gets a role if its flags say that it has one. */
uint32_t edit_allocate(struct edit *edit, uint32_t before, struct script_block block, uint32_t module);
/* Frees it there, instead of where it was. `before` may be NEVER, and `block` may be 0. */
void edit_free(struct edit *edit, uint32_t before, uint32_t block);
/* The insertions from this index on go ahead of the earlier ones that share their places. */
void edit_put_first(struct edit *edit, size_t first);
/* The time that the action took stays. */
void edit_drop(struct edit *edit, uint32_t place);
void edit_drop_block(struct edit *edit, uint32_t block);
/* The block is not there from one place up to another, so far as it is live then. */
void edit_suspend(struct edit *edit, uint32_t block, uint32_t from, uint32_t until);
/* Puts the insertions in the order in which they will stand. */
void edit_sort(struct edit *edit);
/* Leaves the script's actions as they were. */
void edit_discard(struct edit *edit);
/* Makes the changes, and indexes the script. The edit can then be used again. */
void edit_apply(struct edit *edit);
