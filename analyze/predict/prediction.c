#include "analyze/predict/pass.h"
#include "analyze/predict/script/saves.h"
#include "formats/base/buffer.h"

#include <math.h>

#define PASS_DECLARATION(name) extern const struct whatif_pass name##_pass;
#define PASS_ADDRESS(name) &name##_pass,

PASSES(PASS_DECLARATION)
const struct whatif_pass *const passes[] = {PASSES(PASS_ADDRESS) NULL};

static bool take_step(struct draft *draft, enum pass_step step) {
    for (size_t i = 0; i < WHATIF_PASS_COUNT; i++) {
        draft->state = &draft->prediction->states[i];
        if (passes[i]->steps[step] && passes[i]->is_asked(draft->settings) && !passes[i]->steps[step](draft))
            return false;
    }
    return true;
}

static uint64_t iteration_time(const struct script *script) {
    uint32_t first, end;
    script_iteration(script, script->last_iteration, &first, &end);
    return script_time(script, first, end);
}

bool draft_open_rank(const struct draft *draft, const struct recorded_process *source, struct script *script) {
    struct draft rank = {draft->prediction, draft->recording, draft->settings, source, .error = draft->error};
    script_copy(&rank.script, &source->own.script);
    bool opened = take_step(&rank, PASS_OPEN);
    *script = rank.script;
    return opened;
}

struct forecast *draft_add_rank(struct draft *draft, const struct recorded_process *source, int rank) {
    struct forecast *forecast = array_push(&draft->ranks);
    *forecast = (struct forecast){source, .allocator = source_allocator(source, draft->settings), .rank = rank};
    return forecast;
}

/* --layers names the units too, unless it was given to checkpoint parts of the repeated blocks. */
static bool find_units(struct draft *draft) {
    const struct tree *tree = draft->script.tree;
    if (draft->layers.count && layers_find(&draft->units, &draft->script, NULL, NULL)) {
        array_each (unit, &draft->units) {
            if (tree_contains(tree, unit->node, draft->layers.items[0].node) &&
                unit->node != draft->layers.items[0].node)
                return true;
        }
    }
    array_clear(&draft->units);
    return layers_find(&draft->units, &draft->script, draft->settings->layers, draft->error);
}

/* Leaves the ranks in `result`, which borrows the rest from the draft. Clear those after a failure too. */
static bool rewrite(struct draft *result, const struct draft *draft) {
    *result = *draft;
    script_copy(&result->script, &draft->script);
    bool made = take_step(result, PASS_REWRITE);
    saves_drop(&result->script);
    result->time = (double)iteration_time(&result->script);
    draft_add_rank(result, draft->source, draft->source->process->rank)->script = result->script;
    result->script = (struct script){0};
    return made && take_step(result, PASS_SPREAD);
}

static void forecasts_clear(struct forecasts *forecasts) {
    array_each (forecast, forecasts) script_clear(&forecast->script);
    array_clear(forecasts);
}

static double margin_of(const struct prediction *prediction, const struct recorded_process *source,
                        const struct settings *settings) {
    double margin = 0, for_gaps = 0;
    for (const struct whatif_pass *const *pass = passes; *pass; pass++) {
        if (!(*pass)->is_asked(settings)) continue;
        margin += (*pass)->least_margin + ((*pass)->margin ? (*pass)->margin(prediction, source, settings) : 0);
        if ((*pass)->moves_gaps) for_gaps = device_has_caching_allocator(source->device) ? 0.02 : 0.005;
    }
    return margin + for_gaps;
}

/* Near the limit, whether a run fits turns on the order of single allocations, so it must fit with less too. */
static bool fits_safely(const struct prediction *prediction, const struct forecast *forecast,
                        const struct settings *settings) {
    struct allocator_settings allocator = forecast->allocator;
    double margin = margin_of(prediction, forecast->source, settings), capacity = (double)allocator.capacity;
    if (allocator.capacity == UINT64_MAX) return true;
    for (int halves = margin > 0 ? 2 : 0; halves >= 0; halves--) {
        allocator.capacity = (uint64_t)(capacity * (1 - margin * halves / 2));
        if (!play_fits(&forecast->script, forecast->source->device, &allocator)) return false;
    }
    return true;
}

