/* One device's memory along a run, in bounded space. Where a sample stands for several events it is the highest of
 * them, so that no spike is lost. Curves are only for drawing: figures come from a replay. */
#pragma once

#include "analyze/replay/scope.h"

enum { CURVE_MOST_SAMPLES = 1 << 18, TIMELINE_COLUMNS = 700 };

struct sample {
    uint64_t position, time;
    uint64_t allocated, reserved; /* `reserved` is the highest too, and 0 if unknown */
    float categories[CATEGORY_COUNT];
    uint32_t iteration, node;
    uint8_t phase;
    bool evaluating, recomputing;
};

/* It points into no run. */
struct curve {
    ARRAY(struct sample) samples; /* by position */
    struct range range;
    uint64_t stride; /* the most events that a sample stands for */
    bool coarse;     /* from the descriptors alone: totals, with no categories or phases */
    bool aligned;    /* to another run, whose positions it has */
};

/* What one column shows. */
struct slot {
    const struct sample *sample; /* its highest; or NULL before the first, and where events are missing */
    uint64_t reserved;
    bool carried; /* nothing happens in it, so the sample is an earlier one */
};

/* The positions that the process has. */
struct range process_range(const struct process *process);

/* With no replay. */
struct curve *curve_outline(const struct process *process, unsigned device);
/* Replays the range, into about `most` samples or fewer. */
struct curve *curve_create(const struct process *process, unsigned device, struct range range, size_t most);
/* The whole run, on several cores. Cancelling `progress`, which may be NULL, cuts it short. */
struct curve *curve_overview(const struct process *process, unsigned device, struct progress *progress);
void curve_destroy(struct curve *curve);
/* Where the device first peaks, by replaying only the chunk that says it holds the peak. */
uint64_t curve_find_peak(const struct process *process, unsigned device);

static inline uint64_t sample_place(const struct sample *sample, bool by_time) {
    return by_time ? sample->time : sample->position;
}

/* How many samples lie before that time or position. */
size_t curve_count_before(const struct curve *curve, uint64_t place, bool by_time);
/* The first of the highest among samples `first` to `end` - 1, of which there must be one. */
const struct sample *curve_highest(const struct curve *curve, size_t first, size_t end);
/* For a column that reaches from one time or position to just before another. */
struct slot curve_slot(const struct curve *curve, uint64_t from, uint64_t to, bool by_time);
/* Moves the samples of another run of the same job to where `model` is in the same iteration and phase. Those that
 * it has no place for are dropped. */
void curve_align(struct curve *curve, const struct curve *model);

/* Its highest moment. `reserved` is the column's own highest, and where events are missing all levels are 0. */
struct timeline_column {
    struct levels levels;
    struct instant instant;
};

/* A curve cut into the columns of a picture. Only at the peak are the categories right to the byte. */
struct timeline {
    struct timeline_column columns[TIMELINE_COLUMNS];
    bool by_time;      /* false where the trace has no times, or too few */
    uint64_t from, to; /* microseconds, or positions */
    size_t peak;       /* its column */
    uint64_t highest;  /* allocated or reserved */
};

/* `range` must hold the scope's peak. The caller frees it. */
struct timeline *timeline_create(const struct scope *scope, struct range range);
size_t timeline_column_of(const struct timeline *timeline, const struct instant *instant);

/* From the bottom up: what stays all run comes first, so that what comes and goes shows its own shape. */
extern const enum category stacking_order[CATEGORY_COUNT];
/* The least of 1, 2 and 5 times a power of ten that reaches `value`. */
double axis_round_step(double value);
