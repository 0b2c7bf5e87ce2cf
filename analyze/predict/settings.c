#include "analyze/predict/settings.h"

#include "analyze/allocator/model.h"

/* The flag says no, and the key may say either. */
static bool checkpoint_read_recomputing(void *field, const struct key_given *given, struct error *error) {
    bool recomputes = false;
    if (given->value->source && !key_boolean(&recomputes, given, error)) return false;
    if (given->value->kind != YAML_NULL) *(enum recomputing *)field = recomputes ? RECOMPUTING_ON : RECOMPUTING_OFF;
    return true;
}

#define KEY_ROW(type, field, read, name, ...) {name, read, offsetof(struct settings, field), {__VA_ARGS__}},

static const struct key keys[] = {ALL_KEYS(KEY_ROW)};
/* The file may be the job's own configuration. */
static const struct key_table table = {keys, COUNT_OF(keys), "the configuration", "activation_checkpointing",
                                       .shares_file = true};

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

static bool check_checkpointing(const struct settings *settings, struct error *error) {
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

bool settings_read(struct settings *settings, struct yaml_tree *file, const struct arguments *arguments,
                   struct error *error) {
    struct settings flags = *settings = (struct settings){0};
    if (!key_table_read_flags(&table, &flags, arguments, error) ||
        (flags.config &&
         !(yaml_tree_load(file, flags.config, error) && key_table_read(&table, settings, file->root, error))))
        return false;
    yield_to_flags(settings, &flags);
    key_table_read_flags(&table, settings, arguments, error);
    if (arguments_value(arguments, "budget") && !flags.budget) return error_set(error, "--budget must be more than 0");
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
