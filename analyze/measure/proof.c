#include "analyze/measure/proof.h"

#include "analyze/measure/ranks/cluster.h"
#include "analyze/replay/ending.h"
#include "formats/base/text.h"
#include "formats/base/words.h"
#include "formats/event/facts.h"

#include <signal.h>

/* Under these, no allocated figure is too low. */
static const char harmless_doubts[] = " inexact.frees inexact.addresses inexact.backend ";

/* Pools and loaders end their workers by signals, which is no failure. */
static bool helper_failed(const struct process *helper) {
    const struct ending *ending = ending_of(helper);
    return !catalog_fact(helper->catalog, FACT_WORKER) && ending->failed && !ending_is_signal(ending, SIGTERM) &&
           !ending_is_signal(ending, SIGKILL);
}

struct gap proof_of_run(const struct run *run, bool whole_job) {
    array_each (file, &run->files) {
        trace_reader_verify(file->reader);
        struct trace_damage damage = trace_reader_damage(file->reader);
        if (damage.skipped_bytes || damage.bad_chunks) return (struct gap){GAP_DAMAGED, .text = file->path};
        if (damage.unfinished || damage.torn_bytes) return (struct gap){GAP_CUT_SHORT, .text = file->path};
        if (!trace_reader_process_count(file->reader)) return (struct gap){GAP_NO_PROCESS, .text = file->path};
    }
    if (!whole_job) return (struct gap){0};
    array_each (helper, &run->helpers) {
        if (helper_failed(*helper)) return (struct gap){GAP_HELPER_FAILED, *helper};
    }
    struct missing missing = missing_of(run);
    struct gap gap = {0};
    if (missing.ranks.count) gap = (struct gap){GAP_MISSING_RANKS, run->processes.items[0]};
    missing_clear(&missing);
    return gap;
}

struct gap proof_of_process(const struct process *process) {
    const struct catalog *catalog = process->catalog;
    const struct ending *ending = ending_of(process);
    if (ending->failed || ending->outcome == OUTCOME_FATAL) return (struct gap){GAP_FAILED, process};
    if (process_unseen(process)) return (struct gap){GAP_WARNING, .text = process_unseen(process)};
    if (survey_of(process)->lost_events) return (struct gap){GAP_LOST_EVENTS, process};
    array_each (fact, &catalog->facts) {
        bool is_doubt = text_starts_with(fact->key, FACT_INEXACT_PREFIX) && !word_is_among(fact->key, harmless_doubts);
        if (*fact->value && (is_doubt || !strcmp(fact->key, FACT_WARNING_PREFIX "cut") ||
                             !strcmp(fact->key, FACT_WARNING_PREFIX "device")))
            return (struct gap){GAP_WARNING, .text = fact->value};
    }
    if (!process_uses(process, process_main_device(process))) return (struct gap){GAP_NO_TENSOR, process};
    if (ending->outcome == OUTCOME_UNKNOWN) return (struct gap){GAP_UNKNOWN_OUTCOME, process};
    bool needs_ending = !catalog_fact(catalog, FACT_ORIGIN) && !catalog_fact(catalog, FACT_PREDICTED);
    return (struct gap){needs_ending && ending->kind == ENDING_UNKNOWN ? GAP_NO_ENDING : GAP_NONE, process};
}

/* memcap.record() covers the part that the user chose, however much was live before it. A dump's history is only what
 * its ring still held. */
struct gap proof_of_peak(const struct scope *scope) {
    struct gap gap = proof_of_process(scope->process);
    if (!gap.kind && catalog_fact(scope->process->catalog, FACT_ORIGIN) && blind_spot_of(scope))
        return (struct gap){GAP_BLIND_SPOT, .scope = scope};
    return gap;
}
