/* Independent pieces of work, spread over the cores that this process may use. */
#pragma once

#include <stddef.h>

size_t parallel_cores(void);
/* Calls `work` once for each index below `count`, in any order, and returns when all are done. */
void parallel_for(size_t count, void (*work)(size_t index, void *context), void *context);
