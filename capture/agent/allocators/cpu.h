/* The hooks on PyTorch's CPU allocator. */
#pragma once

#include <stdbool.h>

/* Once libc10 is loaded. */
void cpu_install(void);
/* Between these, the calling thread's blocks are not recorded. The second tells whether one came and went. */
void cpu_begin_check(void);
bool cpu_end_check(void);
