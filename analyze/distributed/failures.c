/* When one rank dies, the others fail in a collective or are stopped by the launcher, often within milliseconds. */
#include "analyze/distributed/cluster.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

/* An end is noticed late, by a launcher that polls or after a slow exit. Within this, how a rank ended decides. */
enum { SAME_TIME_MICROSECONDS = 5000000 };

/* From the surest victim to the surest cause. */
enum blame { BLAME_NONE, BLAME_STOPPED, BLAME_COLLECTIVE, BLAME_ABORTED, BLAME_OWN, BLAME_MEMORY };

static bool ended_badly(const struct process *process) {
    const char *ended = catalog_fact(process->catalog, FACT_ENDED);
    return ended ? strcmp(ended, "exit 0") != 0 : catalog_fact(process->catalog, FACT_EXCEPTION) != NULL;
}

bool cluster_has_failed(const struct process *process) {
    if (catalog_fact(process->catalog, FACT_ENDED) || ended_badly(process)) return ended_badly(process);
    if (catalog_fact(process->catalog, FACT_ORIGIN)) return false;
    /* With no word of its end, it may be running still. Beside a rank that failed, it is not. */
    array_each (other, &process->run->processes) {
        if ((*other)->attempt == process->attempt && ended_badly(*other)) return true;
    }
    return false;
}

static enum blame blame_of(const struct process *process) {
    const char *ended = process_ended(process), *exception = catalog_fact(process->catalog, FACT_EXCEPTION);
    if (!cluster_has_failed(process)) return BLAME_NONE;
    if (exception && text_ends_with(exception, "OutOfMemoryError")) return BLAME_MEMORY;
    if (exception) {
        bool from_backend = !strcmp(exception, "RuntimeError") || strstr(exception, "DistBackendError") ||
                            strstr(exception, "DistNetworkError") || strstr(exception, "DistStoreError");
        return from_backend ? BLAME_COLLECTIVE : BLAME_OWN;
    }
    if (!strcmp(ended, "signal 15")) return BLAME_STOPPED;
    return strcmp(ended, "signal 6") != 0 ? BLAME_OWN : BLAME_ABORTED; /* NCCL's watchdog aborts those who wait */
}

static uint64_t end_time(const struct process *process) {
    int64_t time = catalog_fact_integer(process->catalog, FACT_ENDED_TIME, (int64_t)process->trace->last_time);
    return (uint64_t)catalog_fact_integer(process->catalog, FACT_WALL_CLOCK, 0) + (uint64_t)time;
}

const struct process *cluster_first_failure(const struct run *run, int attempt) {
    const struct process *first = NULL;
    bool any = false;
    uint64_t earliest = UINT64_MAX;
    array_each (process, &run->processes) any |= (*process)->attempt == attempt && ended_badly(*process);
    if (!any) return NULL;
    array_each (process, &run->processes) {
        if ((*process)->attempt == attempt && blame_of(*process)) earliest = MINIMUM(earliest, end_time(*process));
    }
    array_each (next, &run->processes) {
        const struct process *process = *next;
        if (process->attempt != attempt || !blame_of(process) || end_time(process) - earliest > SAME_TIME_MICROSECONDS)
            continue;
        if (!first || blame_of(process) > blame_of(first) ||
            (blame_of(process) == blame_of(first) && end_time(process) < end_time(first)))
            first = process;
    }
    return first;
}
