/* The run as a whole: which of its hosts have no trace, and which rank failed first. */
#pragma once

#include "analyze/report/report.h"

/* Warns of ranks that the job had and the traces lack, and names their hosts where the launcher knew them. */
void cluster_warn_missing(const struct run *run, struct document *document);
/* The process whose failure began the end of that attempt, or NULL if none failed. */
const struct process *cluster_first_failure(const struct run *run, int attempt);
/* For each attempt of several ranks that the request allows: who that was, where, and who followed. */
void cluster_say_failures(const struct request *request, struct document *document);

struct host_names {
    char **items;
    size_t count, capacity;
};

/* Expands Slurm's "gpu[01-03,07],login". False if it is malformed or absurdly long. Clear `names` either way. */
bool host_names_parse(const char *text, struct host_names *names);
void host_names_clear(struct host_names *names);
