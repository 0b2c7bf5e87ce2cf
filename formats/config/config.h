/* memcap's configuration: -c FILE and --set KEY=VALUE. One table gives the keys, their defaults and their help.
 *
 *     config_load(&config, path, error); config_set(&config, "schedule.max_iter=5", error); ...
 *     config_finish(&config, error);
 *     setenv(CONFIG_VARIABLE, config_json(&config), 1);
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/config/yaml.h"

/* The environment variable that carries config_json() to each process, which stores it as facts "config.KEY". */
#define CONFIG_VARIABLE "MEMCAP_CONFIG"
/* How the paths of our own hooks start. */
#define CONFIG_BUILT_IN "memcap.profiling.builtin."

enum config_key {
    CONFIG_ENABLED,
    CONFIG_DEFAULT_FUNCTIONS,
    CONFIG_CPU_FUNCTIONS,
    CONFIG_CUDA_FUNCTIONS,
    CONFIG_HISTORY_FUNCTIONS,
    CONFIG_FSDP_FUNCTIONS,
    CONFIG_WARMUP_ITERS,
    CONFIG_MAX_ITER,
    CONFIG_SAVE_DIR,
    CONFIG_DUMP_YAML,
    CONFIG_DUMP_PICKLE,
    CONFIG_ALLOCATOR_HISTORY,
    CONFIG_TRACK_FSDP,
    CONFIG_MODULE_DEPTH,
    CONFIG_UNITS,
    CONFIG_TABULATE,
    CONFIG_ROOT_MODULE,
    CONFIG_ENABLE_MEMORY_HOOKS,
    CONFIG_PRE_FORWARD_HOOKS,
    CONFIG_POST_FORWARD_HOOKS,
    CONFIG_RESET_STATE_HOOKS,
    CONFIG_ENABLE_SAVED_TENSORS_HOOKS,
    CONFIG_SAVED_TENSORS_FUNCTIONS,
    CONFIG_SAVE_HOOK_ATTRIBUTES,
    CONFIG_RETAIN_HOOKS,
    CONFIG_PING_INTERVAL,
    CONFIG_ONLY_LOG_ONCE,
    CONFIG_KEY_COUNT
};

enum config_type {
    CONFIG_BOOLEAN,
    CONFIG_COUNT, /* a whole number, from 0 */
    CONFIG_DEPTH, /* from 1, or "all" */
    CONFIG_SECONDS,
    CONFIG_TEXT,
    CONFIG_FOLDER,
    CONFIG_UNIT,
    CONFIG_NAMES,
    CONFIG_HOOKS, /* dotted paths of Python functions */
};

struct config_spec {
    const char *name; /* with its section: "schedule.max_iter" */
    enum config_type type;
    const char *initial; /* the default, as YAML */
    const char *about;
};

extern const struct config_spec config_specs[CONFIG_KEY_COUNT];

struct config_value {
    const struct yaml_value *given; /* where the user set it; NULL for a default */
    bool boolean;
    int64_t integer;
    double number;
    char *text;
    struct yaml_texts names;
};

/* Zeroed is ready for use. Clear it after a failure too. Read `values` only after config_finish(). */
struct config {
    bool given; /* by a file or an assignment; if not, memcap sets no CONFIG_VARIABLE and makes no statistics */
    struct config_value values[CONFIG_KEY_COUNT];
    ARRAY(struct yaml_tree *) trees;
};

/* `path` is a file, or the YAML itself if it starts with '{'. In both, later settings override earlier ones. */
bool config_load(struct config *config, const char *path, struct error *error);
bool config_set(struct config *config, const char *assignment, struct error *error);
/* Fills in the defaults, and checks the keys against each other. It works with nothing given too. */
bool config_finish(struct config *config, struct error *error);
void config_clear(struct config *config);

/* Every key by its dotted name, and under "places" where each given key and hook was written. The caller frees it. */
char *config_json(const struct config *config);
/* Every key with its default and meaning, for a command_spec's description. */
void config_describe(struct buffer *text);

/* Our own path for a built-in hook, under any of its names; NULL for one of the user's. */
const char *config_built_in_hook(const char *path);
