/* When one rank dies, the others fail in a collective or are stopped by the launcher, often within milliseconds. */
#include "analyze/measure/ranks/cluster.h"

#include "analyze/measure/retries.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

/* An end is noticed late, by a launcher that polls or after a slow exit. Within this, how a rank ended decides. */
enum { SAME_TIME_MICROSECONDS = 5000000 };

/* From the likeliest victim to the surest cause. Among equals, time decides. */
enum blame { BLAME_NONE, BLAME_VICTIM, BLAME_SILENT, BLAME_OWN, BLAME_MEMORY };

static bool ended_badly(const struct process *process) {
    const char *ended = catalog_fact(process->catalog, FACT_ENDED);
    return ended ? strcmp(ended, "exit 0") != 0 : catalog_fact(process->catalog, FACT_EXCEPTION) != NULL;
}

/* Asked only beside a rank that ended badly, when one with no word of its end cannot be running still. */
static bool has_failed(const struct process *process) {
    return ended_badly(process) || !catalog_fact(process->catalog, FACT_ENDED);
}

static enum blame blame_of(const struct process *process) {
    const char *ended = process_ended(process), *exception = catalog_fact(process->catalog, FACT_EXCEPTION);
    if (!has_failed(process)) return BLAME_NONE;
    if (!ended_badly(process)) return BLAME_SILENT;
    if (exception && text_ends_with(exception, "OutOfMemoryError")) return BLAME_MEMORY;
    if (exception) {
        bool from_backend = !strcmp(exception, "RuntimeError") || strstr(exception, "DistBackendError") ||
                            strstr(exception, "DistNetworkError") || strstr(exception, "DistStoreError");
        return from_backend ? BLAME_VICTIM : BLAME_OWN;
    }
    /* The launcher stops the others with SIGTERM, and NCCL's watchdog aborts those who wait. */
    return !strcmp(ended, "signal 15") || !strcmp(ended, "signal 6") ? BLAME_VICTIM : BLAME_OWN;
}

static uint64_t end_time(const struct process *process) {
    int64_t time = catalog_fact_integer(process->catalog, FACT_ENDED_TIME, (int64_t)process->trace->last_time);
    return (uint64_t)catalog_fact_integer(process->catalog, FACT_WALL_CLOCK, 0) + (uint64_t)time;
}

const struct process *cluster_first_failure(const struct run *run, int attempt) {
    bool any = false, explained = false;
    array_each (process, &run->processes) {
        any |= (*process)->attempt == attempt && ended_badly(*process);
        explained |= (*process)->attempt == attempt && blame_of(*process) >= BLAME_OWN;
    }
    ARRAY(const struct process *) suspects = {0};
    uint64_t earliest = UINT64_MAX;
    array_each (process, &run->processes) {
        enum blame blame = any && (*process)->attempt == attempt ? blame_of(*process) : BLAME_NONE;
        /* A rank also falls silent when it waits in a collective, so that counts only for want of a better cause. */
        if (!blame || (blame == BLAME_SILENT && explained)) continue;
        *array_push(&suspects) = *process;
        earliest = MINIMUM(earliest, end_time(*process));
    }
    const struct process *first = NULL;
    array_each (next, &suspects) {
        if (end_time(*next) - earliest > SAME_TIME_MICROSECONDS) continue;
        if (!first || blame_of(*next) > blame_of(first) ||
            (blame_of(*next) == blame_of(first) && end_time(*next) < end_time(first)))
            first = *next;
    }
    array_clear(&suspects);
    return first;
}

static void say_failure(const struct request *request, const struct process *first, struct document *document) {
    ARRAY(int) followers = {0};
    bool restarted = false;
    array_each (other, &request->run->processes) {
        restarted |= (*other)->attempt != 0;
        if (*other != first && (*other)->attempt == first->attempt && has_failed(*other))
            *array_push(&followers) = (*other)->rank;
    }
    struct buffer text = {0};
    buffer_print(&text, "Rank %d", first->rank);
    if (first->host) buffer_print(&text, ", on %s,", first->host);
    buffer_print(&text, " died first");
    if (restarted) buffer_print(&text, " in attempt %d", first->attempt);
    buffer_print(&text, ": it %s%s in %s.", phrase_ending(first).text, ended_badly(first) ? "" : ", and fell silent",
                 phrase_instant(first, &survey_of(first)->end).text);
    if (followers.count)
        buffer_print(&text, " Rank%s %s followed.", text_plural(followers.count),
                     phrase_numbers(followers.items, followers.count).text);
    if (process_ran_out(first))
        buffer_print(&text, " It ran out of memory: `memreport oom %s --rank %d` says why.",
                     phrase_traces(request).text, first->rank);
    document_say(document, NULL, SENTENCE_LEAD, "%s", buffer_text(&text));
    buffer_clear(&text);
    array_clear(&followers);
}

void cluster_say_failures(const struct request *request, struct document *document) {
    struct map seen = {0};
    if (request->run->processes.count < 2) return;
    array_each (process, &request->run->processes) {
        int attempt = (*process)->attempt;
        if ((request->attempt != ANY && attempt != request->attempt) || map_put(&seen, (uint64_t)attempt, 1)) continue;
        const struct process *first = cluster_first_failure(request->run, attempt);
        if (first) say_failure(request, first, document);
    }
    map_clear(&seen);
}
