/* Whether this process records, and the way out for its events. Nothing here needs the GIL. */
#pragma once

#include "capture/agent/core/heat.h"
#include "capture/ring/producer.h"

#include <stdatomic.h>

enum recorder_state {
    RECORDER_OFF,
    RECORDER_ON,
    RECORDER_DORMANT, /* a forked child, which gets a ring of its own only if it turns out to train */
};

extern _Atomic(enum recorder_state) recorder_state;
/* Rises with each recording. An id from an earlier one means nothing. */
extern atomic_uint recorder_generation;

static inline bool recorder_is_on(void) {
    return atomic_load_explicit(&recorder_state, memory_order_relaxed) == RECORDER_ON;
}

/* The calling thread's number. That of a thread which has ended is used again only when the others run out. */
uint32_t recorder_thread(void);
/* Fills in the thread. */
void recorder_put(struct event *event);
/* Says `text` on standard error and in the fact `key`, once for each recording. */
COLD void recorder_warn(const char *key, const char *text);
/* In a forked child, where only the calling thread lives on. */
void recorder_after_fork(void);
