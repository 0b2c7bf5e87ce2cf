#include "capture/agent/allocators/cpu.h"

#include "capture/agent/core/blocks.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/torch/symbols.h"

static void *(*real_allocate)(size_t size);
static void (*real_release)(void *block);
static int (*real_align)(void **block, size_t alignment, size_t size);
static void (*real_free)(void *block);
static bool sees_allocate;

static _Thread_local struct {
    bool is_open, saw_release;
    void *block;
} check;

void cpu_begin_check(void) { check.is_open = true; }

bool cpu_end_check(void) {
    check.is_open = false;
    return check.saw_release;
}

static void note_allocation(void *block, size_t size) {
    if (check.is_open)
        check.block = block;
    else if (block && recorder_is_on())
        blocks_allocated(&(struct event){.address = (uintptr_t)block, .size = size, .memory.requested = size});
}

static void *hook_allocate(size_t size) {
    void *block = real_allocate(size);
    note_allocation(block, size);
    return block;
}

/* The record comes first: once the block is back, another thread can be given its address. */
static void note_release(void *block) {
    if (check.is_open)
        check.saw_release |= block && block == check.block;
    else if (block && recorder_is_on())
        blocks_freed(&(struct event){.address = (uintptr_t)block});
}

static void hook_release(void *block) {
    note_release(block);
    real_release(block);
}

static void hook_free(void *block) {
    note_release(block);
    real_free(block);
}

/* alloc_cpu() reports a failure by a C++ exception, which C cannot see. */
static int hook_align(void **block, size_t alignment, size_t size) {
    int failure = real_align(block, alignment, size);
    if (failure && recorder_is_on()) blocks_refused(&(struct event){.size = size});
    if (!failure && !sees_allocate) note_allocation(*block, size);
    return failure;
}

void cpu_install(void) {
    /* A build that binds its own functions internally still imports libc's. */
    bool sees_release =
        rebind(SYMBOL_FREE_CPU, hook_release, &real_release) || rebind(SYMBOL_LIBC_FREE, hook_free, &real_free);
    if (!sees_release) return;
    sees_allocate = rebind(SYMBOL_ALLOC_CPU, hook_allocate, &real_allocate);
    rebind(SYMBOL_LIBC_MEMALIGN, hook_align, &real_align);
}
