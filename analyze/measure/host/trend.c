#include "analyze/measure/host/trend.h"

#include "formats/base/memory.h"

enum { PARTS = 3, LEAST_RISE = 8 << 20 };

static struct trend_point lower(struct trend_point a, struct trend_point b) { return b.bytes < a.bytes ? b : a; }

void trend_add(struct trend *trend, uint64_t time, int64_t bytes) {
    struct trend_point point = {time, bytes};
    if (trend->in_last < trend->stride) {
        trend->points[trend->count - 1] = lower(trend->points[trend->count - 1], point);
        trend->in_last++;
        return;
    }
    if (trend->count == TREND_POINTS) {
        trend->count /= 2;
        trend->stride *= 2;
        for (size_t i = 0; i < trend->count; i++)
            trend->points[i] = lower(trend->points[2 * i], trend->points[2 * i + 1]);
    }
    trend->points[trend->count++] = point;
    trend->stride = MAXIMUM(trend->stride, 1);
    trend->in_last = 1;
}

double trend_growth(const struct trend *trend) {
    if (trend->count < TREND_FEWEST_READINGS) return 0;
    size_t start = trend->count / 4, length = trend->count - start;
    struct trend_point floors[PARTS];
    for (size_t part = 0; part < PARTS; part++) {
        size_t first = start + length * part / PARTS, end = start + length * (part + 1) / PARTS;
        floors[part] = trend->points[first];
        for (size_t i = first; i < end; i++) floors[part] = lower(floors[part], trend->points[i]);
    }
    int64_t rise = floors[PARTS - 1].bytes - floors[0].bytes;
    if (rise < LEAST_RISE || rise < floors[0].bytes / 50 || floors[PARTS - 1].time <= floors[0].time) return 0;
    /* One step up, as when a cache is filled, is not growth. */
    for (size_t part = 1; part < PARTS; part++)
        if (floors[part].bytes - floors[part - 1].bytes < rise / 8) return 0;
    return (double)rise * 1e6 / (double)(floors[PARTS - 1].time - floors[0].time);
}

int64_t trend_rise(const struct trend *trend) {
    return trend->count ? trend->points[trend->count - 1].bytes - trend->points[0].bytes : 0;
}

int64_t trend_gradual_rise(const struct trend *trend) {
    if (trend->count < TREND_FEWEST_READINGS) return 0;
    int64_t leap = 0;
    for (size_t i = 1; i < trend->count; i++) leap = MAXIMUM(leap, trend->points[i].bytes - trend->points[i - 1].bytes);
    int64_t rise = trend_rise(trend);
    return rise >= LEAST_RISE && leap <= rise - rise / 4 ? rise : 0;
}
