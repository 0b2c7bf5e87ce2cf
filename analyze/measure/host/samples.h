/* What memcap sampled of the host's memory. It needs no replay. Sizes are bytes, and any figure is -1 if unknown. */
#pragma once

#include "analyze/replay/run.h"

/* The memory that the process had to fit in. */
struct host_machine {
    int64_t total, available;
    int64_t cgroup_limit, cgroup_usage;
    int64_t cgroup_cache;                /* the part of the usage that the kernel can drop */
    int64_t oom_kills, cgroup_oom_kills; /* running counts of the kernel's out-of-memory kills */
};

/* Any descendant of the process. */
struct host_worker {
    int pid;
    int64_t started; /* with the id, tells it from any other */
    char name[32];
    double cpu_percent;
    int64_t rss, shared;
    int64_t touched;                           /* a page for each minor fault so far */
    int64_t pss, private_bytes, private_dirty; /* slow to read, so only some samples have them */
};

struct host_sample {
    uint64_t time, position; /* on the events' clock, and among them */
    double cpu_percent, mem_percent;
    int64_t rss, vms, shared;
    int64_t peak_rss;                        /* the highest so far, between samples too */
    int64_t rss_total, vms_total, pss_total; /* with its workers; PSS is carried forward between readings */
    double child_cpu_percent, child_mem_percent;
    int64_t child_count;
    struct host_machine machine;
    const struct host_worker *workers; /* valid during the visit */
    size_t worker_count;
};

/* Calls `visit` for each sample, in order of time, until it returns false. */
void host_samples_each(const struct process *process, bool (*visit)(const struct host_sample *sample, void *context),
                       void *context);

/* What the kernel cannot reclaim, against the limit that is nearer to being met. */
struct host_pressure {
    int64_t used, limit;
    bool is_cgroup; /* and not the host's memory */
};

struct host_pressure host_pressure_of(const struct host_machine *machine);

struct host_ending {
    bool has_sample;
    struct host_sample last; /* with no `workers` */
    /* How many processes the kernel killed for memory between the last samples and this one's death. */
    int64_t oom_kills, cgroup_oom_kills;
};

struct host_ending host_ending_of(const struct process *process);

/* The host's count also rises for a kill in some other container, so it speaks only where the cgroup has none. */
static inline bool host_ending_has_kill(const struct host_ending *ending) {
    return (ending->cgroup_oom_kills < 0 ? ending->oom_kills : ending->cgroup_oom_kills) > 0;
}
