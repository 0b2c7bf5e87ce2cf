#include "analyze/predict/recorded_run.h"

#include "analyze/measure/rest_of_run.h"
#include "analyze/measure/retries.h"
#include "analyze/predict/checkpoint/checkpoint.h"
#include "analyze/predict/pipeline/pipeline.h"
#include "analyze/report/phrases.h"
#include "formats/event/facts.h"

#include <inttypes.h>

static bool read_shards(const struct record *record, void *context) {
    uint32_t *shards = context;
    *shards = MAXIMUM(*shards, (uint32_t)MINIMUM(MAXIMUM(record_integer(record, "shards", 1), 1), INT32_MAX));
    return true;
}

static uint64_t pooled_at(const struct moment *moment, unsigned device) {
    uint64_t bytes = 0;
    array_each (segment, &moment->segments) bytes += segment->device == device && segment->pool ? segment->size : 0;
    return bytes;
}

/* The most, in the first chunk that reserved the most. */
static void measure_pools(struct recorded_process *source) {
    const struct trace_process *trace = source->process->trace;
    array_each (chunk, &trace->events) {
        const struct chunk_totals *totals = trace_process_totals(trace, chunk, source->device);
        if (!totals || totals->peak_reserved < trace->devices[source->device]->peak_reserved) continue;
        struct replay *replay = replay_open(source->process, chunk->chunk.position);
        for (const struct step *step;
             (step = replay_next_until(replay, chunk->chunk.position + chunk->chunk.count - 1));)
            if (step->kind == STEP_RESTART || (step->event->kind == EVENT_SEGMENT_ADD && step->event->segment.pool))
                source->pooled = MAXIMUM(source->pooled, pooled_at(replay_moment(replay), source->device));
        replay_close(replay);
        return;
    }
}

/* The one that the run ended on, or NULL. */
static const struct failure *last_failure(const struct recorded_process *source) {
    const struct survey *survey = survey_of(source->process);
    if (!script_run_died(source->process) || !process_ran_out(source->process) || !survey->failures.count) return NULL;
    const struct failure *failure = array_last(&survey->failures);
    bool is_last = failure->instant.position >= array_last(&survey->iterations)->range.first;
    return is_last && failure->event.device == source->device ? failure : NULL;
}

struct recorded_process source_describe(const struct process *process) {
    struct recorded_process source = {process, .device = process_main_device(process),
                                      .in_force = {allocator_defaults()}};
    trace_process_records(process->trace, "fsdp.unit", read_shards, &source.shards);
    if (source.device == DEVICE_CPU) return source;
    const struct survey *survey = survey_of(process);
    const struct failure *failure = last_failure(&source);
    source.ran_out = failure && !failure_was_caught(process, failure);
    source.taken = room_taken(process, source.device, source.ran_out);
    measure_pools(&source);
    tuning_find(&source.tuning, process, survey, source.device);
    uint64_t peak = tuning_levels(&source.tuning, survey, source.device)->peak.position;
    source.in_force = in_force_after(process, source.device, failure ? failure->instant.position : peak);
    return source;
}

void source_clear(struct recorded_process *source) {
    script_clear(&source->own.script);
    script_clear(&source->other.script);
    array_clear(&source->own.fit);
    array_clear(&source->other.fit);
    tuning_clear(&source->tuning);
}

uint64_t source_budget(const struct recorded_process *source, const struct settings *settings) {
    if (settings->budget) return settings->budget;
    return source->device == DEVICE_CPU ? 0 : process_capacity(source->process, source->device);
}

bool source_is_crowded(const struct recorded_process *source, const struct settings *settings) {
    return !settings->budget && (source->taken.by_others || source->in_force.limit);
}

struct allocator_settings source_allocator(const struct recorded_process *source, const struct settings *settings) {
    struct allocator_settings allocator = source->in_force.settings;
    allocator.fraction = -1;
    allocator_settings_parse(&allocator, settings->allocator, NULL);
    uint64_t budget = source_budget(source, settings), limit = settings->budget ? 0 : source->in_force.limit;
    struct room_taken taken = {source->taken.outside, settings->budget ? 0 : source->taken.by_others};
    if (allocator.fraction > 0) limit = (uint64_t)(allocator.fraction * (double)budget);
    allocator.capacity = budget ? room_left(budget, taken, limit) : limit ? limit : UINT64_MAX;
    /* The model does not know what a private pool can reuse, so all of each is set aside. */
    if (allocator.capacity != UINT64_MAX) allocator.capacity -= MINIMUM(allocator.capacity, source->pooled);
    return allocator;
}

