/* Growth of the host's memory that tensors do not explain. */
#pragma once

#include "analyze/report/report.h"

struct host_growth {
    double rate;          /* of the process's resident memory less its CPU tensors, in bytes a second; 0 if steady */
    double per_iteration; /* the same, for each turn of what repeats */
    const char *each;     /* that, in words: "an iteration" */
    size_t growing_workers;
};

struct host_growth host_growth_of(const struct process *process);
/* Says nothing where nothing grows. `graphs_pile_up` names the likely cause. */
void host_growth_say(const struct request *request, const struct process *process, const struct host_growth *growth,
                     bool graphs_pile_up, struct document *document);
