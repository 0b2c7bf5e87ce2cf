/* Why an allocation failed. */
#pragma once

#include "analyze/explain/room.h"
#include "analyze/explain/segment_map.h"
#include "analyze/explain/walker.h"
#include "analyze/report/report.h"

enum verdict { VERDICT_LIVE, VERDICT_FRAGMENTATION, VERDICT_OUTSIDE };
enum outcome { OUTCOME_UNKNOWN, OUTCOME_CAUGHT, OUTCOME_FATAL };

/* A size that is signed is -1 if the input cannot tell. */
struct diagnosis {
    const struct failure *failure;
    enum verdict verdict;
    enum outcome outcome;
    uint64_t requested, allocated;
    int64_t reserved, capacity, device_free;
    int64_t outside;      /* held on the device by anything but this allocator */
    int64_t others;       /* of that, by other processes */
    int64_t largest_free; /* in the cache */
    int64_t usable_free;  /* the largest that this request could take: of its pool and stream */
    int64_t needed;       /* what the allocator asked the device for */
    int64_t shortfall;    /* with this much more, the request would have been served */
    uint64_t limit;       /* set_per_process_memory_fraction's, where that is what stopped it; or 0 */
    bool expandable;
    struct device_reading reading;
    struct segment_map map;
};

/* Goes through one process's failures, in order. */
struct examiner {
    struct walker walker;
    struct device_readings readings;
};

struct examiner examiner_start(const struct process *process);
void examiner_clear(struct examiner *examiner);

/* Returns the failure's moment, which is valid until the next. Release the diagnosis with diagnosis_clear(). */
const struct moment *diagnosis_make(struct diagnosis *diagnosis, struct examiner *examiner,
                                    const struct failure *failure);
void diagnosis_clear(struct diagnosis *diagnosis);
const char *verdict_name(enum verdict verdict);
/* Whether the run went on after it. `failure` may be any survey's. */
enum outcome failure_outcome(const struct process *process, const struct failure *failure);

/* What people are told. The caller frees each. */
char *diagnosis_title(const struct diagnosis *diagnosis, enum unit unit);
char *diagnosis_evidence(const struct diagnosis *diagnosis, enum unit unit);
char *diagnosis_change(const struct diagnosis *diagnosis);
