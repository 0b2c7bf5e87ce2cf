/* Keeps up with some processes and all their descendants, and reads their sizes within a budget of CPU time. */
#pragma once

#include "capture/host/proc.h"
#include "formats/base/map.h"

struct member {
    pid_t pid;
    uint64_t inode;
    struct proc_status status;
    struct proc_sizes sizes;
    double cpu_percent;        /* since the last census, or since it started */
    struct proc_own_sizes own; /* the latest reading, or -1 */
    double read_at;            /* when that was tried, in seconds since boot, or 0 */
    bool is_counted;           /* it is a root or descends from one, so the figures above are filled in */
    bool is_fresh;             /* `own` is of this census */
};

/* Zeroed is empty. */
struct census {
    ARRAY(struct member) members; /* every process of the host, but ours */
    struct map indices;           /* from an id to 1 + its index */
    double taken_at;
    double credit; /* CPU seconds that may go on reading PSS */
};

void census_take(struct census *census, const pid_t *roots, size_t root_count);
void census_clear(struct census *census);
/* NULL unless it is counted. */
const struct member *census_find(const struct census *census, pid_t pid);
bool census_descends_from(const struct census *census, const struct member *member, pid_t ancestor);
