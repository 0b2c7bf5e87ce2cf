/* How far long work has come. The worker adds to it, and any other thread may watch it or cancel. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct progress {
    atomic_uint_fast64_t done, total; /* in the work's own unit: events, or bytes of input */
    atomic_bool cancelled;
};

/* `progress` may be NULL in both. */
static inline void progress_expect(struct progress *progress, uint64_t amount) {
    if (progress) progress->total += amount;
}

/* Returns false once the work is cancelled. */
static inline bool progress_advance(struct progress *progress, uint64_t amount) {
    if (!progress) return true;
    progress->done += amount;
    return !progress->cancelled;
}
