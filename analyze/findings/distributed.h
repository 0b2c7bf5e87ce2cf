/* Ways in which a distributed job wastes memory. A healthy run has none. */
#pragma once

#include "analyze/report/report.h"

#include "analyze/measure/ranks/sharding.h"
#include "analyze/measure/ranks/stages.h"

struct distributed_finding {
    /* "fsdp_one_unit", "fsdp_one_shard", "fsdp_full_gradients", "fsdp_not_resharded", "fsdp_set_up",
     * "pipeline_kept_outputs" or "foreign_device" */
    const char *name;
    struct origin origin;
    uint64_t bytes;     /* what is held for that reason: the most that mending it could save */
    char problem[1024]; /* both are whole sentences */
    const char *remedy;
};

/* Zeroed is empty; release with array_clear(). Each function below adds to it. */
struct distributed_findings {
    struct distributed_finding *items;
    size_t count, capacity;
};

/* All of those below, for one device of one rank. It replays only a rank that has something to find. */
void distributed_findings(const struct request *request, const struct scope *scope, struct distributed_findings *found);

void findings_of_sharding(const struct request *request, const struct scope *scope, const struct sharding *sharding,
                          struct distributed_findings *found);
void findings_of_stage(const struct request *request, const struct scope *scope, const struct stage *stage,
                       struct distributed_findings *found);
void findings_of_placement(const struct request *request, const struct scope *scope,
                           struct distributed_findings *found);

extern const struct table_spec findings_table;
/* Data formats get a row for each. People get the sentences of the largest of each kind. */
void findings_show(const struct distributed_findings *found, struct document *document);
