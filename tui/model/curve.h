/* One device's memory along a run, in bounded space. Where a sample stands for several events it is the highest of
 * them, so that no spike is lost. Curves are only for drawing: figures come from a replay. */
#pragma once

#include "analyze/replay/survey.h"

enum { CURVE_MOST_SAMPLES = 1 << 18 };

struct sample {
    uint64_t position, time;
    uint64_t allocated, reserved; /* `reserved` is the highest too, and 0 if unknown */
    float categories[CATEGORY_COUNT];
    uint32_t iteration;
    uint8_t phase;
    bool evaluating;
};

/* It points into no run. */
struct curve {
    ARRAY(struct sample) samples; /* by position */
    struct range range;
    uint64_t stride; /* the most events that a sample stands for */
    bool coarse;     /* from the descriptors alone: totals, with no categories or phases */
    bool aligned;    /* to another run, whose positions it has */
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
/* Moves the samples of another run of the same job to where `model` is in the same iteration and phase. Those that
 * it has no place for are dropped. */
void curve_align(struct curve *curve, const struct curve *model);
