/* The calling thread's Python stack, as an id. Only stack_install() needs the GIL. */
#pragma once

#include "capture/agent/core/frames.h"

/* Frames of files under `own_folder` are left out. */
void stack_install(const char *own_folder);
/* 0 in a thread that runs no Python. */
uint32_t stack_current(void);
/* The same, and until stack_release() no stack is walked past the innermost frame, which must not return before it. */
struct stack_hold {
    const void *frame;
    struct frames_anchor outer;
};
uint32_t stack_hold(struct stack_hold *hold);
void stack_release(const struct stack_hold *hold);
/* For a new recording. */
void stack_forget(void);
void stack_after_fork(void);
