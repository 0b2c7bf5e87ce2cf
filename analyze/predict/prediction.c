#include "analyze/predict/prediction.h"

#include "analyze/predict/checkpoint/checkpoint.h"
#include "analyze/predict/script/saves.h"
#include "analyze/predict/shard/shard.h"

#include <math.h>

enum {
    LINK_BYTES_PER_MICROSECOND = 100000, /* between ranks */
    MOST_PRUNED = 48,                    /* layers, for which adaptive tries leaving out each in turn */
    MOST_PIPELINE_ACTIONS = 16 << 20,
};

/* A model that layers are chosen in: a rank's, or a whole pipeline's. */
struct model {
    const struct recorded_process *source;
    struct script script;
    struct layers layers, units;
    bool *chosen;  /* by node */
    uint64_t time; /* of the last iteration, before any layer was changed */
};

struct predictor {
    struct prediction *prediction;
    const struct basis *basis;
    const struct settings *settings;
    struct pipeline_habits habits;
    struct error *error;
};

static uint64_t iteration_time(const struct script *script) {
    uint32_t first, end;
    script_iteration(script, script->last_iteration, &first, &end);
    return script_time(script, first, end);
}

/* From the run that is nearer in size, since operators choose their algorithms by size. */
static bool copy_at_batch(struct script *copy, const struct recorded_process *source, uint64_t batch,
                          struct error *error) {
    const struct batch_sample *sample = &source->own;
    if (batch && source->other.batch &&
        fabs(log((double)batch / (double)source->other.batch)) < fabs(log((double)batch / (double)sample->batch)))
        sample = &source->other;
    script_copy(copy, &sample->script);
    if (batch && !sample->batch)
        return error_set(
            error, "the trace does not show its batch size, as the model was given no tensor; give --recorded-batch");
    if (batch && batch != sample->batch) batch_apply(copy, &sample->fit, sample->batch, batch);
    return true;
}

static bool choose_shape(struct predictor *predictor) {
    const struct settings *settings = predictor->settings;
    struct pipeline_shape recorded = predictor->basis->pipeline, *shape = &predictor->prediction->pipeline;
    *shape = recorded;
    if (!recorded.stages) shape->kind = settings->chunks > 1 ? SCHEDULE_INTERLEAVED : SCHEDULE_1F1B;
    if (settings->schedule) shape->kind = settings->schedule - 1;
    if (settings->stages) shape->ranks = (uint32_t)settings->stages;
    if (settings->microbatches) shape->microbatches = (uint32_t)settings->microbatches;
    if (!shape->ranks || !shape->microbatches)
        return error_set(predictor->error, "the trace is not of a pipeline, so give both --stages and --microbatches");
    if (shape->kind == SCHEDULE_COUNT)
        return error_set(predictor->error,
                         "the recorded schedule is not one that can be predicted; choose one with --schedule");
    if (settings->chunks > 1 && shape->kind != SCHEDULE_INTERLEAVED)
        return error_set(predictor->error, "--chunks needs --schedule interleaved, as %s has one stage a rank",
                         schedule_name(shape->kind));
    uint64_t chunks = recorded.kind == SCHEDULE_INTERLEAVED ? recorded.stages / recorded.ranks : 2;
    chunks = shape->kind != SCHEDULE_INTERLEAVED ? 1 : settings->chunks ? settings->chunks : chunks;
    shape->stages = (uint32_t)MINIMUM(shape->ranks * chunks, UINT32_MAX);
    if (shape->kind == SCHEDULE_1F1B && shape->microbatches < shape->stages)
        return error_set(predictor->error,
                         "PyTorch's 1f1b needs at least as many microbatches as stages, and %u is fewer than %u",
                         shape->microbatches, shape->stages);
    if (predictor->basis->sources.items[0].shards)
        return error_set(predictor->error, "a pipeline cannot be predicted from a sharded run; record the job on one "
                                           "device, and combine --stages with --shard");
    return schedule_check(shape, predictor->error);
}

static bool join_ranks(struct predictor *predictor, struct model *model) {
    const struct basis *basis = predictor->basis;
    struct script *scripts = memory_zeroed(basis->sources.count, sizeof *scripts);
    struct joined *joined = predictor->prediction->joined = memory_zeroed(1, sizeof *joined);
    bool made = true;
    for (size_t i = 0; made && i < basis->sources.count; i++)
        made = copy_at_batch(&scripts[i], &basis->sources.items[i], predictor->settings->batch, predictor->error);
    made = made && pipeline_join(joined, basis->pipeline, scripts, basis->sources.count, predictor->error);
    for (size_t i = 0; i < basis->sources.count; i++) script_clear(&scripts[i]);
    free(scripts);
    if (made) script_copy(&model->script, &joined->script);
    predictor->habits = joined->habits;
    return made;
}

