#include "analyze/predict/search.h"

#include "analyze/predict/script/recomputations.h"

enum { MOST_SHARDS = 1024, MOST_STAGES = 16, MOST_BATCH = 1 << 20, MICROBATCHES_A_STAGE = 4 };

#define EXPANDABLE "expandable_segments:True"

struct searcher {
    struct search *search;
    const struct recorded_run *recording;
    const struct recorded_process *source;
    bool has_layers, can_expand;
};

static char *path_of(const struct node *node) {
    const char *dot = strchr(node->name, '.');
    return memory_string(dot ? dot + 1 : "");
}

static void plan_clear(struct plan *plan) {
    array_each (path, &plan->chosen) free(*path);
    array_each (path, &plan->units) free(*path);
    array_clear(&plan->chosen);
    array_clear(&plan->units);
    free(plan->words);
    *plan = (struct plan){0};
}

static struct plan plan_from(const struct prediction *prediction, const struct settings *settings) {
    const struct forecast *worst = prediction_worst(prediction);
    struct plan plan = {*settings,
                        worst->outcome,
                        worst->source,
                        .words = prediction_words(prediction, settings),
                        .pipeline = prediction->pipeline,
                        .layer_count = prediction->layer_count,
                        .ranks = MAXIMUM(settings->shards, 1) * MAXIMUM(prediction->pipeline.ranks, 1),
                        .extra_time = prediction->extra_time,
                        .undoes_checkpointing = prediction->undid_checkpointing};
    array_each (node, &prediction->chosen) *array_push(&plan.chosen) = path_of(*node);
    array_each (node, &prediction->units) *array_push(&plan.units) = path_of(*node);
    if (!plan.chosen.count && settings_choose_layers(settings)) {
        plan.settings.strategy = plan.undoes_checkpointing ? STRATEGY_NONE : STRATEGY_RECORDED;
        plan.settings.offload = false;
    }
    return plan;
}

/* A setting that this run cannot take is one that does not fit. */
static bool fits(const struct searcher *searcher, const struct settings *settings) {
    struct prediction prediction;
    bool fitted = prediction_make(&prediction, searcher->recording, settings, NULL) && prediction.fits;
    prediction_clear(&prediction);
    return fitted;
}

/* Keeps it, if it fits and is not one that is there. Returns it if it fits. */
static const struct plan *consider(const struct searcher *searcher, const struct settings *settings) {
    struct prediction prediction;
    struct plan plan = {0};
    if (prediction_make(&prediction, searcher->recording, settings, NULL) && prediction.fits)
        plan = plan_from(&prediction, settings);
    prediction_clear(&prediction);
    if (!plan.words) return NULL;
    array_each (other, &searcher->search->plans) {
        if (strcmp(other->words, plan.words) != 0) continue;
        plan_clear(&plan);
        return other;
    }
    *array_push(&searcher->search->plans) = plan;
    return array_last(&searcher->search->plans);
}

/* With the allocator as it is; and with expandable segments, where they let it do with fewer layers. */
static bool consider_allocators(const struct searcher *searcher, struct settings settings) {
    const struct plan *plain = consider(searcher, &settings);
    size_t needed = plain ? plain->chosen.count : SIZE_MAX, before = searcher->search->plans.count;
    if (!searcher->can_expand || !needed) return plain;
    settings.allocator = EXPANDABLE;
    const struct plan *expanded = consider(searcher, &settings);
    if (expanded && expanded->chosen.count >= needed && searcher->search->plans.count > before)
        plan_clear(&searcher->search->plans.items[--searcher->search->plans.count]);
    return plain || expanded;
}

static struct settings with_layers(const struct searcher *searcher, struct settings settings, enum strategy strategy) {
    if (searcher->has_layers) settings.strategy = strategy;
    return settings;
}

/* Every saving that needs no more devices. */
static struct settings with_everything(const struct searcher *searcher, struct settings settings) {
    settings = with_layers(searcher, settings, STRATEGY_UNIFORM);
    settings.offload = searcher->has_layers && device_is_accelerator(searcher->source->device);
    if (searcher->can_expand) settings.allocator = EXPANDABLE;
    return settings;
}

static bool consider_layers(const struct searcher *searcher, struct settings settings) {
    settings = with_layers(searcher, settings, STRATEGY_ADAPTIVE);
    if (consider_allocators(searcher, settings)) return true;
    settings.offload = searcher->has_layers && device_is_accelerator(searcher->source->device);
    return settings.offload && consider_allocators(searcher, settings);
}

/* On the fewest ranks with which it fits. */
static void consider_sharding(const struct searcher *searcher, struct settings settings) {
    settings.shards = MOST_SHARDS;
    struct settings utmost = with_everything(searcher, settings);
    if (!fits(searcher, &utmost)) return;
    for (settings.shards = MAXIMUM(searcher->source->shards, 1) * 2; settings.shards <= MOST_SHARDS;
         settings.shards *= 2) {
        utmost.shards = settings.shards;
        if (fits(searcher, &utmost) && consider_layers(searcher, settings)) return;
    }
}

