#include "analyze/commands/whatif_text.h"

#include "formats/event/facts.h"

struct phrase prediction_crowding(const struct request *request, const struct recorded_process *source) {
    struct phrase phrase = {""};
    if (source->taken.by_others)
        phrase_add(&phrase, "other processes hold %s of it", request_size(request, source->taken.by_others).text);
    if (source->in_force.limit)
        phrase_add(&phrase, "%sa memory fraction caps the process at %s", *phrase.text ? ", and " : "",
                   request_size(request, source->in_force.limit).text);
    return phrase;
}

struct phrase prediction_death(const struct request *request, const struct recorded_process *source) {
    return phrase_make("iteration %u needed at least %s when the run died, which is more than the complete ones that a "
                       "prediction is made from. `memreport oom` says why; if its inputs were larger, record two steps "
                       "with such inputs at a smaller batch size",
                       survey_of(source->process)->end.context.iteration,
                       request_size(request, source->died_needing).text);
}

static void note_iterations(const struct script *script, struct document *document) {
    if (script->repeated)
        document_say(document, NULL, SENTENCE_NOTE,
                     "Only the first iteration is complete, so it is repeated with the optimizer's state in place.");
    else if (script->died)
        document_say(document, NULL, SENTENCE_WARNING,
                     "The iteration that the run died in is left out. If its batch was larger than the others, it "
                     "needs more than this.");
    else if (script->last_iteration == 1)
        document_say(
            document, NULL, SENTENCE_NOTE,
            "The trace has one iteration. Later ones start with the optimizer's state in place, and can need more.");
    if (script->partial)
        document_say(document, NULL, SENTENCE_NOTE,
                     "This covers set-up, the first iterations, and those that set a new peak.");
}

static void note_device(const struct request *request, const struct recorded_process *source,
                        const struct settings *settings, struct document *document) {
    if (!device_is_accelerator(source->device)) {
        if (settings->offload || settings->allocator)
            document_say(document, NULL, SENTENCE_WARNING, "The run was on the CPU, where %s nothing.",
                         settings->offload ? "offloading moves" : "the CUDA allocator's settings change");
        return;
    }
    const char *backend = catalog_fact(source->process->catalog, FACT_ALLOCATOR_BACKEND);
    if (source_allocator(source, settings).unmodelled || (backend && strcmp(backend, "native") != 0))
        document_say(document, NULL, SENTENCE_WARNING,
                     "The run used allocator settings that are not modelled, so reserved memory is a rough figure.");
    const struct survey *survey = survey_of(source->process);
    struct range steps;
    if (survey_iteration_range(source->process, 2, survey->completed_iterations, &steps, NULL) &&
        in_force_changes(source->process, steps))
        document_say(document, NULL, SENTENCE_WARNING,
                     "The allocator's settings changed during the run. Those at its peak are used throughout, so "
                     "reserved memory is a rough figure.");
    if (source->pooled)
        document_say(document, NULL, SENTENCE_WARNING,
                     "Private pools, such as CUDA graphs', held %s. They are not modelled, so that much of the budget "
                     "is set aside for them, and reserved memory after a change is not predicted.",
                     request_size(request, source->pooled).text);
    if (source->taken.outside)
        document_say(document, NULL, SENTENCE_NOTE, "The budget also covers the %s held outside PyTorch's allocator%s.",
                     request_size(request, source->taken.outside).text,
                     capacity_recoverable(source->taken.outside, 0, process_capacity(source->process, source->device))
                         ? ", which is more than a CUDA context takes: look for another library or process"
                         : "");
    if (source->taken.by_others && !settings->budget)
        document_say(document, NULL, SENTENCE_NOTE,
                     "Other processes held %s of the device, which is not counted as free.",
                     request_size(request, source->taken.by_others).text);
    if (source->tuning.blocks.count)
        document_say(document, NULL, SENTENCE_NOTE,
                     "One-off blocks of up to %s, like those in which cuDNN searches for an algorithm, are left out. "
                     "PyTorch's own peak will include them, at whatever size then fits.",
                     request_size(request, source->tuning.largest).text);
}

void prediction_notes(const struct request *request, const struct recorded_run *recording,
                      const struct settings *settings, struct document *document) {
    const struct recorded_process *source = &recording->sources.items[0];
    struct remarks remarks = prediction_remarks(recording, settings);
    array_each (remark, &remarks) {
        document_say(document, NULL, remark->warns ? SENTENCE_WARNING : SENTENCE_NOTE, "%s", remark->text);
        free(remark->text);
    }
    array_clear(&remarks);
    note_iterations(&source->own.script, document);
    note_device(request, source, settings, document);
}