static bool keeps_recorded_stages(const struct predictor *predictor) {
    return predictor->prediction->joined && predictor->prediction->pipeline.stages == predictor->basis->pipeline.stages;
}

/* --layers names the units too, unless it was given to checkpoint parts of the repeated blocks. */
static bool find_units(const struct predictor *predictor, struct model *model) {
    const struct tree *tree = model->script.tree;
    if (model->layers.count && layers_find(&model->units, &model->script, NULL, NULL)) {
        array_each (unit, &model->units) {
            if (tree_contains(tree, unit->node, model->layers.items[0].node) &&
                unit->node != model->layers.items[0].node)
                return true;
        }
    }
    array_clear(&model->units);
    return layers_find(&model->units, &model->script, predictor->settings->layers, predictor->error);
}

static bool has_backward(const struct script *script) {
    array_each (call, &script->calls) {
        if (call->backward_begin != NEVER) return true;
    }
    return false;
}

static bool prepare(struct predictor *predictor, struct model *model) {
    const struct settings *settings = predictor->settings;
    struct prediction *prediction = predictor->prediction;
    if (prediction->pipeline.stages && predictor->basis->pipeline.stages) {
        if (!join_ranks(predictor, model)) return false;
    } else {
        if (!copy_at_batch(&model->script, model->source, settings->batch, predictor->error)) return false;
        if (prediction->pipeline.stages) predictor->habits = pipeline_habits_of(&model->script);
    }
    predictor->habits.keeps_outputs &= !settings->drop_outputs;
    model->time = iteration_time(&model->script);
    model->chosen = memory_zeroed(model->script.tree->nodes.count + 1, sizeof *model->chosen);
    if (settings->strategy && checkpoint_is_recorded(&model->script)) {
        prediction->inferred_saves |= !checkpoint_undo(&model->script);
        prediction->undid_checkpointing = true;
    }
    if (settings_choose_layers(settings)) {
        if (!has_backward(&model->script))
            return error_set(predictor->error,
                             "the trace has no backward pass, so nothing is saved that checkpointing could free");
        if (!layers_find(&model->layers, &model->script, settings->layers, predictor->error)) return false;
    }
    bool needs_units = (settings->shards && model->source->shards < 2) ||
                       (prediction->pipeline.stages && !keeps_recorded_stages(predictor));
    return !needs_units || find_units(predictor, model);
}

static struct forecast *add_forecast(const struct predictor *predictor, const struct recorded_process *source,
                                     int rank) {
    struct forecast *forecast = array_push(&predictor->prediction->forecasts);
    *forecast = (struct forecast){source, .allocator = source_allocator(source, predictor->settings), .rank = rank};
    return forecast;
}

static bool add_stages(const struct predictor *predictor, const struct model *model, const struct script *whole) {
    const struct prediction *prediction = predictor->prediction;
    struct stage_cuts cuts;
    struct pipeline_plan plan = {whole, &cuts, prediction->pipeline, predictor->habits};
    const uint32_t *first_calls = keeps_recorded_stages(predictor) ? prediction->joined->first_calls.items : NULL;
    bool made = cuts_make(&cuts, whole, &model->units, first_calls, plan.shape.stages, predictor->error);
    if (made && (uint64_t)(cuts.stages.items[0].backward_end - cuts.iteration_first) * plan.shape.microbatches >
                    MOST_PIPELINE_ACTIONS / 2)
        made = error_set(predictor->error, "%u microbatches of this model are more than can be simulated",
                         plan.shape.microbatches);
    struct agenda *agendas = made ? agendas_make(&plan.shape) : NULL;
    for (uint32_t rank = 0; made && rank < plan.shape.ranks; rank++) {
        const struct recorded_process *source = prediction->joined && rank < predictor->basis->sources.count
                                                    ? &predictor->basis->sources.items[rank]
                                                    : model->source;
        struct forecast *forecast = add_forecast(predictor, source, (int)rank);
        forecast->is_new = prediction->joined && source->process->rank != (int)rank;
        pipeline_write_rank(&forecast->script, &plan, rank, &agendas[rank]);
        if (prediction->joined) script_move(&forecast->script, source->device);
        array_clear(&agendas[rank]);
    }
    free(agendas);
    cuts_clear(&cuts);
    return made;
}

