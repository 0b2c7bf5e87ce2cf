/* What people are told about leaks. */
#pragma once

#include "analyze/findings/findings.h"
#include "analyze/measure/leaks/growth.h"

/* Appends a finding, with no saving, for each cause that the leaks have. */
void leak_findings(struct findings *findings, const struct growth *growth, const struct scope *scope, enum unit unit);
/* The cause, for a table. */
const char *leak_cause_words(enum leak_cause cause);

/* "8 iterations and 100 evaluation passes". */
struct phrase leak_examined(const struct growth *growth, const struct scope *scope);
/* For growth that was not judged: what is missing and how to record it, in whole sentences. */
struct phrase leak_doubt(const struct growth *growth, const struct scope *scope);
