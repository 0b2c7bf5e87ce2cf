#include "analyze/predict/settings.h"

#include "analyze/allocator/model.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

enum { MOST_COUNTED = 1 << 24 };

const struct option_spec settings_options[SETTINGS_OPTION_COUNT] = {
    {"budget", 0, "SIZE", "The device's memory, such as 40GiB (default: the recorded device's)"},
    {"layers", 0, "PATTERN", "The layers: a class, or a pattern such as '*.mlp' (default: the repeated blocks)"},
    {"with", 0, "TRACE", "A trace of the same job at another batch size; repeat it for each host"},
    {"recorded-batch", 0, "B", "The trace's batch size (default: the first dimension of the root's input)"},
    {"with-batch", 0, "B", "The same for --with"},
    {"batch", 0, "B", "The batch size on each rank; in a pipeline, the microbatch's"},
    {"config", 'c', "CONFIG", "Read settings from this YAML file; flags override it"},
    {"checkpoint", 0, "STRATEGY", "Which layers recompute their activations", "none|uniform|selective|adaptive"},
    {"checkpoint-every-n-layers", 0, "N", "Layers 0, N, 2N and so on"},
    {"checkpoint-ratio", 0, "R", "This share of the layers, rounded up (default: 1, or 0.5 if selective)"},
    {"offload-to-cpu", 0, NULL, "Move what those layers still save to host memory"},
    {"no-recompute", 0, NULL, "With --offload-to-cpu: move all that they save, and recompute nothing"},
    {"shard", 0, "N", "Shard over N ranks, as fully_shard on each layer and the root does"},
    {"schedule", 0, "NAME", "The pipeline's schedule (default: the recorded one, or 1f1b)", "gpipe|1f1b|interleaved"},
    {"stages", 0, "P", "The pipeline's ranks"},
    {"microbatches", 0, "M", "Microbatches in each step, each as large as the recorded batch"},
    {"chunks", 0, "V", "Stages on each rank, if interleaved (default: 2)"},
    {"drop-outputs", 0, NULL, "The last stage keeps no outputs, as with step(return_outputs=False)"},
    {"allocator", 0, "SETTINGS", "Change the allocator's settings, written as in PYTORCH_ALLOC_CONF"},
};

static const char *const strategies[] = {"none", "uniform", "selective", "adaptive"};
static const char *const schedules[] = {"gpipe", "1f1b", "interleaved"};

static bool file_count(const struct yaml_value *mapping, const char *key, uint64_t *count, struct error *error) {
    const struct yaml_value *value = yaml_get(mapping, key);
    int64_t number = 0;
    if (!yaml_to_integer(value, key, &number, error)) return false;
    *count = (uint64_t)number;
    return !value || (number > 0 && number <= MOST_COUNTED) ||
           yaml_fail(value, error, "%s must be from 1 to %d", key, MOST_COUNTED);
}

static bool file_checkpointing(struct settings *settings, const struct yaml_value *section, struct error *error) {
    static const char *const keys[] = {"strategy",       "checkpoint_every_n_layers",  "checkpoint_ratio",
                                       "offload_to_cpu", "use_gradient_checkpointing", "layers"};
    const struct yaml_value *ratio = yaml_get(section, keys[2]), *recomputes = yaml_get(section, keys[4]);
    size_t strategy = SIZE_MAX;
    bool recompute = true;
    if (!yaml_check_keys(section, "activation_checkpointing", keys, COUNT_OF(keys), error) ||
        !yaml_to_choice(yaml_get(section, keys[0]), keys[0], strategies, COUNT_OF(strategies), &strategy, error) ||
        !file_count(section, keys[1], &settings->every, error) ||
        !yaml_to_number(ratio, keys[2], &settings->ratio, error) ||
        !yaml_to_boolean(yaml_get(section, keys[3]), keys[3], &settings->offload, error) ||
        !yaml_to_boolean(recomputes, keys[4], &recompute, error) ||
        !yaml_to_text(yaml_get(section, keys[5]), keys[5], &settings->layers, error))
        return false;
    if (ratio && !(settings->ratio > 0 && settings->ratio <= 1))
        return yaml_fail(ratio, error, "checkpoint_ratio must be above 0 and at most 1");
    if (strategy != SIZE_MAX) settings->strategy = STRATEGY_NONE + strategy;
    if (!settings->strategy && recomputes && !settings->every && !ratio && !settings->offload)
        settings->strategy = recompute ? STRATEGY_UNIFORM : STRATEGY_NONE;
    settings->no_recompute = !recompute && settings->strategy != STRATEGY_NONE;
    return true;
}