bool source_fails_in(const struct recorded_process *source, const struct settings *settings, uint64_t capacity) {
    uint64_t recorded = source_allocator(source, &(struct settings){0}).capacity;
    return source->ran_out && !settings->allocator && recorded != UINT64_MAX && capacity <= recorded;
}

static bool explain_no_iteration(const struct process *process, const struct script *script, struct error *error) {
    const struct survey *survey = survey_of(process);
    if (!script->died)
        return error_set(error, "%s has no complete iteration to predict from; record at least one whole training step",
                         process->path);
    bool ran_out = survey->failures.count && process_ran_out(process);
    struct instant instant = ran_out ? array_last(&survey->failures)->instant : survey->end;
    const char *how = ran_out ? "ran out of memory" : "died";
    if (!instant.context.iteration)
        return error_set(error,
                         "%s has no complete iteration: the run %s in set-up, where neither checkpointing nor a "
                         "smaller batch helps. Record the same job with fewer layers, or on a larger device",
                         process->path, how);
    uint64_t batch = 0;
    struct replay *replay = replay_open(process, array_last(&survey->iterations)->range.first);
    for (const struct step *step; !batch && (step = replay_next(replay));)
        batch = batch_of_input(process->catalog, step->event);
    replay_close(replay);
    error_set(error, "%s has no complete iteration: the run %s in its first step (%s). ", process->path, how,
              phrase_instant(process, &instant).text);
    struct error start = *error;
    if (batch < 2 || instant.context.phase == PHASE_OPTIMIZER)
        return error_set(error, "%sRecord two steps of a smaller run, with %s, and predict from that", start.message,
                         instant.context.phase == PHASE_OPTIMIZER ? "fewer layers, or sharded over more ranks"
                                                                  : "every layer checkpointed, or shorter inputs");
    uint64_t small = batch >= 8 ? 2 : 1;
    return error_set(error,
                     "%sRecord two steps at batch size %" PRIu64 ", and ask `memreport plan SMALL.zst --batch %" PRIu64
                     "`; a second trace at batch size %" PRIu64 ", given with --with, makes that more exact",
                     start.message, small, batch, small * 2);
}

static bool check_origin(const struct process *process, struct error *error) {
    const char *origin = catalog_fact(process->catalog, FACT_ORIGIN);
    if (origin)
        return error_set(error,
                         "%s comes from a PyTorch %s, which does not show what each layer saves; record the "
                         "job with memcap",
                         process->path, strcmp(origin, "snapshot") ? "profile" : "snapshot");
    if (catalog_fact(process->catalog, FACT_PREDICTED))
        return error_set(error, "%s is itself a prediction; give all the changes at once, on the recorded trace",
                         process->path);
    const struct survey *survey = survey_of(process);
    for (uint32_t node = 1; node < process->tree.nodes.count; node++)
        if (process->tree.nodes.items[node].flags & MODULE_COMPILED && survey->nodes[node].ran)
            return error_set(error,
                             "%s is a compiled region, where the compiler decides what is saved, so no change "
                             "to it can be predicted; record the job without torch.compile (TORCH_COMPILE_DISABLE=1)",
                             process->tree.nodes.items[node].name);
    return true;
}

static bool load_sample(struct batch_sample *sample, const struct process *process, const struct tuning *tuning,
                        uint64_t batch, bool steady, struct error *error) {
    if (!check_origin(process, error) || !script_load(&sample->script, process, tuning, steady, error)) return false;
    if (!sample->script.last_iteration) return explain_no_iteration(process, &sample->script, error);
    sample->fills_cache = checkpoint_meets_cache(&sample->script);
    sample->batch = batch ? batch : batch_recorded(&sample->script);
    if (sample->batch) batch_estimate(&sample->fit, &sample->script, sample->batch);
    return true;
}

