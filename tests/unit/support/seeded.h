/* Random numbers that are the same on every run. */
#pragma once

#include <stdint.h>

static inline uint64_t seeded_next(uint64_t *state) {
    uint64_t mixed = *state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

static inline uint64_t seeded_below(uint64_t *state, uint64_t limit) { return seeded_next(state) % limit; }
