#include "analyze/predict/pass.h"

#include "analyze/predict/pipeline/pipeline.h"
#include "formats/base/text.h"

enum { MOST_PIPELINE_ACTIONS = 16 << 20 };

static bool load(struct recorded_run *recording, struct recorded_process *source, const struct settings *settings,
                 struct error *error) {
    (void)settings, (void)error;
    if (source == recording->sources.items) recording->pipeline = pipeline_recorded_shape(source->process);
    return true;
}

static bool choose_shape(struct draft *draft) {
    const struct settings *settings = draft->settings;
    struct pipeline_shape recorded = draft->recording->pipeline, *shape = &draft->prediction->pipeline;
    *shape = recorded;
    if (!recorded.stages) shape->kind = settings->chunks > 1 ? SCHEDULE_INTERLEAVED : SCHEDULE_1F1B;
    if (settings->schedule) shape->kind = settings->schedule - 1;
    if (settings->stages) shape->ranks = (uint32_t)settings->stages;
    if (settings->microbatches) shape->microbatches = (uint32_t)settings->microbatches;
    if (!shape->ranks || !shape->microbatches)
        return error_set(draft->error, "the trace is not of a pipeline, so give both --stages and --microbatches");
    if (shape->kind == SCHEDULE_COUNT)
        return error_set(draft->error,
                         "the recorded schedule is not one that can be predicted; choose one with --schedule");
    if (settings->chunks > 1 && shape->kind != SCHEDULE_INTERLEAVED)
        return error_set(draft->error, "--chunks needs --schedule interleaved, as %s has one stage a rank",
                         schedule_name(shape->kind));
    uint64_t chunks = recorded.kind == SCHEDULE_INTERLEAVED ? recorded.stages / recorded.ranks : 2;
    chunks = shape->kind != SCHEDULE_INTERLEAVED ? 1 : settings->chunks ? settings->chunks : chunks;
    shape->stages = (uint32_t)MINIMUM(shape->ranks * chunks, UINT32_MAX);
    if (shape->kind == SCHEDULE_1F1B && shape->microbatches < shape->stages)
        return error_set(draft->error,
                         "PyTorch's 1f1b needs at least as many microbatches as stages, and %u is fewer than %u",
                         shape->microbatches, shape->stages);
    if (draft->recording->sources.items[0].shards)
        return error_set(draft->error, "a pipeline cannot be predicted from a sharded run; record the job on one "
                                       "device, and combine --stages with --shard");
    return schedule_check(shape, draft->error);
}

/* The state is a struct joined. Of a run on one device, it has only the behaviour. */
static bool join(struct draft *draft) {
    const struct recorded_run *recording = draft->recording;
    struct joined *joined = *draft->state = memory_zeroed(1, sizeof *joined);
    if (!choose_shape(draft)) return false;
    if (!recording->pipeline.stages) {
        joined->behaviour = pipeline_behaviour_of(&draft->script);
        return true;
    }
    struct script *scripts = memory_zeroed(recording->sources.count, sizeof *scripts);
    script_copy(&scripts[0], &draft->script);
    bool made = true;
    for (size_t i = 1; made && i < recording->sources.count; i++)
        made = draft_open_rank(draft, &recording->sources.items[i], &scripts[i]);
    made = made && pipeline_join(joined, recording->pipeline, scripts, recording->sources.count, draft->error);
    for (size_t i = 0; i < recording->sources.count; i++) script_clear(&scripts[i]);
    free(scripts);
    if (!made) return false;
    script_clear(&draft->script);
    script_copy(&draft->script, &joined->script);
    return true;
}

static void clear_state(void *state) {
    pipeline_joined_clear(state);
    free(state);
}

static bool keeps_recorded_stages(const struct draft *draft) {
    return draft->prediction->pipeline.stages == draft->recording->pipeline.stages;
}

static bool prepare(struct draft *draft) {
    draft->needs_units |= !keeps_recorded_stages(draft);
    draft->prediction->may_need_less = true;
    return true;
}

/* How much longer a step takes, for the time in which ranks wait. */
static double bubble(const struct pipeline_shape *shape) {
    return shape->stages ? 1 + (shape->ranks - 1.0) * shape->ranks / shape->stages / shape->microbatches : 1;
}

static void add_stages(struct draft *draft, const struct pipeline_plan *plan) {
    const struct recorded_run *recording = draft->recording;
    struct schedule_steps *steps_by_rank = schedule_steps_make(&plan->shape);
    for (uint32_t rank = 0; rank < plan->shape.ranks; rank++) {
        const struct recorded_process *source = recording->pipeline.stages && rank < recording->sources.count
                                                    ? &recording->sources.items[rank]
                                                    : draft->source;
        struct forecast *forecast = draft_add_rank(draft, source, (int)rank);
        forecast->is_new = recording->pipeline.stages && source->process->rank != (int)rank;
        pipeline_write_rank(&forecast->script, plan, rank, &steps_by_rank[rank]);
        if (recording->pipeline.stages) script_move(&forecast->script, source->device);
        array_clear(&steps_by_rank[rank]);
    }
    free(steps_by_rank);
}

static bool spread(struct draft *draft) {
    const struct joined *joined = *draft->state;
    struct script whole = draft->ranks.items[--draft->ranks.count].script;
    struct stage_cuts cuts;
    struct pipeline_plan plan = {&whole, &cuts, draft->prediction->pipeline, joined->behaviour};
    plan.behaviour.keeps_outputs &= !draft->settings->drop_outputs;
    const uint32_t *first_calls = keeps_recorded_stages(draft) ? joined->first_calls.items : NULL;
    bool made = cuts_make(&cuts, &whole, &draft->units, first_calls, plan.shape.stages, draft->error);
    if (made && (uint64_t)(cuts.stages.items[0].backward_end - cuts.iteration_first) * plan.shape.microbatches >
                    MOST_PIPELINE_ACTIONS / 2)
        made = error_set(draft->error, "%u microbatches of this model are more than can be simulated",
                         plan.shape.microbatches);
    if (made) add_stages(draft, &plan);
    draft->time = draft->time * bubble(&plan.shape) / bubble(&draft->recording->pipeline);
    cuts_clear(&cuts);
    script_clear(&whole);
    return made;
}

static void add_words(const struct prediction *prediction, const struct settings *settings, struct remarks *words) {
    const struct pipeline_shape *shape = &prediction->pipeline;
    struct buffer text = {0};
    buffer_print(&text, "%u microbatch%s by %s on %u rank%s", shape->microbatches, shape->microbatches == 1 ? "" : "es",
                 schedule_name(shape->kind), shape->ranks, text_plural(shape->ranks));
    if (shape->stages > shape->ranks) buffer_print(&text, " of %u stages each", shape->stages / shape->ranks);
    if (settings->drop_outputs) buffer_print(&text, ", outputs dropped");
    *array_push(words) = (struct remark){buffer_text(&text)};
}

static void add_notes(const struct recorded_run *recording, const struct settings *settings, struct remarks *notes) {
    const char *size = settings->batch              ? "--batch"
                       : recording->pipeline.stages ? "a recorded one"
                                                    : "the recorded batch";
    *array_push(notes) = (struct remark){text_format("Each microbatch is as large as %s.", size)};
}

const struct whatif_pass pipeline_pass = {
    .is_asked = settings_pipeline,
    .load = load,
    .steps = {[PASS_JOIN] = join, [PASS_PREPARE] = prepare, [PASS_SPREAD] = spread},
    .clear_state = clear_state,
    .least_margin = 0.02,
    .words = add_words,
    .notes = add_notes,
};
