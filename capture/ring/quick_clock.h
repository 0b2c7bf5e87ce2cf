/* ring_clock() for each event, at a fraction of the cost: the kernel's clock stalls the processor to be exact to the
 * nanosecond. This reads it about every millisecond, and counts the processor's ticks in between. */
#pragma once

#include "capture/ring/layout.h"

#ifdef __x86_64__

enum { QUICK_CLOCK_TICKS = 1 << 21, QUICK_CLOCK_READING_TICKS = 1 << 13, QUICK_CLOCK_RATE_BITS = 32 };

/* One for each thread. Zeroed is ready. */
struct quick_clock {
    uint64_t ticks, time; /* at the last reading */
    uint32_t rate;        /* microseconds a tick, in fixed point; 0 until it is known */
};

/* The rate comes only from two readings that are close, and is kept only if it is one that a processor could have: the
 * thread may have slept, or moved to a core with another count. */
__attribute__((noinline)) static uint64_t quick_clock_read(struct quick_clock *clock, uint64_t ticks) {
    uint64_t time = ring_clock(), passed = ticks - clock->ticks, elapsed = time - clock->time;
    bool was_interrupted = __builtin_ia32_rdtsc() - ticks > QUICK_CLOCK_READING_TICKS;
    if (passed < QUICK_CLOCK_TICKS || was_interrupted) return time;
    if (passed < 2 * (uint64_t)QUICK_CLOCK_TICKS && elapsed < passed / 500 && elapsed > passed / 8000)
        clock->rate = (uint32_t)((elapsed << QUICK_CLOCK_RATE_BITS) / passed);
    clock->ticks = ticks;
    return clock->time = time;
}

static inline uint64_t quick_clock_now(struct quick_clock *clock) {
    uint64_t ticks = __builtin_ia32_rdtsc(), passed = ticks - clock->ticks;
    if (passed >= QUICK_CLOCK_TICKS || !clock->rate) return quick_clock_read(clock, ticks);
    return clock->time + (passed * clock->rate >> QUICK_CLOCK_RATE_BITS);
}

#else

struct quick_clock {
    char unused;
};

static inline uint64_t quick_clock_now(struct quick_clock *clock) {
    (void)clock;
    return ring_clock();
}

#endif
