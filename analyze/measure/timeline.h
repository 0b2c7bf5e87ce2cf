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

/* The positions that the process has. */
struct range process_range(const struct process *process);

/* With no replay. */
struct curve *curve_outline(const struct process *process, unsigned device);
/* Replays the range, into about `most` samples or fewer. */
struct curve *curve_create(const struct process *process, unsigned device, struct range range, size_t most);
/* The whole run, on several cores. Cancelling `progress`, which may be NULL, cuts it short. */
struct curve *curve_overview(const struct process *process, unsigned device, struct progress *progress);
void curve_destroy(struct curve *curve);
/* Stands where the device first peaks, having replayed only the chunk that says it holds the peak. */
struct replay *timeline_open_at_peak(const struct process *process, unsigned device);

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

/* The stretch of a run that is shown, and how it is cut into columns. A place is a position or a time. */
struct window {
    uint64_t first, span; /* `span` is at least 1 */
    bool by_time;
    int columns; /* at least 1 */
};

/* What one column shows. */
struct slot {
    const struct sample *sample; /* its highest; or NULL before the first, and where events are missing */
    uint64_t reserved;
    bool carried; /* nothing happens in it, so the sample is an earlier one */
};

/* Where a column begins; `columns` gives the end. Where there are fewer places than columns, neighbours share one. */
uint64_t window_start(const struct window *window, int column);
uint64_t window_end(const struct window *window, int column);
static inline bool window_contains(const struct window *window, uint64_t place) {
    return place >= window->first && place - window->first < window->span;
}

/* For a place that it contains. */
int window_column(const struct window *window, uint64_t place);
/* The column, or -1 where it is out of sight. */
int window_find(const struct window *window, const struct instant *instant);
struct slot window_slot(const struct window *window, const struct curve *curve, int column);

/* Its highest moment. `reserved` is the column's own highest, and where events are missing all levels are 0. */
struct timeline_column {
    struct levels levels;
    struct instant instant;
};

/* A curve cut into the columns of a picture. Only at the peak are the categories right to the byte. */
struct timeline {
    struct timeline_column columns[TIMELINE_COLUMNS];
    struct window window; /* by time, unless the trace has no times, or too few */
    size_t peak;          /* its column */
    uint64_t highest;     /* allocated or reserved */
};

/* `range` must hold the scope's peak. The caller frees it. */
struct timeline *timeline_create(const struct scope *scope, struct range range);

/* From the bottom up: what stays all run comes first, so that what comes and goes shows its own shape. */
extern const enum category stacking_order[CATEGORY_COUNT];
/* The least of 1, 2 and 5 times a power of ten that reaches `value`. */
double axis_round_step(double value);
