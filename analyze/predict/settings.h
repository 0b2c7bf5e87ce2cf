/* The change that a what-if asks about, from flags and from YAML. */
#pragma once

#include "analyze/measure/ranks/schedules.h"
#include "formats/config/key_table.h"

/* Each is KEY(its field's type, the field, its reader, its name in YAML, and then its flag's struct option_spec). */
/* clang-format off */
#define COMMON_KEYS(KEY) \
    KEY(uint64_t, budget, key_size, "budget", \
        "budget", 0, "SIZE", "The device's memory, such as 40GiB (default: the recorded device's)") \
    KEY(const char *, layers, key_text, "activation_checkpointing.layers", \
        "layers", 0, "PATTERN", "The layers: a class, or a pattern such as '*.mlp' (default: the repeated blocks)")

#define WHATIF_KEYS(KEY) \
    KEY(const char *, allocator, key_text, "allocator", \
        "allocator", 0, "SETTINGS", "Change the allocator's settings, written as in PYTORCH_ALLOC_CONF") \
    KEY(const char *, config, key_text, NULL, \
        "config", 'c', "CONFIG", "Read settings from this YAML file; flags override it")

#define BATCH_KEYS(KEY) \
    KEY(const char *, other, key_text, NULL, \
        "with", 0, "TRACE", "A trace of the same job at another batch size; repeat it for each host") \
    KEY(uint64_t, recorded_batch, key_count, "recorded_batch", \
        "recorded-batch", 0, "B", "The trace's batch size (default: the first dimension of the root's input)") \
    KEY(uint64_t, other_batch, key_count, NULL, \
        "with-batch", 0, "B", "The same for --with") \
    KEY(uint64_t, batch, key_count, "batch", \
        "batch", 0, "B", "The batch size on each rank; in a pipeline, the microbatch's")

enum strategy { STRATEGY_RECORDED, STRATEGY_NONE, STRATEGY_UNIFORM, STRATEGY_SELECTIVE, STRATEGY_ADAPTIVE };
enum recomputing { RECOMPUTING_UNSAID, RECOMPUTING_ON, RECOMPUTING_OFF };

#define CHECKPOINT_KEYS(KEY) \
    KEY(enum strategy, strategy, key_choice, "activation_checkpointing.strategy", \
        "checkpoint", 0, "STRATEGY", "Which layers recompute their activations", "none|uniform|selective|adaptive") \
    KEY(uint64_t, every, key_count, "activation_checkpointing.checkpoint_every_n_layers", \
        "checkpoint-every-n-layers", 0, "N", "Layers 0, N, 2N and so on") \
    KEY(double, ratio, key_share, "activation_checkpointing.checkpoint_ratio", \
        "checkpoint-ratio", 0, "R", "This share of the layers, rounded up (default: 1, or 0.5 if selective)") \
    KEY(bool, offload, key_boolean, "activation_checkpointing.offload_to_cpu", \
        "offload-to-cpu", 0, NULL, "Move what those layers still save to host memory") \
    KEY(enum recomputing, recomputing, checkpoint_read_recomputing, "activation_checkpointing.use_gradient_checkpointing", \
        "no-recompute", 0, NULL, "With --offload-to-cpu: move all that they save, and recompute nothing")

#define SHARD_KEYS(KEY) \
    KEY(uint64_t, shards, key_count, "shard", \
        "shard", 0, "N", "Shard over N ranks, as fully_shard on each layer and the root does")

/* `schedule` is 1 + an enum schedule_kind. */
#define PIPELINE_KEYS(KEY) \
    KEY(unsigned, schedule, key_choice, "pipeline.schedule", "schedule", 0, "NAME", \
        "The pipeline's schedule (default: the recorded one, or 1f1b)", "gpipe|1f1b|interleaved") \
    KEY(uint64_t, stages, key_count, "pipeline.stages", \
        "stages", 0, "P", "The pipeline's ranks") \
    KEY(uint64_t, microbatches, key_count, "pipeline.microbatches", \
        "microbatches", 0, "M", "Microbatches in each step, each as large as the recorded batch") \
    KEY(uint64_t, chunks, key_count, "pipeline.chunks", \
        "chunks", 0, "V", "Stages on each rank, if interleaved (default: 2)") \
    KEY(bool, drop_outputs, key_boolean, "pipeline.drop_outputs", \
        "drop-outputs", 0, NULL, "The last stage keeps no outputs, as with step(return_outputs=False)")
/* clang-format on */

#define ALL_KEYS(KEY)                                                                                                  \
    COMMON_KEYS(KEY) BATCH_KEYS(KEY) CHECKPOINT_KEYS(KEY) SHARD_KEYS(KEY) PIPELINE_KEYS(KEY) WHATIF_KEYS(KEY)
#define KEY_FIELD(type, field, ...) type field;
#define KEY_OPTION(type, field, read, name, ...) {__VA_ARGS__},

/* Zeroed changes nothing. A number is 0, and a text NULL, where it was not given. */
struct settings {
    ALL_KEYS(KEY_FIELD)
};

/* Flags override the file that -c names, which goes into `file`. The settings borrow from that and the arguments. */
bool settings_read(struct settings *settings, struct yaml_tree *file, const struct arguments *arguments,
                   struct error *error);

static inline bool settings_choose_layers(const struct settings *settings) {
    return settings->strategy > STRATEGY_NONE;
}

static inline bool settings_only_offload(const struct settings *settings) {
    return settings->recomputing == RECOMPUTING_OFF;
}

static inline bool settings_pipeline(const struct settings *settings) {
    return settings->schedule || settings->stages || settings->microbatches || settings->chunks ||
           settings->drop_outputs;
}

/* Whether the events change, and not only how the allocator treats them. */
static inline bool settings_rewrite(const struct settings *settings) {
    return settings->strategy || settings_pipeline(settings) || settings->shards || settings->batch;
}
