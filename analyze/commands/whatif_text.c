/* A prediction, and its limits, in words. */
#include "analyze/predict/prediction.h"

#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <inttypes.h>

static struct buffer *next_item(struct buffer *words) {
    if (words->size) buffer_print(words, ", ");
    return words;
}

char *prediction_words(const struct prediction *prediction, const struct settings *settings) {
    struct buffer words = {0};
    const struct pipeline_shape *shape = &prediction->pipeline;
    if (prediction->chosen.count)
        buffer_print(&words, "%zu of %zu layers %s", prediction->chosen.count, prediction->layer_count,
                     settings_only_offload(settings) ? "offloaded"
                     : settings->offload             ? "checkpointed and offloaded"
                                                     : "checkpointed");
    else if (settings->strategy == STRATEGY_NONE || prediction->undid_checkpointing)
        buffer_print(&words, "no checkpointing");
    if (settings->batch) buffer_print(next_item(&words), "batch size %" PRIu64, settings->batch);
    if (shape->stages)
        buffer_print(next_item(&words), "%u microbatch%s by %s on %u rank%s", shape->microbatches,
                     shape->microbatches == 1 ? "" : "es", schedule_name(shape->kind), shape->ranks,
                     text_plural(shape->ranks));
    if (shape->stages > shape->ranks) buffer_print(&words, " of %u stages each", shape->stages / shape->ranks);
    if (settings->drop_outputs) buffer_print(next_item(&words), "outputs dropped");
    if (settings->shards) buffer_print(next_item(&words), "%" PRIu64 " shards", settings->shards);
    if (settings->allocator) buffer_print(next_item(&words), "%s", settings->allocator);
    char *text = memory_string(words.size ? buffer_text(&words) : "no change");
    buffer_clear(&words);
    return text;
}

char *prediction_crowding(const struct request *request, const struct recorded_process *source) {
    struct buffer text = {0};
    if (source->taken.by_others)
        buffer_print(&text, "other processes hold %s of it", request_size(request, source->taken.by_others).text);
    if (source->in_force.limit)
        buffer_print(&text, "%sa memory fraction caps the process at %s", text.size ? ", and " : "",
                     request_size(request, source->in_force.limit).text);
    return buffer_text(&text);
}

char *prediction_death(const struct request *request, const struct recorded_process *source) {
    return text_format("iteration %u needed at least %s when the run died, which is more than the complete ones that a "
                       "prediction is made from. `memreport oom` says why; if its inputs were larger, record two steps "
                       "with such inputs at a smaller batch size",
                       survey_of(source->process)->end.context.iteration,
                       request_size(request, source->died_needing).text);
}

static void note_batch(const struct recorded_process *source, struct document *document) {
    if (!source->other.batch) {
        document_say(document, NULL, SENTENCE_NOTE,
                     "Figures at another batch size are an estimate, from one trace at batch size %" PRIu64
                     ". With a second trace at another size, --with fits every allocation.",
                     source->own.batch);
        return;
    }
    document_say(document, NULL, SENTENCE_NOTE,
                 "Each allocation is fitted to the traces at batch sizes %" PRIu64 " and %" PRIu64 ".",
                 source->own.batch, source->other.batch);
    if (source->paired < 0.95)
        document_say(document, NULL, SENTENCE_WARNING,
                     "Only %.0f%% of the growing bytes could be paired between the two traces, and the rest are an "
                     "estimate. Are they of the same code?",
                     100 * source->paired);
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
    if (source->device == DEVICE_CPU) {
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
    struct error ignored;
    if (survey_iteration_range(source->process, 2, survey->completed_iterations, &steps, &ignored) &&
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
                     room_recoverable(source->taken.outside, 0, process_capacity(source->process, source->device))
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

void prediction_notes(const struct request *request, const struct basis *basis, const struct settings *settings,
                      struct document *document) {
    const struct recorded_process *source = &basis->sources.items[0];
    if (settings->batch && (settings->batch != source->own.batch || source->other.batch)) note_batch(source, document);
    if (settings_pipeline(settings))
        document_say(document, NULL, SENTENCE_NOTE, "Each microbatch is as large as %s.",
                     settings->batch          ? "--batch"
                     : basis->pipeline.stages ? "a recorded one"
                                              : "the recorded batch");
    if (source->own.fills_cache && settings_choose_layers(settings) && !settings_only_offload(settings))
        document_say(document, NULL, SENTENCE_NOTE,
                     "Checkpointing needs use_cache=False, with which the model may allocate a little differently. "
                     "For an exact figure, record it that way.");
    note_iterations(&source->own.script, document);
    note_device(request, source, settings, document);
}