/* The same samples in each step, as microbatches. */
static void consider_pipeline(const struct searcher *searcher, struct settings settings, uint64_t batch) {
    for (settings.stages = 2; settings.stages <= MINIMUM(batch, MOST_STAGES); settings.stages *= 2) {
        settings.microbatches = MINIMUM(batch, settings.stages * MICROBATCHES_A_STAGE);
        while (batch % settings.microbatches) settings.microbatches--;
        settings.batch = batch / settings.microbatches;
        settings.schedule = 1 + SCHEDULE_1F1B;
        settings.drop_outputs = true;
        struct settings utmost = with_layers(searcher, settings, STRATEGY_UNIFORM);
        if (fits(searcher, &utmost) && consider_layers(searcher, settings)) return;
    }
}

/* A recorded pipeline keeps its ranks, and may do better on a schedule that holds less. */
static void consider_schedule(const struct searcher *searcher, struct settings settings) {
    settings.schedule = 1 + SCHEDULE_1F1B;
    if (searcher->recording->pipeline.kind != SCHEDULE_1F1B) consider_layers(searcher, settings);
    settings.drop_outputs = true;
    consider_layers(searcher, settings);
}

static void find_limit(const struct searcher *searcher, struct settings settings, const char *change) {
    uint64_t low = 0, high = MOST_BATCH + 1; /* one that fits, and one that does not */
    settings.batch = searcher->search->limits.count ? array_last(&searcher->search->limits)->batch : 0;
    if (!settings.batch) settings.batch = searcher->source->own.batch;
    while (low + 1 < high) {
        settings.batch = MINIMUM(settings.batch, MOST_BATCH);
        *(fits(searcher, &settings) ? &low : &high) = settings.batch;
        settings.batch = high > MOST_BATCH ? low * 2 : (low + high) / 2;
    }
    *array_push(&searcher->search->limits) = (struct batch_limit){change, low};
}

static int by_merit(const void *a, const void *b) {
    const struct plan *left = a, *right = b;
    if (left->ranks != right->ranks) return COMPARE(left->ranks, right->ranks);
    if (left->extra_time != right->extra_time) return COMPARE(left->extra_time, right->extra_time);
    return COMPARE(strlen(left->words), strlen(right->words));
}

static bool find_floor(const struct searcher *searcher, const struct settings *given, struct error *error) {
    struct settings settings = with_everything(searcher, *given);
    struct prediction prediction;
    bool made = prediction_make(&prediction, searcher->recording, &settings, error);
    if (made) searcher->search->floor = plan_from(&prediction, &settings);
    prediction_clear(&prediction);
    return made;
}

static bool can_checkpoint(const struct recorded_run *recording, struct settings settings) {
    struct prediction prediction;
    settings.strategy = STRATEGY_UNIFORM;
    bool can = prediction_make(&prediction, recording, &settings, NULL);
    prediction_clear(&prediction);
    return can;
}

bool search_run(struct search *search, const struct recorded_run *recording, const struct settings *given,
                struct error *error) {
    *search = (struct search){0};
    const struct recorded_process *source = &recording->sources.items[0];
    struct searcher searcher = {search, recording, source, given->layers || can_checkpoint(recording, *given),
                                device_has_caching_allocator(source->device) &&
                                    !source_allocator(source, given).expandable};
    if (!find_floor(&searcher, given, error)) return false;
    bool as_it_is = consider(&searcher, given), checkpointed = recomputations_are_recorded(&source->own.script);
    if (!as_it_is || checkpointed) consider_layers(&searcher, *given);
    if (!as_it_is && searcher.has_layers) {
        struct settings moving = with_layers(&searcher, *given, STRATEGY_ADAPTIVE);
        moving.offload = true;
        if (device_is_accelerator(source->device)) consider(&searcher, &moving);
        uint64_t batch = given->batch ? given->batch : source->own.batch;
        if (recording->pipeline.stages) consider_schedule(&searcher, *given);
        if (!recording->pipeline.stages) consider_sharding(&searcher, *given);
        if (!recording->pipeline.stages && !source->shards) consider_pipeline(&searcher, *given, batch);
    }
    array_each (plan, &search->plans) {
        if (recording->pipeline.stages || (source->shards && !plan->settings.shards))
            plan->ranks = MAXIMUM(recording->pipeline.ranks, 1) * (uint64_t)MAXIMUM(source->shards, 1);
    }
    array_sort(&search->plans, by_merit);
    if (!source->own.batch) return true;
    find_limit(&searcher, *given, "as recorded");
    if (searcher.has_layers)
        find_limit(&searcher, with_layers(&searcher, *given, STRATEGY_UNIFORM), "with every layer checkpointed");
    return true;
}

void search_clear(struct search *search) {
    array_each (plan, &search->plans) plan_clear(plan);
    plan_clear(&search->floor);
    array_clear(&search->plans);
    array_clear(&search->limits);
}