static uint64_t weight_bytes(const struct script *script) {
    uint64_t bytes = 0;
    array_each (weight, &script->weights) bytes += weight->bytes;
    return bytes;
}

static bool load_other(struct recorded_process *source, const struct run *other, const struct settings *settings,
                       bool steady, struct error *error) {
    const struct process *process = NULL;
    array_each (candidate, &other->processes) {
        if ((*candidate)->rank == source->process->rank) process = *candidate;
    }
    if (!process)
        return error_set(error, "--with: %s has no rank %d", other->files.items[0].path, source->process->rank);
    struct batch_sample *own = &source->own, *second = &source->other;
    struct tuning tuning;
    tuning_find(&tuning, process, survey_of(process), process_main_device(process));
    bool loaded = load_sample(second, process, &tuning, settings->other_batch, steady, error);
    tuning_clear(&tuning);
    if (!loaded) return false;
    if (weight_bytes(&own->script) != weight_bytes(&second->script) ||
        (process_main_device(process) == DEVICE_CPU) != (source->device == DEVICE_CPU))
        return error_set(error, "--with: %s is of another model or device; record the same job at another batch size",
                         process->path);
    /* Where the batch is not the first dimension, it is whichever one differs. */
    if (settings->recorded_batch && !settings->other_batch) {
        second->batch = batch_by_comparison(&own->script, own->batch, &second->script);
        array_clear(&second->fit);
        if (second->batch) batch_estimate(&second->fit, &second->script, second->batch);
    }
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

static void measure_death(struct recorded_process *source) {
    const struct failure *failure = last_failure(source);
    if (!source->ran_out) return;
    struct replay *replay = replay_open_after(source->process, failure->instant.position);
    uint64_t needed = replay_moment(replay)->devices[source->device].allocated + failure->event.size;
    replay_close(replay);
    uint64_t covered = play_measure(&source->own.script, source->device, &source->in_force.settings).peak_allocated;
    if (needed > covered + covered / 100) source->died_needing = needed;
}

bool basis_load(struct basis *basis, const struct process_list *processes, const struct run *other,
                const struct settings *settings, bool steady, struct error *error) {
    *basis = (struct basis){.pipeline = pipeline_recorded_shape(processes->items[0])};
    array_each (process, processes) {
        struct recorded_process *source = array_push(&basis->sources);
        *source = source_describe(*process);
        if (!load_sample(&source->own, *process, &source->tuning, settings->recorded_batch, steady, error) ||
            (other && !load_other(source, other, settings, steady, error)))
            return false;
        measure_death(source);
    }
    return true;
}

void basis_clear(struct basis *basis) {
    array_each (source, &basis->sources) source_clear(source);
    array_clear(&basis->sources);
}

bool basis_open_other(struct run **other, const struct request *request, struct error *error) {
    ARRAY(const char *) paths = {0};
    for (size_t i = 0; request->arguments && i < request->arguments->options.count; i++)
        if (!strcmp(request->arguments->options.items[i].name, "with"))
            *array_push(&paths) = request->arguments->options.items[i].value;
    *other = paths.count ? run_open(paths.items, paths.count, request->progress, error) : NULL;
    bool opened = *other || !paths.count;
    array_clear(&paths);
    return opened;
}

bool basis_processes(const struct request *request, bool every_rank, struct process_list *list, struct error *error) {
    struct request wider = *request;
    if (every_rank) wider.rank = ANY;
    if (!request_processes(&wider, list, error)) return false;
    array_each (process, list) {
        if (process_unseen(*process)) return error_set(error, "nothing can be predicted: %s", process_unseen(*process));
        unsigned device = process_main_device(*process);
        if (device != DEVICE_CPU && !device_is_cuda(device))
            return error_set(error, "predictions model CUDA's allocator, and %s has another", device_name(device));
    }
    survey_prepare(list->items, list->count);
    size_t kept = 0;
    array_each (process, list) {
        if (!kept || list->items[kept - 1]->rank != (*process)->rank)
            list->items[kept++] = *process;
        else if (survey_of(*process)->completed_iterations || !survey_of(list->items[kept - 1])->completed_iterations)
            list->items[kept - 1] = *process;
    }
    list->count = kept;
    return true;
}
