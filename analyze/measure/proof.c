#include "analyze/measure/proof.h"

#include "analyze/findings/findings.h"
#include "analyze/measure/blind_spot.h"
#include "analyze/measure/host/kill.h"
#include "analyze/measure/out_of_memory.h"
#include "analyze/measure/ranks/cluster.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"
#include "formats/import/words.h"

#include <inttypes.h>

/* Under these, no allocated figure is too low. */
static const char harmless_doubts[] = " inexact.frees inexact.addresses inexact.backend ";

static struct gap gap_of(bool is_failure, const char *format, ...) __attribute__((format(printf, 2, 3)));

static struct gap gap_of(bool is_failure, const char *format, ...) {
    struct gap gap = {.is_failure = is_failure};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(gap.reason.text, sizeof gap.reason.text, format, arguments);
    va_end(arguments);
    return gap;
}

static struct gap missing_ranks(const struct run *run) {
    struct document said = {0};
    struct gap gap = {0};
    cluster_warn_missing(run, &said);
    if (said.items.count)
        gap = gap_of(false, "%s Give every host's trace, or check one --rank.", said.items.items[0].text);
    document_clear(&said);
    int next = 0; /* dumps do not say how many ranks there were, but a hole among them shows */
    array_each (process, &run->processes) {
        if ((*process)->rank > next && !gap_exists(&gap))
            gap = gap_of(false, "There is no trace here of rank %d. Give every rank's, or check one --rank.", next);
        next = (*process)->rank + 1;
    }
    return gap;
}

/* Pools and loaders end their workers by signals, which is no failure. */
static bool helper_failed(const struct process *helper) {
    return !catalog_fact(helper->catalog, FACT_WORKER) && process_ended_badly(helper) &&
           strcmp(process_ended(helper), "signal 15") != 0 && strcmp(process_ended(helper), "signal 9") != 0;
}

struct gap proof_of_run(const struct request *request) {
    const struct run *run = request->run;
    array_each (file, &run->files) {
        struct trace_damage damage = trace_reader_damage(file->reader);
        if (damage.skipped_bytes || damage.bad_chunks)
            return gap_of(false, "%s is damaged, so a part of the run is missing.", file->path);
        if (damage.unfinished || damage.torn_bytes)
            return gap_of(false, "%s was cut short or is still being written, so the end of the run is missing.",
                          file->path);
        if (!trace_reader_process_count(file->reader))
            return gap_of(false, "%s holds no process that used PyTorch.", file->path);
    }
    if (request->rank != ANY || request->attempt != ANY) return (struct gap){0};
    array_each (helper, &run->helpers) {
        if (helper_failed(*helper))
            return gap_of(true, "Another process of the job %s, so the job may not have reached its peak.",
                          phrase_ending(*helper).text);
    }
    return missing_ranks(run);
}

static struct gap bad_ending(const struct process *process) {
    const struct catalog *catalog = process->catalog;
    const struct survey *survey = survey_of(process);
    enum outcome outcome =
        survey->failures.count ? failure_outcome(process, array_last(&survey->failures)) : OUTCOME_CAUGHT;
    if (outcome == OUTCOME_FATAL || kill_ended(process))
        return gap_of(true, "The run %s, so its real peak is unknown. `memreport oom` explains.",
                      outcome == OUTCOME_FATAL ? "ran out of memory" : "was killed");
    if (process_ended_badly(process))
        return gap_of(true, "The run %s, so it may not have reached its peak.", phrase_ending(process).text);
    if (outcome == OUTCOME_UNKNOWN)
        return gap_of(false, "The run ran out of memory, and nothing shows that it went on. `memreport oom` explains.");
    bool needs_ending = !catalog_fact(catalog, FACT_STOPPED) && !catalog_fact(catalog, FACT_ORIGIN) &&
                        !catalog_fact(catalog, FACT_PREDICTED);
    if (needs_ending && !catalog_fact(catalog, FACT_ENDED))
        return gap_of(false, "The trace does not say how the run ended, so it may not have reached its peak.");
    return (struct gap){0};
}

static struct gap missing_events(const struct process *process) {
    if (process_unseen(process)) return gap_of(false, "%s", process_unseen(process));
    if (survey_of(process)->lost_events)
        return gap_of(false, "%" PRIu64 " events were lost, and the peak may be among them.",
                      survey_of(process)->lost_events);
    array_each (fact, &process->catalog->facts) {
        bool is_doubt = text_starts_with(fact->key, FACT_INEXACT_PREFIX) && !word_is_among(fact->key, harmless_doubts);
        if (*fact->value && (is_doubt || !strcmp(fact->key, FACT_WARNING_PREFIX "cut") ||
                             !strcmp(fact->key, FACT_WARNING_PREFIX "device")))
            return gap_of(false, "%s", fact->value);
    }
    if (!process_uses(process, process_main_device(process)))
        return gap_of(false, "No tensor was allocated while the run was recorded.");
    return (struct gap){0};
}

struct gap proof_of_process(const struct process *process) {
    struct gap ending = bad_ending(process), events = missing_events(process);
    return ending.is_failure || !gap_exists(&events) ? ending : events;
}

/* memcap.record() covers the part that the user chose, however much was live before it. A dump's history is only what
 * its ring still held. */
struct gap proof_of_peak(const struct scope *scope) {
    struct gap gap = proof_of_process(scope->process);
    if (gap_exists(&gap) || !catalog_fact(scope->process->catalog, FACT_ORIGIN)) return gap;
    enum blind_spot spot = blind_spot_of(scope);
    return spot ? gap_of(false, "%s", blind_spot_words(scope, spot).text) : gap;
}
