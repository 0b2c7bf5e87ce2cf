/* The state that a pickle's opcodes work on: its stack, marks, memo and unfinished containers. */
#pragma once

#include "formats/import/pickle.h"
#include "formats/import/spool.h"

struct pickle_container {
    ARRAY(struct pickle_value) items;
    uint64_t memo; /* 1 + its index there, or 0 */
    size_t place;  /* on the stack */
    uint32_t depth;
    bool is_dict;
};

enum { PICKLE_RECENT_VALUES = 2048 };

/* A finished value that the memo gave lately. */
struct pickle_recent {
    uint64_t place; /* 1 + its index there, or 0 */
    struct pickle_value value;
};

struct pickle_machine {
    const struct pickle_builder *builder;
    struct error *error;
    ARRAY(struct pickle_value) stack;
    ARRAY(size_t) marks;
    ARRAY(struct pickle_container) containers;
    ARRAY(uint32_t) spare; /* containers to use again */
    size_t held;           /* items in all containers */
    size_t next_tidying;   /* the stack's height at which to tidy it */
    struct spool memo;
    uint64_t memo_puts;
    struct pickle_recent recent[PICKLE_RECENT_VALUES]; /* by the low bits of the index */
};

void pickle_machine_init(struct pickle_machine *machine, const struct pickle_builder *builder, struct error *error);
void pickle_machine_clear(struct pickle_machine *machine);

/* All of these return false with the machine's error filled in. */
bool pickle_machine_make_room(struct pickle_machine *machine);
bool pickle_machine_open(struct pickle_machine *machine, bool is_dict);
bool pickle_machine_mark(struct pickle_machine *machine);
/* Takes the last mark, and gives the number of values above it. */
bool pickle_machine_unmark(struct pickle_machine *machine, size_t *count);
/* Moves the top `count` values into the container beneath them. */
bool pickle_machine_add(struct pickle_machine *machine, size_t count, bool is_dict);
/* Replaces the top `count` values with a container of them. */
bool pickle_machine_gather(struct pickle_machine *machine, size_t count, bool is_dict);
bool pickle_machine_drop(struct pickle_machine *machine, size_t count);
/* Has the builder finish the value at this place on the stack, if it is a container that is still open. */
bool pickle_machine_seal(struct pickle_machine *machine, size_t place);
bool pickle_machine_put(struct pickle_machine *machine, uint64_t index);
bool pickle_machine_get(struct pickle_machine *machine, uint64_t index);
bool pickle_machine_malformed(struct pickle_machine *machine, const char *what);

static inline bool pickle_machine_push(struct pickle_machine *machine, uint32_t type, uint64_t number) {
    if (machine->stack.count >= machine->next_tidying && !pickle_machine_make_room(machine)) return false;
    machine->stack.items[machine->stack.count++] = (struct pickle_value){number, type, 1};
    return true;
}
