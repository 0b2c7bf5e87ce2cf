#include "analyze/predict/pass.h"

#include "analyze/predict/checkpoint/checkpoint.h"
#include "analyze/predict/script/lifetime.h"
#include "formats/base/text.h"

#include <math.h>

enum { MOST_PRUNED = 48 }; /* layers, for which adaptive tries leaving out each in turn */

static bool is_asked(const struct settings *settings) { return settings->strategy; }

/* The flag says no, and the key may say either. */
bool checkpoint_read_recomputing(void *field, const struct key_given *given, struct error *error) {
    bool recomputes = false;
    if (given->value->source && !key_boolean(&recomputes, given, error)) return false;
    if (given->value->kind != YAML_NULL) *(enum recomputing *)field = recomputes ? RECOMPUTING_ON : RECOMPUTING_OFF;
    return true;
}

/* A flag that chooses the layers replaces whatever the file says that would contradict it. */
static void yield_to_flags(struct settings *file, const struct settings *flags) {
    if (file->recomputing && !file->strategy && !file->every && !(file->ratio > 0) && !file->offload)
        file->strategy = settings_only_offload(file) ? STRATEGY_NONE : STRATEGY_UNIFORM;
    if (file->strategy == STRATEGY_NONE || flags->strategy == STRATEGY_NONE) file->recomputing = RECOMPUTING_UNSAID;
    if (flags->strategy == STRATEGY_NONE) file->offload = false;
    enum strategy strategy = flags->strategy ? flags->strategy : file->strategy;
    bool takes_ratio = strategy == STRATEGY_UNIFORM || strategy == STRATEGY_SELECTIVE;
    if (flags->every || (flags->ratio > 0 && !takes_ratio)) file->strategy = STRATEGY_UNIFORM;
    if (flags->ratio > 0 || (flags->strategy && strategy != STRATEGY_UNIFORM)) file->every = 0;
    if (flags->every || (flags->strategy && !takes_ratio)) file->ratio = 0;
}

static bool settle(struct settings *settings, struct error *error) {
    if (!settings->strategy && (settings->every || settings->ratio > 0 || settings->offload))
        settings->strategy = STRATEGY_UNIFORM;
    const char *strategy = (const char *[]){"", "none", "uniform", "selective", "adaptive"}[settings->strategy];
    if (settings->every && settings->ratio > 0)
        return error_set(error,
                         "--checkpoint-every-n-layers and --checkpoint-ratio both say how many layers; keep one");
    if (settings->every && settings->strategy != STRATEGY_UNIFORM)
        return error_set(error, "--checkpoint-every-n-layers means uniform, which contradicts --checkpoint %s",
                         strategy);
    if (settings->ratio > 0 && (settings->strategy == STRATEGY_NONE || settings->strategy == STRATEGY_ADAPTIVE))
        return error_set(
            error, "--checkpoint-ratio contradicts --checkpoint %s, which sets the number of layers itself", strategy);
    if (settings_only_offload(settings) && !settings->offload)
        return error_set(
            error, "--no-recompute (use_gradient_checkpointing: false) needs --offload-to-cpu, or nothing changes");
    if (settings->offload && settings->strategy == STRATEGY_NONE)
        return error_set(error, "--checkpoint none chooses no layers to offload; to offload without recomputing, use "
                                "--offload-to-cpu --no-recompute");
    return true;
}

static bool load(struct recorded_run *recording, struct recorded_process *source, const struct settings *settings,
                 struct error *error) {
    (void)recording, (void)settings, (void)error;
    source->fills_cache = checkpoint_meets_cache(&source->own.script);
    return true;
}

static bool has_backward(const struct script *script) {
    array_each (call, &script->calls) {
        if (call->backward_begin != NEVER) return true;
    }
    return false;
}

static bool prepare(struct draft *draft) {
    struct prediction *prediction = draft->prediction;
    if (recomputations_are_recorded(&draft->script)) {
        prediction->inferred_saves |= !checkpoint_undo(&draft->script);
        prediction->undid_checkpointing = prediction->may_need_less = true;
    }
    if (!settings_choose_layers(draft->settings)) return true;
    if (!has_backward(&draft->script))
        return error_set(draft->error,
                         "the trace has no backward pass, so nothing is saved that checkpointing could free");
    return layers_find(&draft->layers, &draft->script, draft->settings->layers, draft->error);
}

static void choose_first(struct draft *draft, const size_t *order, size_t count) {
    for (size_t i = 0; i < draft->layers.count; i++) draft->chosen[draft->layers.items[order[i]].node] = i < count;
}

