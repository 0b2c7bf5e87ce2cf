#include "analyze/findings/leak.h"
#include "analyze/report/peaks.h"
#include "analyze/report/phrases.h"
#include "formats/event/facts.h"

/* A prediction needs every module's calls, and weights that are not sharded already. */
static bool is_rewritable(const struct process *process) {
    array_each (node, &process->tree.nodes) {
        if (node->flags & (MODULE_COMPILED | MODULE_FSDP_UNIT)) return false;
    }
    return !catalog_fact(process->catalog, FACT_ORIGIN);
}

/* With little waste to remove, what is left is to trade time or devices for memory. */
static void say_what_is_left(const struct request *request, const struct scope *scope, struct document *document) {
    const uint64_t *categories = scope->levels->peak_categories;
    uint64_t peak = scope->levels->peak_allocated;
    uint64_t model = categories[CATEGORY_PARAMETER] + categories[CATEGORY_GRADIENT] + categories[CATEGORY_OPTIMIZER];
    bool can_predict = is_rewritable(scope->process);
    bool trains = scope->process->trace->flags & CHUNK_HAS_BACKWARD;
    if (categories[CATEGORY_ACTIVATION] > peak / 4 && trains && can_predict)
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "Activations are %s of the peak. `memreport whatif %s --checkpoint uniform` predicts what "
                     "checkpointing would save, and `memreport plan` what fits a budget.",
                     phrase_percent(categories[CATEGORY_ACTIVATION], peak).text, phrase_traces(request).text);
    else if (model > peak / 2)
        document_say(
            document, &scope->origin, SENTENCE_NOTE,
            "Parameters, gradients and optimizer state are %s of the peak, which no change of the batch lowers.%s",
            phrase_percent(model, peak).text,
            can_predict && trains ? " `memreport whatif --shard N` predicts what sharding them would save." : "");
}

static void say_what_was_examined(const struct request *request, const struct scope *scope, struct document *document) {
    struct growth growth;
    growth_find(&growth, scope);
    document_say(document, &scope->origin, SENTENCE_TEXT, "The peak, by category: %s.",
                 phrase_categories(scope->levels->peak_categories, request->render.unit).text);
    document_say(document, &scope->origin, SENTENCE_TEXT, "Looked for: %s%shuge blocks%s. %s%s%s",
                 growth.cause_inferred ? "" : "passes without a backward, leftovers from set-up, ",
                 process_knows_phases(scope->process) ? "the optimizer's temporaries, stale gradients and outputs, "
                                                      : "",
                 scope->levels->has_reserved ? ", and fragmentation" : "",
                 growth.judged ? "No leak shows in " : "It cannot tell whether the run leaks. ",
                 (growth.judged ? leak_examined : leak_doubt)(&growth, scope).text, growth.judged ? "." : "");
    growth_clear(&growth);
}

static void advise(const struct request *request, const struct scope *scope, struct document *document) {
    struct findings findings = {0};
    findings_gather(&findings, scope, request->render.unit, true);
    enum blind_spot spot = blind_spot_of(scope);
    if (spot == BLIND_UNSEEN && !findings.count) {
        document_say(document, &scope->origin, SENTENCE_LEAD, "Cannot tell whether the run wastes memory. %s",
                     blind_spot_words(scope, spot).text);
        return;
    }
    bool knows_when = process_knows_phases(scope->process);
    document_say(document, &scope->origin, SENTENCE_LEAD, "%s peaked at %s%s%s%s. %s", device_name(scope->device),
                 request_size(request, scope->levels->peak_allocated).text, knows_when ? " (" : "",
                 knows_when ? phrase_instant(scope->process, &scope->levels->peak).text : "", knows_when ? ")" : "",
                 findings.count ? "What to change:"
                 : spot         ? "Cannot tell whether any of it is waste."
                                : "None of the kinds of waste that were looked for was found.");
    if (!findings.count && !spot) say_what_was_examined(request, scope, document);
    size_t savings = 0;
    uint64_t best = 0;
    for (size_t i = 0; i < findings.count; i++) {
        finding_add(request, scope, &findings.items[i], i + 1, document);
        savings += findings.items[i].saving > 0;
        if (!findings.items[i].of_reserved) best = MAXIMUM(best, findings.items[i].saving);
    }
    if (savings > 1)
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "Each saving is for that change alone. They do not add up, since the peak moves.");
    if (spot) document_say(document, &scope->origin, SENTENCE_TEXT, "%s", blind_spot_words(scope, spot).text);
    if (!spot && best < scope->levels->peak_allocated / 4) say_what_is_left(request, scope, document);
    if (catalog_fact(scope->process->catalog, FACT_ORIGIN))
        document_say(
            document, &scope->origin, SENTENCE_NOTE,
            "This file does not record modules' calls or tensors' roles, so passes without a backward, "
            "unused gradients and leftovers from set-up cannot be seen; a run recorded with memcap shows them.");
    findings_clear(&findings);
}

static bool build_scope(const struct request *request, const struct scope *scope, struct document *document,
                        struct error *error) {
    (void)error;
    struct tuning tuning;
    struct scope steady = *scope;
    tuning_find(&tuning, scope->process, scope->survey, scope->device);
    tuning_say(request, scope->process, scope->device, &tuning, document);
    steady.levels = tuning_levels(&tuning, scope->survey, scope->device);
    advise(request, &steady, document);
    tuning_clear(&tuning);
    return true;
}

const struct report advice_report = {
    .name = "advice",
    .about = "What to change, ranked by how far each would lower the peak",
    .description = "Each change is tried on the recorded events, so a saving counts only what is live at the peak, "
                   "and stops where another moment would become the peak.",
    .tables = {&advice_table},
    .build_scope = build_scope,
};