static bool file_pipeline(struct settings *settings, const struct yaml_value *section, struct error *error) {
    static const char *const keys[] = {"schedule", "stages", "microbatches", "chunks", "drop_outputs"};
    size_t schedule = SIZE_MAX;
    bool read = yaml_check_keys(section, "pipeline", keys, COUNT_OF(keys), error) &&
                yaml_to_choice(yaml_get(section, keys[0]), keys[0], schedules, COUNT_OF(schedules), &schedule, error) &&
                file_count(section, keys[1], &settings->stages, error) &&
                file_count(section, keys[2], &settings->microbatches, error) &&
                file_count(section, keys[3], &settings->chunks, error) &&
                yaml_to_boolean(yaml_get(section, keys[4]), keys[4], &settings->drop_outputs, error);
    if (schedule != SIZE_MAX) settings->schedule = schedules[schedule];
    return read;
}

static const char *const top_keys[] = {"activation_checkpointing", "pipeline",  "shard", "batch",
                                       "recorded_batch",           "allocator", "budget"};

/* The file may be the job's own configuration, so other keys are only wrong where they look like slips. */
static bool check_top(const struct yaml_value *root, struct error *error) {
    if (root->kind == YAML_NULL) return true;
    if (root->kind != YAML_MAPPING)
        return yaml_check_keys(root, "the configuration", top_keys, COUNT_OF(top_keys), error);
    bool any = false;
    for (size_t i = 0; i < root->entries.count; i++) {
        const struct yaml_value *key = root->entries.items[i].key;
        const char *nearest = text_nearest(key->text, top_keys, COUNT_OF(top_keys));
        bool known = nearest && !strcmp(nearest, key->text);
        if (nearest == top_keys[0] && !known)
            return yaml_fail(key, error, "unknown key '%.100s'; did you mean '%s'?", key->text, nearest);
        any |= known;
    }
    return any || yaml_check_keys(root, "the configuration", top_keys, COUNT_OF(top_keys), error);
}

static bool read_file(struct settings *settings, struct yaml_tree *file, const char *path, struct error *error) {
    if (!yaml_tree_load(file, path, error) || !check_top(file->root, error)) return false;
    const struct yaml_value *root = file->root;
    return file_checkpointing(settings, yaml_get(root, top_keys[0]), error) &&
           file_pipeline(settings, yaml_get(root, top_keys[1]), error) &&
           file_count(root, "shard", &settings->shards, error) && file_count(root, "batch", &settings->batch, error) &&
           file_count(root, "recorded_batch", &settings->recorded_batch, error) &&
           yaml_to_text(yaml_get(root, "allocator"), "allocator", &settings->allocator, error) &&
           yaml_to_size(yaml_get(root, "budget"), "budget", &settings->budget, error);
}

static bool flag_count(const struct arguments *arguments, const char *name, uint64_t *count, struct error *error) {
    const char *text = arguments_value(arguments, name);
    int64_t number;
    if (!text) return true;
    if (!text_to_integer(text, &number) || number < 1 || number > MOST_COUNTED)
        return error_set(error, "--%s takes a whole number from 1 to %d, and not '%s'", name, MOST_COUNTED, text);
    *count = (uint64_t)number;
    return true;
}

static void flag_text(const struct arguments *arguments, const char *name, const char **text) {
    if (arguments_value(arguments, name)) *text = arguments_value(arguments, name);
}

