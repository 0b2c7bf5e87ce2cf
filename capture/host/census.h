/* Keeps up with some processes and all their descendants, and reads their sizes within a budget of CPU time. */
#pragma once

#include "capture/host/proc.h"
#include "formats/base/map.h"

/* The sizes that are slow to read, and how the process stood when they were. */
struct reading {
    struct proc_own_sizes sizes; /* -1 if they could not be read */
    double time;                 /* in seconds since boot */
    int64_t anonymous, touched;
    bool is_valid; /* there has been one since a relative that shares its pages came or went */
    bool is_fresh; /* it is of this census */
};

struct member {
    pid_t pid;
    uint64_t inode;
    struct proc_status status;
    bool is_root;
    bool is_counted; /* it is a root or descends from one, so the rest is filled in */
    struct proc_sizes sizes;
    double cpu_percent; /* since the last census, or since it started */
    struct reading reading;
};

/* Zeroed is empty. */
struct host_census {
    ARRAY(struct member) members; /* every process of the host, but ours */
    struct map indices;           /* from an id to 1 + its index */
    double taken_at;
    double credit; /* CPU seconds that may go on reading PSS */
};

void census_take(struct host_census *census, const pid_t *roots, size_t root_count);
void census_clear(struct host_census *census);
/* NULL unless it is counted. */
const struct member *census_find(const struct host_census *census, pid_t pid);
bool census_descends_from(const struct host_census *census, const struct member *member, pid_t ancestor);
/* Its latest reading, carried forward by what it has allocated or freed since; or -1. */
int64_t member_pss(const struct member *member);
