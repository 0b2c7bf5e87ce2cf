/* The change that a what-if asks about, from flags and from YAML. */
#pragma once

#include "analyze/predict/list.h"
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
/* clang-format on */

#define ALL_KEYS(KEY) COMMON_KEYS(KEY) PASS_KEYS(KEY) WHATIF_KEYS(KEY)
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

/* Whether any pass is asked for: whether the events change, and not only how the allocator treats them. */
bool settings_rewrite(const struct settings *settings);
