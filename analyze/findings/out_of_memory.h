/* What people are told about a failed allocation. The caller frees each. */
#pragma once

#include "analyze/measure/out_of_memory.h"
#include "formats/base/units.h"

char *diagnosis_title(const struct diagnosis *diagnosis, enum unit unit);
char *diagnosis_evidence(const struct diagnosis *diagnosis, enum unit unit);
char *diagnosis_change(const struct diagnosis *diagnosis);
