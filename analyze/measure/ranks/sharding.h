/* What FSDP did on one rank: its units, their collectives, and what stayed unsharded. */
#pragma once

#include "analyze/replay/scope.h"

enum collective { COLLECTIVE_ALL_GATHER, COLLECTIVE_REDUCE_SCATTER, COLLECTIVE_COUNT };

struct traffic {
    uint64_t calls, bytes, largest; /* bytes are those of the unsharded side */
};

struct sharded_unit {
    uint32_t node;
    uint32_t shards, replicas; /* 0 if unknown */
    bool offloaded;
    uint64_t parameter_bytes;    /* unsharded */
    uint64_t sharded, unsharded; /* parameters, gradients and optimizer state together */
    struct traffic traffic[COLLECTIVE_COUNT];
};

struct sharding {
    ARRAY(struct sharded_unit) units; /* in the order of the tree; none if the rank has no FSDP */
    struct sharded_unit total;        /* sums, but for `shards`, `replicas` and `largest`, which are the highest */
    bool measured;                    /* the sizes are known, which they are not for an imported trace */
    uint64_t parameters_kept;         /* the most unsharded parameters that were live when a backward pass began */
    uint64_t gradients_kept;          /* the most unsharded gradients that were live when one ended */
};

void sharding_measure(struct sharding *sharding, const struct scope *scope);
void sharding_clear(struct sharding *sharding);

/* The unit with the largest all-gather, or NULL if there was none. */
const struct sharded_unit *sharding_largest(const struct sharding *sharding);
/* The bytes of FSDP's four categories at the peak. */
uint64_t sharding_unsharded_at_peak(const struct scope *scope);
