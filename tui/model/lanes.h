/* When each rank of a pipeline ran which microbatch, on the clock of the rank on screen. */
#pragma once

#include "tui/model/task.h"

enum { LANES_MOST = 16 };

struct stint {
    int64_t start, end;
    uint32_t microbatch;
    char letter; /* F, B, W for the weights' backward, L for the loss, or E for evaluation */
};

struct lane {
    int rank;
    ARRAY(struct stint) stints; /* by time */
};

/* Only so many stints are held, which reach from `first` to `last`. */
struct lanes {
    ARRAY(struct lane) lanes; /* the ranks nearest to the one on screen */
    uint64_t first, last;
};

/* Makes struct lanes, from the order's `time` on. */
extern const struct task_kind lanes_kind;

/* The one that fills most of that time, or NULL. */
const struct stint *lane_stint(const struct lane *lane, int64_t start, int64_t end);