/* Adds the model's forecasts, as its layers are now chosen. */
static bool rewrite(const struct predictor *predictor, const struct model *model) {
    const struct settings *settings = predictor->settings;
    struct prediction *prediction = predictor->prediction;
    struct script script;
    script_copy(&script, &model->script);
    if (settings_choose_layers(settings))
        prediction->inferred_saves |=
            !checkpoint_apply(&script, model->chosen, !settings_only_offload(settings), settings->offload);
    saves_drop(&script);
    double time = (double)iteration_time(&script);
    size_t first = prediction->forecasts.count;
    struct pipeline_shape shape = prediction->pipeline, recorded = predictor->basis->pipeline;
    if (shape.stages) {
        bool made = add_stages(predictor, model, &script);
        script_clear(&script);
        if (!made) return false;
        time *= 1 + (shape.ranks - 1.0) * shape.ranks / shape.stages / shape.microbatches;
        if (recorded.stages)
            time /= 1 + (recorded.ranks - 1.0) * recorded.ranks / recorded.stages / recorded.microbatches;
    } else {
        add_forecast(predictor, model->source, model->source->process->rank)->script = script;
    }
    for (size_t i = first; settings->shards && i < prediction->forecasts.count; i++) {
        struct script *own = &prediction->forecasts.items[i].script;
        if (model->source->shards > 1)
            shard_resize(own, model->source->shards, (uint32_t)settings->shards);
        else
            time +=
                (double)shard_apply(own, &model->units, (uint32_t)settings->shards, shape.stages || recorded.stages) /
                LINK_BYTES_PER_MICROSECOND / MAXIMUM(shape.microbatches, 1);
    }
    double extra = model->time ? 100 * (time / (double)model->time - 1) : 0;
    prediction->extra_time = first ? fmax(prediction->extra_time, extra) : extra;
    return true;
}

double prediction_margin(const struct recorded_process *source, const struct settings *settings) {
    bool on_device = source->device != DEVICE_CPU;
    double margin = settings->strategy || settings->batch ? (on_device ? 0.02 : 0.005) : 0;
    if (settings->batch && settings->batch != source->own.batch && !source->other.batch) margin += 0.02;
    if (source->own.fills_cache && settings_choose_layers(settings)) margin += 0.04;
    return margin + (settings->shards ? 0.04 : 0) + (settings_pipeline(settings) ? 0.02 : 0);
}

/* Near the limit, whether a run fits turns on the order of single allocations, so it must fit with less too. */
static bool fits_safely(const struct forecast *forecast, const struct settings *settings, bool inferred_saves) {
    struct allocator_settings allocator = forecast->allocator;
    double margin = prediction_margin(forecast->source, settings), capacity = (double)allocator.capacity;
    if (allocator.capacity == UINT64_MAX) return true;
    if (inferred_saves && forecast->source->device != DEVICE_CPU)
        margin += settings_only_offload(settings) ? 0.12 : 0.05;
    for (int halves = margin > 0 ? 2 : 0; halves >= 0; halves--) {
        allocator.capacity = (uint64_t)(capacity * (1 - margin * halves / 2));
        if (!play_fits(&forecast->script, forecast->source->device, &allocator)) return false;
    }
    return true;
}

static void drop_forecasts(struct prediction *prediction, size_t first) {
    while (prediction->forecasts.count > first)
        script_clear(&prediction->forecasts.items[--prediction->forecasts.count].script);
}

static bool choice_fits(const struct predictor *predictor, const struct model *model) {
    struct prediction *prediction = predictor->prediction;
    size_t first = prediction->forecasts.count;
    double extra_time = prediction->extra_time;
    bool fits = rewrite(predictor, model);
    for (size_t i = first; fits && i < prediction->forecasts.count; i++)
        fits = fits_safely(&prediction->forecasts.items[i], predictor->settings, prediction->inferred_saves);
    drop_forecasts(prediction, first);
    prediction->extra_time = extra_time;
    return fits;
}

static void choose_first(struct model *model, const size_t *order, size_t count) {
    for (size_t i = 0; i < model->layers.count; i++) model->chosen[model->layers.items[order[i]].node] = i < count;
}

