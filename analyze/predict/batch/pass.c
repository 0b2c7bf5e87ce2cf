#include "analyze/predict/pass.h"

#include "analyze/predict/batch/batch.h"
#include "formats/base/text.h"

#include <inttypes.h>
#include <math.h>

static bool is_asked(const struct settings *settings) { return settings->batch; }

static uint64_t stated_or_seen(const struct batch_sample *sample, uint64_t stated) {
    return stated ? stated : batch_recorded(&sample->script);
}

static void estimate(struct batch_sample *sample, uint64_t batch) {
    sample->batch = batch;
    if (batch) batch_estimate(&sample->fit, &sample->script, batch);
}

static uint64_t weight_bytes(const struct script *script) {
    uint64_t bytes = 0;
    array_each (weight, &script->weights) bytes += weight->bytes;
    return bytes;
}

static bool load_other(struct recorded_run *recording, struct recorded_process *source, const struct settings *settings,
                       struct error *error) {
    const struct process *process = NULL;
    array_each (candidate, &recording->other->processes) {
        if ((*candidate)->rank == source->process->rank) process = *candidate;
    }
    if (!process)
        return error_set(error, "--with: %s has no rank %d", recording->other->files.items[0].path,
                         source->process->rank);
    struct batch_sample *own = &source->own, *second = &source->other;
    struct tuning tuning;
    tuning_find(&tuning, process, survey_of(process), process_main_device(process));
    bool loaded = recorded_run_load_script(recording, &second->script, process, &tuning, error);
    tuning_clear(&tuning);
    if (!loaded) return false;
    if (weight_bytes(&own->script) != weight_bytes(&second->script) ||
        device_is_accelerator(process_main_device(process)) != device_is_accelerator(source->device))
        return error_set(error, "--with: %s is of another model or device; record the same job at another batch size",
                         process->path);
    /* Where the batch is not the first dimension, it is whichever one differs. */
    bool compares = settings->recorded_batch && !settings->other_batch;
    estimate(second, compares ? batch_by_comparison(&own->script, own->batch, &second->script)
                              : stated_or_seen(second, settings->other_batch));
    if (!own->batch || !second->batch)
        return error_set(error,
                         "the batch sizes of the two traces are not known; give --recorded-batch and --with-batch");
    if (own->batch == second->batch)
        return error_set(error,
                         "--with: both traces have batch size %" PRIu64 "; record another size, or if the first "
                         "dimension is not the batch, give --recorded-batch",
                         own->batch);
    source->paired = batch_pair(&own->fit, &own->script, own->batch, &second->script, second->batch);
    batch_pair(&second->fit, &second->script, second->batch, &own->script, own->batch);
    return true;
}

static bool load(struct recorded_run *recording, struct recorded_process *source, const struct settings *settings,
                 struct error *error) {
    estimate(&source->own, stated_or_seen(&source->own, settings->recorded_batch));
    return !recording->other || load_other(recording, source, settings, error);
}

/* From the run that is nearer in size, since operators choose their algorithms by size. */
static bool resize(struct draft *draft) {
    const struct batch_sample *sample = &draft->source->own, *other = &draft->source->other;
    uint64_t batch = draft->settings->batch;
    if (!sample->batch)
        return error_set(
            draft->error,
            "the trace does not show its batch size, as the model was given no tensor; give --recorded-batch");
    draft->prediction->may_need_less |= batch < sample->batch;
    if (other->batch &&
        fabs(log((double)batch / (double)other->batch)) < fabs(log((double)batch / (double)sample->batch))) {
        sample = other;
        script_clear(&draft->script);
        script_copy(&draft->script, &sample->script);
    }
    if (batch != sample->batch) batch_apply(&draft->script, &sample->fit, sample->batch, batch);
    return true;
}

static double margin(const struct prediction *prediction, const struct recorded_process *source,
                     const struct settings *settings) {
    (void)prediction;
    return source_is_estimated(source, settings) ? 0.02 : 0;
}

static void add_words(const struct prediction *prediction, const struct settings *settings, struct remarks *words) {
    (void)prediction;
    *array_push(words) = (struct remark){text_format("batch size %" PRIu64, settings->batch)};
}

static void add_notes(const struct recorded_run *recording, const struct settings *settings, struct remarks *notes) {
    const struct recorded_process *source = &recording->sources.items[0];
    if (source_is_estimated(source, settings))
        *array_push(notes) = (struct remark){
            text_format("Figures at another batch size are an estimate, from one trace at batch size %" PRIu64
                        ". With a second trace at another size, --with fits every allocation.",
                        source->own.batch)};
    if (!source->other.batch) return;
    *array_push(notes) = (struct remark){text_format("Each allocation is fitted to the traces at batch sizes %" PRIu64
                                                     " and %" PRIu64 ".",
                                                     source->own.batch, source->other.batch)};
    if (source->paired < 0.95)
        *array_push(notes) = (struct remark){
            text_format("Only %.0f%% of the growing bytes could be paired between the two traces, and the rest are an "
                        "estimate. Are they of the same code?",
                        100 * source->paired),
            .warns = true};
}

const struct whatif_pass batch_pass = {
    .is_asked = is_asked,
    .load = load,
    .steps = {[PASS_OPEN] = resize},
    .margin = margin,
    .moves_gaps = true,
    .words = add_words,
    .notes = add_notes,
};
