/* The run as a whole: which of its ranks and hosts have no trace, and which rank failed first. */
#pragma once

#include "analyze/replay/run.h"

struct numbers {
    int *items;
    size_t count, capacity;
};

struct host_names {
    char **items;
    size_t count, capacity;
};

struct missing {
    int world; /* the job's number of ranks; 0 for dumps, among which only a hole shows */
    struct numbers ranks;
    struct numbers nodes;    /* those of which every rank is missing */
    struct host_names hosts; /* one for each of those, where Slurm's list tells; or none */
    const char *master;      /* node 0's address, or NULL */
};

struct missing missing_of(const struct run *run);
void missing_clear(struct missing *missing);

/* Expands Slurm's "gpu[01-03,07],login". False if it is malformed or absurdly long. Clear `names` either way. */
bool host_names_parse(const char *text, struct host_names *names);
void host_names_clear(struct host_names *names);

/* The process whose failure began the end of that attempt, or NULL if none failed. */
const struct process *cluster_first_failure(const struct run *run, int attempt);
/* The other ranks of its attempt that failed or fell silent. Release them with array_clear(). */
struct numbers cluster_followers(const struct process *first);
