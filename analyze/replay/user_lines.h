/* Which of the user's lines a stack stands for, remembered, since the answer takes a walk up the stack. */
#pragma once

#include "analyze/replay/stacks.h"

/* Set `process`, zero the rest, and release with map_clear(&user_lines->keys). */
struct user_lines {
    const struct process *process;
    struct map keys;
};

/* The same for all stacks with the same line of the user's own. Never 0. */
static inline uint64_t user_lines_key(struct user_lines *user_lines, uint32_t stack) {
    uint64_t key = map_get(&user_lines->keys, stack);
    if (key) return key;
    key = stack_line_key(user_lines->process, stack_user_frame(user_lines->process, stack)) | 1;
    map_put(&user_lines->keys, stack, key);
    return key;
}
