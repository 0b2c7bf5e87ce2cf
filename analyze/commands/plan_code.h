/* A plan as flags for `memreport whatif`, and as lines of PyTorch. The caller frees them. */
#pragma once

#include "analyze/predict/search.h"

char *plan_flags(const struct plan *plan);
char *plan_code(const struct plan *plan);
