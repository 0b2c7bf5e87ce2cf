/* Whether a noisy size keeps growing, from any number of readings, in fixed memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TREND_POINTS = 32, TREND_FEWEST_READINGS = 4 };

/* Zeroed is empty. Each point is the lowest of `stride` readings, since batches come and go above a floor. */
struct trend {
    struct trend_point {
        uint64_t time;
        int64_t bytes;
    } points[TREND_POINTS];
    size_t count;
    uint64_t stride, in_last;
};

void trend_add(struct trend *trend, uint64_t time, int64_t bytes);
/* Bytes a second, if the floor rose markedly all the way from after start-up to the end; or else 0. */
double trend_growth(const struct trend *trend);
/* From the first point to the last. */
int64_t trend_rise(const struct trend *trend);
/* The same, if it took several readings and not one leap; or else 0. It may have levelled off since. */
int64_t trend_gradual_rise(const struct trend *trend);