/* A flag that chooses the layers replaces whatever the file says that would contradict it. */
static bool flag_checkpointing(struct settings *settings, const struct arguments *arguments, struct error *error) {
    const char *strategy = arguments_value(arguments, "checkpoint"),
               *ratio = arguments_value(arguments, "checkpoint-ratio");
    const char *every = arguments_value(arguments, "checkpoint-every-n-layers");
    for (size_t i = 0; strategy && i < COUNT_OF(strategies); i++)
        if (!strcmp(strategy, strategies[i])) settings->strategy = STRATEGY_NONE + i;
    bool takes_ratio = settings->strategy == STRATEGY_UNIFORM || settings->strategy == STRATEGY_SELECTIVE;
    if (!strategy && (every || (ratio && !takes_ratio))) settings->strategy = STRATEGY_UNIFORM;
    if (ratio || (strategy && settings->strategy != STRATEGY_UNIFORM)) settings->every = 0;
    if (every || (strategy && !takes_ratio)) settings->ratio = 0;
    if (strategy && settings->strategy == STRATEGY_NONE) settings->offload = settings->no_recompute = false;
    settings->offload |= arguments_value(arguments, "offload-to-cpu") != NULL;
    settings->no_recompute |= arguments_value(arguments, "no-recompute") != NULL;
    if (ratio) {
        char *end;
        settings->ratio = strtod(ratio, &end);
        if (*end || !(settings->ratio > 0 && settings->ratio <= 1))
            return error_set(error, "--checkpoint-ratio takes a number above 0 and at most 1, and not '%s'", ratio);
    }
    return flag_count(arguments, "checkpoint-every-n-layers", &settings->every, error);
}

static bool read_flags(struct settings *settings, const struct arguments *arguments, struct error *error) {
    const char *budget = arguments_value(arguments, "budget");
    if (budget && !size_parse(budget, &settings->budget, error)) return error_prefix(error, "--budget");
    if (budget && !settings->budget) return error_set(error, "--budget must be more than 0");
    flag_text(arguments, "layers", &settings->layers);
    flag_text(arguments, "schedule", &settings->schedule);
    flag_text(arguments, "allocator", &settings->allocator);
    settings->drop_outputs |= arguments_value(arguments, "drop-outputs") != NULL;
    return flag_checkpointing(settings, arguments, error) && flag_count(arguments, "shard", &settings->shards, error) &&
           flag_count(arguments, "stages", &settings->stages, error) &&
           flag_count(arguments, "microbatches", &settings->microbatches, error) &&
           flag_count(arguments, "chunks", &settings->chunks, error) &&
           flag_count(arguments, "batch", &settings->batch, error) &&
           flag_count(arguments, "recorded-batch", &settings->recorded_batch, error) &&
           flag_count(arguments, "with-batch", &settings->other_batch, error);
}

static bool check_checkpointing(const struct settings *settings, struct error *error) {
    const char *strategy = settings->strategy ? strategies[settings->strategy - STRATEGY_NONE] : "";
    if (settings->every && settings->ratio > 0)
        return error_set(error,
                         "--checkpoint-every-n-layers and --checkpoint-ratio both say how many layers; keep one");
    if (settings->every && settings->strategy != STRATEGY_UNIFORM)
        return error_set(error, "--checkpoint-every-n-layers means uniform, which contradicts --checkpoint %s",
                         strategy);
    if (settings->ratio > 0 && (settings->strategy == STRATEGY_NONE || settings->strategy == STRATEGY_ADAPTIVE))
        return error_set(
            error, "--checkpoint-ratio contradicts --checkpoint %s, which sets the number of layers itself", strategy);
    if (settings->no_recompute && !settings->offload)
        return error_set(
            error, "--no-recompute (use_gradient_checkpointing: false) needs --offload-to-cpu, or nothing changes");
    if (settings->offload && settings->strategy == STRATEGY_NONE)
        return error_set(error, "--checkpoint none chooses no layers to offload; to offload without recomputing, use "
                                "--offload-to-cpu --no-recompute");
    return true;
}

bool settings_read(struct settings *settings, struct yaml_tree *file, const struct arguments *arguments,
                   struct error *error) {
    *settings = (struct settings){0};
    const char *path = arguments_value(arguments, "config");
    if ((path && !read_file(settings, file, path, error)) || !read_flags(settings, arguments, error)) return false;
    if (!settings->strategy && (settings->every || settings->ratio > 0 || settings->offload))
        settings->strategy = STRATEGY_UNIFORM;
    struct allocator_settings allocator = allocator_defaults();
    if (!allocator_settings_parse(&allocator, settings->allocator, error)) return error_prefix(error, "--allocator");
    if (allocator.unmodelled)
        return error_set(error, "--allocator knows expandable_segments, max_split_size_mb, max_non_split_rounding_mb, "
                                "large_segment_size_mb and roundup_power2_divisions");
    if (settings->shards == 1) return error_set(error, "--shard needs 2 ranks or more");
    return check_checkpointing(settings, error);
}
