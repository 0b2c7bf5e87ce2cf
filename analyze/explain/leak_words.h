/* What people are told about leaks. */
#pragma once

#include "analyze/explain/findings.h"
#include "analyze/explain/growth.h"

/* One finding, with no saving, for all the leaks of one cause. Returns false if there are none. */
bool leak_finding(const struct growth *growth, const struct scope *scope, enum leak_cause cause, enum unit unit,
                  struct finding *finding);
/* The cause, for a table. */
const char *leak_cause_words(enum leak_cause cause);