bool draft_fits(const struct draft *draft) {
    struct draft trial;
    bool fits = rewrite(&trial, draft);
    array_each (forecast, &trial.ranks) fits = fits && fits_safely(draft->prediction, forecast, draft->settings);
    forecasts_clear(&trial.ranks);
    return fits;
}

static bool add_forecasts(const struct draft *draft, double recorded_time) {
    struct prediction *prediction = draft->prediction;
    const struct node *nodes = draft->script.tree->nodes.items;
    struct draft result;
    bool made = rewrite(&result, draft);
    double extra = recorded_time > 0 ? 100 * (result.time / recorded_time - 1) : 0;
    prediction->extra_time = prediction->forecasts.count ? fmax(prediction->extra_time, extra) : extra;
    array_each (forecast, &result.ranks) *array_push(&prediction->forecasts) = *forecast;
    array_clear(&result.ranks);
    array_each (layer, &draft->layers) {
        if (draft->chosen[layer->node]) *array_push(&prediction->chosen) = &nodes[layer->node];
    }
    array_each (unit, &draft->units) *array_push(&prediction->units) = &nodes[unit->node];
    prediction->layer_count += draft->layers.count;
    return made;
}

static bool predict_model(struct draft draft) {
    bool made = draft_open_rank(&draft, draft.source, &draft.script) && take_step(&draft, PASS_JOIN);
    double recorded_time = made ? (double)iteration_time(&draft.script) : 0;
    draft.chosen = memory_zeroed(draft.script.tree->nodes.count + 1, sizeof *draft.chosen);
    made = made && take_step(&draft, PASS_PREPARE) && (!draft.needs_units || find_units(&draft)) &&
           take_step(&draft, PASS_CHOOSE) && add_forecasts(&draft, recorded_time);
    script_clear(&draft.script);
    array_clear(&draft.layers);
    array_clear(&draft.units);
    free(draft.chosen);
    return made;
}

bool prediction_make(struct prediction *prediction, const struct recorded_run *recording,
                     const struct settings *settings, struct error *error) {
    *prediction = (struct prediction){.fits = true};
    size_t models = recording->sources.count;
    for (const struct whatif_pass *const *pass = passes; *pass; pass++)
        if ((*pass)->steps[PASS_JOIN] && (*pass)->is_asked(settings)) models = 1;
    for (size_t i = 0; i < models; i++)
        if (!predict_model(
                (struct draft){prediction, recording, settings, &recording->sources.items[i], .error = error}))
            return false;
    array_each (forecast, &prediction->forecasts) {
        if (!prediction->may_need_less)
            prediction->fits &= !source_fails_in(forecast->source, settings, forecast->allocator.capacity);
        forecast->outcome = play_measure(&forecast->script, forecast->source->device, &forecast->allocator);
        prediction->fits = prediction->fits && forecast->outcome.fits && fits_safely(prediction, forecast, settings);
    }
    return true;
}

void prediction_clear(struct prediction *prediction) {
    forecasts_clear(&prediction->forecasts);
    array_clear(&prediction->chosen);
    array_clear(&prediction->units);
    for (size_t i = 0; i < WHATIF_PASS_COUNT; i++)
        if (prediction->states[i]) passes[i]->clear_state(prediction->states[i]);
    *prediction = (struct prediction){0};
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

char *prediction_words(const struct prediction *prediction, const struct settings *settings) {
    struct remarks words = {0};
    for (const struct whatif_pass *const *pass = passes; *pass; pass++)
        if ((*pass)->words && (*pass)->is_asked(settings)) (*pass)->words(prediction, settings, &words);
    if (settings->allocator) *array_push(&words) = (struct remark){memory_string(settings->allocator)};
    struct buffer text = {0};
    array_each (word, &words) {
        buffer_print(&text, "%s%s", text.size ? ", " : "", word->text);
        free(word->text);
    }
    array_clear(&words);
    if (!text.size) buffer_print(&text, "no change");
    return buffer_text(&text);
}

struct remarks prediction_remarks(const struct recorded_run *recording, const struct settings *settings) {
    struct remarks notes = {0};
    for (const struct whatif_pass *const *pass = passes; *pass; pass++)
        if ((*pass)->notes && (*pass)->is_asked(settings)) (*pass)->notes(recording, settings, &notes);
    return notes;
}
