/* Why an allocation failed. */
#pragma once

#include "analyze/allocator/in_force.h"
#include "analyze/allocator/segment_map.h"
#include "analyze/measure/capacity.h"
#include "analyze/measure/rest_of_run.h"
#include "analyze/replay/ending.h"

enum verdict { VERDICT_LIVE, VERDICT_FRAGMENTATION, VERDICT_OUTSIDE, VERDICT_LIMIT, VERDICT_POOL };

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
    uint64_t recoverable; /* of `outside`, what somebody could give back */
    uint64_t pooled;      /* the private pools' segments, and what is free in them */
    uint64_t pooled_free;
    bool capped; /* a cap stopped it before the device was asked; `in_force.limit` has its size, if known */
    struct in_force in_force;
    struct rest_of_run rest;
    struct device_reading reading;
    struct segment_map map;
};

/* The most that tensors could have taken, cache included, as things stood; or -1. */
int64_t diagnosis_room(const struct diagnosis *diagnosis);

/* Goes through one process's failures, in order. */
struct examiner {
    const struct process *process;
    struct replay *replay;
    struct device_readings readings;
    struct in_force stated; /* at the last one */
    struct map retried;     /* the positions of those that are no trouble: see replay/retries.h */
};

struct examiner examiner_start(const struct process *process);
void examiner_clear(struct examiner *examiner);

/* Whether it is one of this device's, and one that the program saw. */
bool examiner_takes(const struct examiner *examiner, const struct failure *failure, unsigned device);
/* Returns the failure's moment, which is valid until the next. Release the diagnosis with diagnosis_clear(). */
const struct moment *diagnosis_make(struct diagnosis *diagnosis, struct examiner *examiner,
                                    const struct failure *failure);
void diagnosis_clear(struct diagnosis *diagnosis);
const char *verdict_name(enum verdict verdict);
