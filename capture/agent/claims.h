/* The roles that each live block has been given, so that none is recorded twice. Any thread, with no GIL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct claim {
    uint64_t offset, size; /* both 0 for "the rest of the block" */
    uint32_t module, label;
};

/* Looks for the range that `claim` names, and if it is there fills in the rest. */
bool claims_find(unsigned device, uint64_t address, struct claim *claim);
/* Records the role, and remembers it. */
void claims_add(unsigned device, uint64_t address, struct claim claim, unsigned category);
/* Only records it. */
void claims_repeat(unsigned device, uint64_t address, struct claim claim, unsigned category);
/* The block was freed, or another was made at its address. */
void claims_drop(unsigned device, uint64_t address);
/* How many roles have been added, and how many blocks with weights or optimizer state have been dropped. */
uint64_t claims_added(void);
uint64_t claims_lasting_dropped(void);
/* For a new recording. */
void claims_forget(void);
void claims_after_fork(void);
