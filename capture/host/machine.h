/* The memory that a process has to fit in: its cgroup's (version 1 or 2) and the host's. -1 is unknown. */
#pragma once

#include "formats/event/record.h"

#include <limits.h>
#include <sys/types.h>

struct cgroup {
    int version;        /* 0 where there is no memory controller to be seen */
    char own[PATH_MAX]; /* the innermost folder that has one */
    char
        limited[PATH_MAX]; /* that one or the ancestor with the lowest limit, as Slurm limits a job and not its steps */
};

void cgroup_of_process(pid_t pid, struct cgroup *cgroup);
/* The same, from the texts of /proc/PID/cgroup and /proc/self/mountinfo. */
void cgroup_locate(const char *memberships, const char *mounts, struct cgroup *cgroup);

struct machine {
    int64_t host_total, host_available, host_oom_kills;
    int64_t cgroup_limit; /* -1 too where there is none below the host's memory */
    int64_t cgroup_usage, cgroup_oom_kills;
    int64_t cgroup_cache; /* the part of the usage that is cached files, which the kernel drops before it kills */
};

enum { MACHINE_FIELDS = 7 };

void machine_read(const struct cgroup *cgroup, struct machine *machine);
/* Writes the known figures as a record's fields, and returns how many. */
size_t machine_fields(const struct machine *machine, struct record_field *fields);

/* The share of the tighter of the two limits that cannot be reclaimed, from 0 to 1. */
double machine_fullness(const struct machine *machine);
/* A much cheaper look at the cgroup alone, cached files included: how much of `limit` is in use. */
double cgroup_rough_fullness(const struct cgroup *cgroup, int64_t limit);
