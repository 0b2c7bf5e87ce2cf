/* What is said of a peak that does not stand for the run. */
#pragma once

#include "analyze/measure/steady.h"
#include "analyze/measure/tuning.h"
#include "analyze/report/report.h"

/* Nothing, unless such a block makes the peak. */
void tuning_say(const struct request *request, const struct process *process, unsigned device,
                const struct tuning *tuning, struct document *document);
/* Nothing, unless they differ much. */
void steady_peaks_say(const struct request *request, const struct process *process, unsigned device,
                      struct steady_peaks peaks, struct document *document);
