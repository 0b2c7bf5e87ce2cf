/* Which of the user's lines a stack stands for, remembered, since the answer takes a walk up the stack. */
#pragma once

#include "analyze/replay/stacks.h"

/* Set `process`, zero the rest, and release with map_clear(&sites->keys). */
struct sites {
    const struct process *process;
    struct map keys;
};

/* The same for all stacks with the same line of the user's own. Never 0. */
static inline uint64_t sites_key(struct sites *sites, uint32_t stack) {
    uint64_t key = map_get(&sites->keys, stack);
    if (key) return key;
    key = stack_line_key(sites->process, stack_user_frame(sites->process, stack)) | 1;
    map_put(&sites->keys, stack, key);
    return key;
}
