/* What casts doubt on a process's figures. */
#include "analyze/report/report.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <inttypes.h>

static void warn_of_damage(const struct process *process, struct document *document) {
    struct trace_damage damage = trace_reader_damage(process->trace->reader);
    if (damage.skipped_bytes || damage.bad_chunks || (damage.torn_bytes && !damage.unfinished))
        document_say(document, NULL, SENTENCE_WARNING,
                     "%s is damaged; what could be read is shown. `memreport repair` makes a clean copy.",
                     process->path);
    else if (damage.unfinished)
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
