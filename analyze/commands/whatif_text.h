/* A prediction's limits, in words. */
#pragma once

#include "analyze/predict/prediction.h"
#include "analyze/report/phrases.h"

/* "other processes hold 4 GiB of it", and the same of a cap. */
struct phrase prediction_crowding(const struct request *request, const struct recorded_process *source);
/* Why the complete iterations do not stand for the one that the run died in. */
struct phrase prediction_death(const struct request *request, const struct recorded_process *source);
/* What the reader should know of how it was made. */
void prediction_notes(const struct request *request, const struct recorded_run *recording,
                      const struct settings *settings, struct document *document);
