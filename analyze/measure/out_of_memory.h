/* Why an allocation failed. */
#pragma once

#include "analyze/allocator/in_force.h"
#include "analyze/allocator/segment_map.h"
#include "analyze/measure/capacity.h"
#include "analyze/measure/rest_of_run.h"
#include "analyze/replay/ending.h"
#include "analyze/replay/scope.h"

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
    const struct moment *moment; /* these two are the examiner's, and valid until its next diagnosis */
    const struct segment_map *map;
};

/* The most that tensors could have taken, cache included, as things stood; or -1. */
int64_t diagnosis_room(const struct diagnosis *diagnosis);

/* Goes through a scope's failures, quickest in order. */
struct examiner {
    ARRAY(const struct failure *) failures; /* those of its device that the program saw: see replay/retries.h */
    const struct process *process;
    struct replay *replay;
    struct device_readings readings;
    struct segment_map map;
};

struct examiner examiner_start(const struct scope *scope);
void examiner_clear(struct examiner *examiner);
struct diagnosis examiner_diagnose(struct examiner *examiner, const struct failure *failure);

const char *verdict_name(enum verdict verdict);
