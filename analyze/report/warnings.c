/* What casts doubt on a process's figures. */
#include "analyze/report/phrases.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <inttypes.h>

enum { MOST_HOSTS_NAMED = 8 };

static void warn_of_damage(const struct process *process, struct document *document) {
    struct trace_damage damage = trace_reader_damage(process->trace->reader);
    if (damage.skipped_bytes || damage.bad_chunks || (damage.torn_bytes && !damage.unfinished))
        document_say(document, NULL, SENTENCE_WARNING,
                     "%s is damaged; what could be read is shown. `memreport repair` makes a clean copy.",
                     process->path);
    else if (damage.unfinished && !process->run->followed)
        document_say(document, NULL, SENTENCE_WARNING,
                     "%s ends early: it is still being written, was cut short, or memcap could not finish it. "
                     "The figures cover what it holds.",
                     process->path);
}

static void warn_of_survey(const struct process *process, struct document *document) {
    const struct survey *survey = survey_of(process);
    if (survey->lost_events)
        document_say(document, NULL, SENTENCE_WARNING, "Rank %d lost %" PRIu64 " events, so its figures are inexact.",
                     process->rank, survey->lost_events);
    for (unsigned device = 0; device < DEVICE_COUNT; device++) {
        const struct device_survey *levels = survey->devices[device];
        if (!levels || !levels->disagreements) continue;
        document_say(document, NULL, SENTENCE_WARNING,
                     "On rank %d, %s, the replay differs from PyTorch's own total at %" PRIu64
                     " event%s, by up to %s, so its figures are inexact.",
                     process->rank, device_name(device), levels->disagreements, text_plural(levels->disagreements),
                     size_text(levels->widest_disagreement, UNIT_AUTO).text);
    }
}

void report_warn(const struct process *process, bool surveyed, struct document *document) {
    if (surveyed) warn_of_survey(process, document);
    warn_of_damage(process, document);
    if (process_device_kind(process, process_main_device(process)) == DEVICE_KIND_HIP)
        document_say(document, NULL, SENTENCE_NOTE, "This ran on ROCm, whose GPUs PyTorch calls cuda:N too.");
    array_each (fact, &process->catalog->facts) {
        if (!*fact->value) continue;
        if (text_starts_with(fact->key, FACT_WARNING_PREFIX) || text_starts_with(fact->key, FACT_INEXACT_PREFIX) ||
            text_starts_with(fact->key, FACT_UNSEEN_PREFIX))
            document_say(document, NULL, SENTENCE_WARNING, "%s", fact->value);
        else if (!strcmp(fact->key, FACT_INFERRED) || text_starts_with(fact->key, FACT_INFERRED_PREFIX))
            document_say(document, NULL, SENTENCE_NOTE, "%s", fact->value);
        else if (!strcmp(fact->key, FACT_PREDICTED))
            document_say(document, NULL, SENTENCE_WARNING, "Predicted, not recorded: %s.", fact->value);
        else if (!strcmp(fact->key, FACT_STAND_IN))
            document_say(document, NULL, SENTENCE_NOTE, "Recorded on the stand-in CUDA runtime, not on a GPU.");
    }
}

static struct phrase phrase_hosts(const struct missing *missing) {
    const struct host_names *hosts = &missing->hosts;
    struct phrase nodes = phrase_numbers("node", missing->nodes.items, missing->nodes.count);
    struct phrase phrase = phrase_make("Missing host%s: ", text_plural(missing->nodes.count));
    for (size_t i = 0; i < MINIMUM(hosts->count, MOST_HOSTS_NAMED); i++)
        phrase_add(&phrase, "%s%s", i ? ", " : "", hosts->items[i]);
    if (hosts->count > MOST_HOSTS_NAMED) phrase_add(&phrase, " and %zu more", hosts->count - MOST_HOSTS_NAMED);
    if (hosts->count)
        phrase_add(&phrase, " (%s). ", nodes.text);
    else if (missing->master && !missing->nodes.items[0])
        phrase_add(&phrase, "%s (node 0 is %s). ", nodes.text, missing->master);
    else
        phrase_add(&phrase, "%s. ", nodes.text);
    return phrase;
}

struct phrase phrase_missing(const struct missing *missing) {
    return phrase_make("%sThe job had %d ranks, and there is no trace here of %s.",
                       missing->nodes.count ? phrase_hosts(missing).text : "", missing->world,
                       phrase_numbers("rank", missing->ranks.items, missing->ranks.count).text);
}

void report_warn_missing(const struct run *run, struct document *document) {
    struct missing missing = missing_of(run);
    if (missing.world && missing.ranks.count)
        document_say(document, NULL, SENTENCE_WARNING, "%s", phrase_missing(&missing).text);
    missing_clear(&missing);
}

static const char *basis_of(const struct scope *scope) {
    const char *basis = catalog_fact(scope->process->catalog, FACT_SIZE_BASIS);
    return !device_has_caching_allocator(scope->device) || (basis && !strcmp(basis, "requested"))
               ? "requested bytes"
               : "the allocator's blocks";
}

void report_warn_unlike(const struct scope *before, const struct scope *after, struct document *document) {
    if (strcmp(basis_of(before), basis_of(after)) != 0)
        document_say(document, NULL, SENTENCE_WARNING,
                     "The two count sizes differently: %s in %s, and %s in %s. A block can be up to 1 MiB larger than "
                     "its request, so small differences mean nothing.",
                     before->process->path, basis_of(before), after->process->path, basis_of(after));
    else if (!catalog_fact(before->process->catalog, FACT_ORIGIN) !=
             !catalog_fact(after->process->catalog, FACT_ORIGIN))
        document_say(
            document, NULL, SENTENCE_WARNING,
            "One side's categories and modules are inferred and the other's recorded, so they may not pair up.");
}
