#include "analyze/predict/recorded_run.h"

#include "analyze/predict/pass.h"
#include "analyze/replay/ending.h"
#include "formats/event/facts.h"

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
    const struct ending *ending = ending_of(source->process);
    if (!ending_ran_out(ending) || !script_run_died(source->process)) return NULL;
    bool is_last = ending->failure.instant.position >= array_last(&survey_of(source->process)->iterations)->range.first;
    return is_last && ending->failure.event.device == source->device ? &ending->failure : NULL;
}

struct recorded_process source_describe(const struct process *process) {
    struct recorded_process source = {process, .device = process_main_device(process),
                                      .in_force = {allocator_defaults()}};
    trace_process_records(process->trace, "fsdp.unit", read_shards, &source.shards);
    if (!device_is_accelerator(source.device)) return source;
    const struct survey *survey = survey_of(process);
    const struct failure *failure = last_failure(&source);
    source.ran_out = failure;
    source.taken = capacity_taken(process, source.device, source.ran_out);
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
    return device_is_accelerator(source->device) ? process_capacity(source->process, source->device) : 0;
}

bool source_is_estimated(const struct recorded_process *source, const struct settings *settings) {
    return settings->batch && settings->batch != source->own.batch && !source->other.batch;
}

bool source_is_crowded(const struct recorded_process *source, const struct settings *settings) {
    return !settings->budget && (source->taken.by_others || source->in_force.limit);
}

struct allocator_settings source_allocator(const struct recorded_process *source, const struct settings *settings) {
    struct allocator_settings allocator = source->in_force.settings;
    allocator.fraction = -1;
    allocator_settings_parse(&allocator, settings->allocator, NULL);
    uint64_t budget = source_budget(source, settings), limit = settings->budget ? 0 : source->in_force.limit;
    struct capacity_taken taken = {source->taken.outside, settings->budget ? 0 : source->taken.by_others};
    if (allocator.fraction > 0) limit = (uint64_t)(allocator.fraction * (double)budget);
    allocator.capacity = budget ? capacity_left(budget, taken, limit) : limit ? limit : UINT64_MAX;
    /* The model does not know what a private pool can reuse, so all of each is set aside. */
    if (allocator.capacity != UINT64_MAX) allocator.capacity -= MINIMUM(allocator.capacity, source->pooled);
    return allocator;
}

bool source_fails_in(const struct recorded_process *source, const struct settings *settings, uint64_t capacity) {
    uint64_t recorded = source_allocator(source, &(struct settings){0}).capacity;
    return source->ran_out && !settings->allocator && recorded != UINT64_MAX && capacity <= recorded;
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

bool recorded_run_load_script(struct recorded_run *recording, struct script *script, const struct process *process,
                              const struct tuning *tuning, struct error *error) {
    if (!check_origin(process, error) || !script_load(script, process, tuning, recording->steady, error)) return false;
    if (script->last_iteration) return true;
    if (script->died) recording->died_early = process;
    return error_set(error, "%s has no complete iteration to predict from; record at least one whole training step",
                     process->path);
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

bool recorded_run_load(struct recorded_run *recording, const struct process_list *processes, const struct run *other,
                       const struct settings *settings, bool steady, struct error *error) {
    *recording = (struct recorded_run){.other = other, .steady = steady};
    array_each (process, processes) {
        struct recorded_process *source = array_push(&recording->sources);
        *source = source_describe(*process);
        if (!recorded_run_load_script(recording, &source->own.script, *process, &source->tuning, error)) return false;
        for (const struct whatif_pass *const *pass = passes; *pass; pass++)
            if ((*pass)->load && !(*pass)->load(recording, source, settings, error)) return false;
        measure_death(source);
    }
    return true;
}

void recorded_run_clear(struct recorded_run *recording) {
    array_each (source, &recording->sources) source_clear(source);
    array_clear(&recording->sources);
}
