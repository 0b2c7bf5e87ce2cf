/* The roles that each live block has been given, so that none is recorded twice. Any thread, with no GIL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct given_role {
    uint64_t offset, size; /* both 0 for "the rest of the block" */
    uint32_t module, label;
};

/* Looks for the range that `given` names, and if it is there fills in the rest. */
bool given_roles_find(unsigned device, uint64_t address, struct given_role *given);
/* Records the role, and remembers it. */
void given_roles_add(unsigned device, uint64_t address, struct given_role given, unsigned category);
/* Only records it. */
void given_roles_repeat(unsigned device, uint64_t address, struct given_role given, unsigned category);
/* The block was freed, or another was made at its address. */
void given_roles_drop(unsigned device, uint64_t address);
/* How many roles have been added, and how many blocks with weights or optimizer state have been dropped. */
uint64_t given_roles_added(void);
uint64_t given_roles_lasting_dropped(void);
/* For a new recording. */
void given_roles_forget(void);
void given_roles_after_fork(void);
