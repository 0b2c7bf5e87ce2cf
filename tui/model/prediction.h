/* A second curve, to draw over the recorded one: a what-if's, or another trace's. */
#pragma once

#include "analyze/measure/timeline.h"
#include "tui/model/task.h"

struct predicted_curve {
    struct curve *curve; /* in the recorded run's positions and times; NULL where `error` says why */
    struct error error;
    bool predicted; /* and not a second recording */
    uint64_t peak_allocated, peak_reserved, peak_categories[CATEGORY_COUNT];
    struct document notes; /* sentences: what was changed, and what casts doubt */
};

/* Makes a struct predicted_curve. The order's `text` is the options of `memreport whatif`, or the path of a trace. */
extern const struct task_kind prediction_kind;
