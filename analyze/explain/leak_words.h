/* What people are told about leaks. */
#pragma once

#include "analyze/explain/findings.h"
#include "analyze/explain/growth.h"

/* Appends a finding, with no saving, for each cause that the leaks have. */
void leak_findings(struct findings *findings, const struct growth *growth, const struct scope *scope, enum unit unit);
/* The cause, for a table. */
const char *leak_cause_words(enum leak_cause cause);
