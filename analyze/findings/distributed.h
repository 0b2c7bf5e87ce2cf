/* Ways in which a distributed job wastes memory. A healthy run has none. */
#pragma once

#include "analyze/findings/findings.h"
#include "analyze/measure/ranks/sharding.h"
#include "analyze/measure/ranks/stages.h"

/* Each adds to `found`, for one device of one rank. */
void findings_of_sharding(const struct request *request, const struct scope *scope, const struct sharding *sharding,
                          struct findings *found);
void findings_of_stage(const struct request *request, const struct scope *scope, const struct stage *stage,
                       struct findings *found);
void findings_of_placement(const struct request *request, const struct scope *scope, struct findings *found);

extern const struct table_spec findings_table;
/* Data formats get a row for each. People get the sentences of the largest of each kind. */
void findings_show(const struct findings *found, struct document *document);