/* The fewest of the best layers that fit. Where layers differ, or ranks do, some of those may then not be needed. */
static void choose_adaptively(const struct predictor *predictor, struct model *model, const size_t *order) {
    size_t low = 0, high = model->layers.count;
    choose_first(model, order, high);
    if (!choice_fits(predictor, model)) return;
    for (size_t count = 0; low < high; count = (low + high) / 2) {
        choose_first(model, order, count);
        if (choice_fits(predictor, model))
            high = count;
        else
            low = count + 1;
    }
    choose_first(model, order, high);
    if (high < 2 || high > MOST_PRUNED) return;
    const struct layer *layers = model->layers.items;
    for (size_t i = high - 1; i--;) {
        if (layers[order[i]].saved == layers[order[high - 1]].saved && !predictor->prediction->pipeline.stages)
            continue;
        model->chosen[layers[order[i]].node] = false;
        model->chosen[layers[order[i]].node] = !choice_fits(predictor, model);
    }
}

static bool choose_layers(const struct predictor *predictor, struct model *model) {
    const struct settings *settings = predictor->settings;
    size_t total = model->layers.count, *order = layers_rank(&model->layers);
    double ratio = settings->ratio > 0 ? settings->ratio : settings->strategy == STRATEGY_SELECTIVE ? 0.5 : 1;
    size_t count = (size_t)ceil(ratio * (double)total - 1e-9);
    bool has_budget = source_budget(model->source, settings);
    if (settings->strategy == STRATEGY_SELECTIVE) choose_first(model, order, MAXIMUM(count, 1));
    if (settings->strategy == STRATEGY_ADAPTIVE && has_budget) choose_adaptively(predictor, model, order);
    for (size_t i = 0; settings->strategy == STRATEGY_UNIFORM && i < MAXIMUM(count, 1); i++) {
        size_t index = settings->every ? i * settings->every : i * total / MAXIMUM(count, 1);
        if (index < total) model->chosen[model->layers.items[index].node] = true;
    }
    free(order);
    return has_budget || settings->strategy != STRATEGY_ADAPTIVE ||
           error_set(predictor->error,
                     "--checkpoint adaptive needs --budget, as the trace does not give a device's size");
}

static bool predict_model(struct predictor *predictor, const struct recorded_process *source) {
    struct prediction *prediction = predictor->prediction;
    struct model model = {source};
    bool made = prepare(predictor, &model) && choose_layers(predictor, &model) && rewrite(predictor, &model);
    array_each (layer, &model.layers) {
        if (model.chosen[layer->node]) *array_push(&prediction->chosen) = &model.script.tree->nodes.items[layer->node];
    }
    array_each (unit, &model.units) *array_push(&prediction->units) = &model.script.tree->nodes.items[unit->node];
    prediction->layer_count += model.layers.count;
    script_clear(&model.script);
    array_clear(&model.layers);
    array_clear(&model.units);
    free(model.chosen);
    return made;
}

bool prediction_make(struct prediction *prediction, const struct basis *basis, const struct settings *settings,
                     struct error *error) {
    *prediction = (struct prediction){.fits = true};
    struct predictor predictor = {prediction, basis, settings, .error = error};
    if (settings_pipeline(settings) && !choose_shape(&predictor)) return false;
    for (size_t i = 0; i < (prediction->pipeline.stages ? 1 : basis->sources.count); i++)
        if (!predict_model(&predictor, &basis->sources.items[i])) return false;
    bool is_unchanged = !prediction->chosen.count && !prediction->undid_checkpointing && !settings->shards &&
                        !prediction->pipeline.stages;
    array_each (forecast, &prediction->forecasts) {
        const struct recorded_process *source = forecast->source;
        if (is_unchanged && (!settings->batch || settings->batch >= source->own.batch))
            prediction->fits &= !source_fails_in(source, settings, forecast->allocator.capacity);
        forecast->outcome = play_measure(&forecast->script, forecast->source->device, &forecast->allocator);
        prediction->fits =
            prediction->fits && forecast->outcome.fits && fits_safely(forecast, settings, prediction->inferred_saves);
    }
    return true;
}

void prediction_clear(struct prediction *prediction) {
    drop_forecasts(prediction, 0);
    array_clear(&prediction->forecasts);
    array_clear(&prediction->chosen);
    array_clear(&prediction->units);
    if (prediction->joined) pipeline_joined_clear(prediction->joined);
    free(prediction->joined);
    prediction->joined = NULL;
}

const struct forecast *prediction_worst(const struct prediction *prediction) {
    const struct forecast *worst = prediction->forecasts.items;
    array_each (forecast, &prediction->forecasts) {
        if (forecast->outcome.fits != worst->outcome.fits
                ? worst->outcome.fits
                : forecast->outcome.peak_allocated > worst->outcome.peak_allocated)
            worst = forecast;
    }
    return worst;
}
