/* When one rank dies, the others fail in a collective or are stopped by the launcher, often within milliseconds. */
#include "analyze/measure/ranks/cluster.h"

#include "analyze/replay/ending.h"
#include "formats/base/words.h"

#include <signal.h>

/* An end is noticed late, by a launcher that polls or after a slow exit. Within this, how a rank ended decides. */
enum { SAME_TIME_MICROSECONDS = 5000000 };

/* From the likeliest victim to the surest cause. Among equals, time decides. */
enum blame { BLAME_NONE, BLAME_VICTIM, BLAME_SILENT, BLAME_OWN, BLAME_MEMORY };

/* What PyTorch raises in a rank whose peer is gone. */
static const char backend_errors[] = " RuntimeError DistBackendError DistNetworkError DistStoreError ";

/* Asked only beside a rank that failed, when one with no word of its end cannot be running still. */
static enum blame blame_of(const struct ending *ending) {
    if (!ending->failed) return ending->kind == ENDING_EXIT ? BLAME_NONE : BLAME_SILENT;
    if (ending->outcome == OUTCOME_FATAL) return BLAME_MEMORY;
    if (ending->exception) return word_is_among(ending->exception, backend_errors) ? BLAME_VICTIM : BLAME_OWN;
    /* The launcher stops the others with SIGTERM, and NCCL's watchdog aborts those who wait. */
    return ending_is_signal(ending, SIGTERM) || ending_is_signal(ending, SIGABRT) ? BLAME_VICTIM : BLAME_OWN;
}

static bool is_likelier(const struct ending *a, const struct ending *b) {
    return blame_of(a) != blame_of(b) ? blame_of(a) > blame_of(b) : a->time < b->time;
}

const struct process *cluster_first_failure(const struct run *run, int attempt) {
    bool any = false, explained = false;
    ending_prepare(run->processes.items, run->processes.count);
    array_each (process, &run->processes) {
        any |= (*process)->attempt == attempt && ending_of(*process)->failed;
        explained |= (*process)->attempt == attempt && blame_of(ending_of(*process)) >= BLAME_OWN;
    }
    ARRAY(const struct process *) suspects = {0};
    uint64_t earliest = UINT64_MAX;
    array_each (process, &run->processes) {
        enum blame blame = any && (*process)->attempt == attempt ? blame_of(ending_of(*process)) : BLAME_NONE;
        /* A rank also falls silent when it waits in a collective, so that counts only for want of a better cause. */
        if (!blame || (blame == BLAME_SILENT && explained)) continue;
        *array_push(&suspects) = *process;
        earliest = MINIMUM(earliest, ending_of(*process)->time);
    }
    const struct process *first = NULL;
    array_each (next, &suspects) {
        if (ending_of(*next)->time - earliest > SAME_TIME_MICROSECONDS) continue;
        if (!first || is_likelier(ending_of(*next), ending_of(first))) first = *next;
    }
    array_clear(&suspects);
    return first;
}

struct numbers cluster_followers(const struct process *first) {
    struct numbers ranks = {0};
    array_each (other, &first->run->processes) {
        if (*other != first && (*other)->attempt == first->attempt && blame_of(ending_of(*other)))
            *array_push(&ranks) = (*other)->rank;
    }
    return ranks;
}
