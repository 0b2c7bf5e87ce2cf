/* Blocks that an operation takes once, to try its algorithms in, as cuDNN does at the first sight of a shape. Their
 * size follows what is free, so they count in PyTorch's peak, and say nothing of what the run needs. */
#pragma once

#include "analyze/replay/survey.h"

/* Zeroed is none. */
struct tuning {
    struct map blocks; /* their sizes, by birth */
    uint64_t largest;
    uint32_t stack; /* of the largest */
    bool make_peak;
    bool stay_cached; /* the allocator kept the segment of one */
    /* The survey's levels with no such block; only the peaks differ. It borrows `nodes`. Valid if there are blocks. */
    struct device_survey levels;
};

/* Among the events that the survey covers. It replays little of a run that has none. */
void tuning_find(struct tuning *tuning, const struct process *process, const struct survey *survey, unsigned device);
void tuning_clear(struct tuning *tuning);

static inline bool tuning_has(const struct tuning *tuning, uint64_t birth) { return map_get(&tuning->blocks, birth); }

static inline const struct device_survey *tuning_levels(const struct tuning *tuning, const struct survey *survey,
                                                        unsigned device) {
    return tuning->blocks.count ? &tuning->levels : survey->devices[device];
}
