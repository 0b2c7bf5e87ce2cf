/* The calling thread's Python stack, as an id. Only stack_install() needs the GIL. */
#pragma once

#include <stdint.h>

/* Frames of files under `own_folder` are left out. */
void stack_install(const char *own_folder);
/* 0 in a thread that runs no Python. */
uint32_t stack_current(void);
/* For a new recording. */
void stack_forget(void);
void stack_after_fork(void);