/* The fewest of the best layers that fit. Where layers differ, or ranks do, some of those may then not be needed. */
static void choose_adaptively(struct draft *draft, const size_t *order) {
    size_t low = 0, high = draft->layers.count;
    choose_first(draft, order, high);
    if (!draft_fits(draft)) return;
    for (size_t count = 0; low < high; count = (low + high) / 2) {
        choose_first(draft, order, count);
        if (draft_fits(draft))
            high = count;
        else
            low = count + 1;
    }
    choose_first(draft, order, high);
    if (high < 2 || high > MOST_PRUNED) return;
    const struct layer *layers = draft->layers.items;
    for (size_t i = high - 1; i--;) {
        if (layers[order[i]].saved == layers[order[high - 1]].saved && !draft->prediction->pipeline.stages) continue;
        draft->chosen[layers[order[i]].node] = false;
        draft->chosen[layers[order[i]].node] = !draft_fits(draft);
    }
}

static bool choose_layers(struct draft *draft) {
    const struct settings *settings = draft->settings;
    size_t total = draft->layers.count, *order = layers_rank(&draft->layers);
    double ratio = settings->ratio > 0 ? settings->ratio : settings->strategy == STRATEGY_SELECTIVE ? 0.5 : 1;
    size_t count = (size_t)ceil(ratio * (double)total - 1e-9);
    bool has_budget = source_budget(draft->source, settings);
    if (settings->strategy == STRATEGY_SELECTIVE) choose_first(draft, order, MAXIMUM(count, 1));
    if (settings->strategy == STRATEGY_ADAPTIVE && has_budget) choose_adaptively(draft, order);
    for (size_t i = 0; settings->strategy == STRATEGY_UNIFORM && i < MAXIMUM(count, 1); i++) {
        size_t index = settings->every ? i * settings->every : i * total / MAXIMUM(count, 1);
        if (index < total) draft->chosen[draft->layers.items[index].node] = true;
    }
    free(order);
    array_each (layer, &draft->layers) draft->prediction->may_need_less |= draft->chosen[layer->node];
    return has_budget || settings->strategy != STRATEGY_ADAPTIVE ||
           error_set(draft->error, "--checkpoint adaptive needs --budget, as the trace does not give a device's size");
}

static bool rewrite(struct draft *draft) {
    const struct settings *settings = draft->settings;
    if (settings_choose_layers(settings))
        draft->prediction->inferred_saves |=
            !checkpoint_apply(&draft->script, draft->chosen, !settings_only_offload(settings), settings->offload);
    return true;
}

static double margin(const struct prediction *prediction, const struct recorded_process *source,
                     const struct settings *settings) {
    double share = source->fills_cache && settings_choose_layers(settings) ? 0.04 : 0;
    if (prediction->inferred_saves && device_is_accelerator(source->device))
        share += settings_only_offload(settings) ? 0.12 : 0.05;
    return share;
}

/* They lead, since plans differ most in these. */
static void add_words(const struct prediction *prediction, const struct settings *settings, struct remarks *words) {
    const char *how = settings_only_offload(settings) ? "offloaded"
                      : settings->offload             ? "checkpointed and offloaded"
                                                      : "checkpointed";
    if (prediction->chosen.count)
        *array_insert(words, 0) = (struct remark){
            text_format("%zu of %zu layers %s", prediction->chosen.count, prediction->layer_count, how)};
    else if (settings->strategy == STRATEGY_NONE || prediction->undid_checkpointing)
        *array_insert(words, 0) = (struct remark){memory_string("no checkpointing")};
}

static void add_notes(const struct recorded_run *recording, const struct settings *settings, struct remarks *notes) {
    if (recording->sources.items[0].fills_cache && settings_choose_layers(settings) && !settings_only_offload(settings))
        *array_push(notes) = (struct remark){memory_string(
            "Checkpointing needs use_cache=False, with which the model may allocate a little differently. "
            "For an exact figure, record it that way.")};
}

const struct whatif_pass checkpoint_pass = {
    .is_asked = is_asked,
    .yield_to_flags = yield_to_flags,
    .settle = settle,
    .load = load,
    .steps = {[PASS_PREPARE] = prepare, [PASS_CHOOSE] = choose_layers, [PASS_REWRITE] = rewrite},
    .margin = margin,
    .moves_gaps = true,
    .words = add_words,
    .notes = add_notes,
};
