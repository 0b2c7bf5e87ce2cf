/* Whether a process was killed because its host or cgroup ran out of memory. */
#pragma once

#include "analyze/measure/host/samples.h"
#include "analyze/replay/ending.h"

struct kill {
    bool sampled; /* the next two are known */
    /* The fullest of the last samples: by the very last, the dying process may have given its memory back. */
    struct host_sample sample; /* with no `workers` */
    struct host_pressure pressure;
    bool near;      /* that was close to the limit */
    bool confirmed; /* the kernel counted an out-of-memory kill as the process died */
};

/* For a process that was killed, or whose worker was. */
struct kill kill_of(const struct process *process);
/* Whether it failed just after the kernel killed another process for memory, such as its DataLoader's worker. */
bool kill_took_worker(const struct process *process);
