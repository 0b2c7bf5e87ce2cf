/* The first iteration's peak, and that of the ones after it. */
#pragma once

#include "analyze/replay/survey.h"

/* Each is 0 if unknown, as `later` is unless a second iteration was completed. */
struct steady_peaks {
    uint64_t first, later;
};

/* From a survey, and the levels of one of its devices. */
struct steady_peaks steady_peaks_of(const struct survey *survey, const struct device_survey *levels);
/* With no survey: it replays the first two iterations, if they are short, and trusts descriptors for the rest. */
struct steady_peaks steady_peaks_quickly(const struct process *process, unsigned device);
/* Whether one is so far above the other that either alone would mislead. */
bool steady_peaks_differ(struct steady_peaks peaks);
