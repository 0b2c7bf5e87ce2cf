#include "analyze/replay/scope.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

struct origin process_origin(const struct process *process, int device) {
    return (struct origin){process->host, process->rank, process->attempt, device};
}

void scope_clear(struct scope *scope) {
    survey_destroy(scope->own_survey);
    scope->survey = scope->own_survey = NULL;
}

static bool has_inexact_fact(const struct catalog *catalog) {
    array_each (fact, &catalog->facts) {
        if (*fact->value && text_starts_with(fact->key, FACT_INEXACT_PREFIX)) return true;
    }
    return catalog_fact(catalog, FACT_PREDICTED);
}

bool scope_is_exact(const struct scope *scope) {
    const struct process *process = scope->process;
    struct trace_damage damage = trace_reader_damage(process->trace->reader);
    return !damage.unfinished && !damage.torn_bytes && !damage.skipped_bytes && !survey_of(process)->lost_events &&
           !scope->levels->disagreements && !has_inexact_fact(process->catalog);
}
