/* The change that a what-if asks about, from flags and from YAML. */
#pragma once

#include "analyze/measure/ranks/schedules.h"
#include "formats/cli/arguments.h"
#include "formats/config/yaml.h"

enum strategy { STRATEGY_RECORDED, STRATEGY_NONE, STRATEGY_UNIFORM, STRATEGY_SELECTIVE, STRATEGY_ADAPTIVE };

/* Zeroed changes nothing. A number is 0, and a text NULL, where it was not given. */
struct settings {
    enum strategy strategy;
    uint64_t every;
    double ratio;
    bool offload, no_recompute;
    const char *layers;

    const char *schedule;
    uint64_t stages, microbatches, chunks;
    bool drop_outputs;

    uint64_t shards;
    uint64_t batch, recorded_batch, other_batch;
    const char *allocator;
    uint64_t budget;
};

/* All are whatif's options, and plan's are the first SETTINGS_SHARED_COUNT. */
enum { SETTINGS_OPTION_COUNT = 19, SETTINGS_SHARED_COUNT = 6 };
extern const struct option_spec settings_options[SETTINGS_OPTION_COUNT];

/* Flags override the file that -c names, which goes into `file`. The settings borrow from that and the arguments. */
bool settings_read(struct settings *settings, struct yaml_tree *file, const struct arguments *arguments,
                   struct error *error);

static inline bool settings_choose_layers(const struct settings *settings) {
    return settings->strategy > STRATEGY_NONE;
}

static inline bool settings_pipeline(const struct settings *settings) {
    return settings->schedule || settings->stages || settings->microbatches || settings->chunks ||
           settings->drop_outputs;
}

/* Whether the events change, and not only how the allocator treats them. */
static inline bool settings_rewrite(const struct settings *settings) {
    return settings->strategy || settings_pipeline(settings) || settings->shards || settings->batch;
}
