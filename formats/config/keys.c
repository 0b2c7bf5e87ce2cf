/* The configuration's keys. Their names and defaults are those of finetuning-scheduler's MemProfiler and of
 * ml-starter's CPU statistics, so that people can bring their files. */
#include "formats/config/config.h"

#include "formats/cli/display.h"

#define BUILT_IN CONFIG_BUILT_IN

enum { HELP_WIDTH = 72 };

const struct config_spec config_specs[CONFIG_KEY_COUNT] = {
    [CONFIG_ENABLED] = {"enabled", CONFIG_BOOLEAN, "true", "false runs the command unrecorded"},
    [CONFIG_DEFAULT_FUNCTIONS] = {"collect_funcs.default", CONFIG_NAMES, "[training_step]",
                                  "Functions that are added to each of the next four lists"},
    [CONFIG_CPU_FUNCTIONS] = {"collect_funcs.cpu", CONFIG_NAMES, "[]", "Functions whose entries get rss and vms"},
    [CONFIG_CUDA_FUNCTIONS] = {"collect_funcs.cuda", CONFIG_NAMES, "[]",
                               "Functions whose entries get every key of torch.cuda.memory_stats()"},
    [CONFIG_HISTORY_FUNCTIONS] = {"collect_funcs.cuda_allocator_history", CONFIG_NAMES, "[]",
                                  "Functions that get snapshots, under cuda_allocator_history"},
    [CONFIG_FSDP_FUNCTIONS] = {"collect_funcs.fsdp", CONFIG_NAMES, "[]",
                               "Functions that get a log of module states, under track_fsdp_mem"},
    [CONFIG_WARMUP_ITERS] = {"schedule.warmup_iters", CONFIG_COUNT, "1",
                             "Calls of each function that pass before any is collected"},
    [CONFIG_MAX_ITER] = {"schedule.max_iter", CONFIG_COUNT, "null",
                         "The last call that is collected, counting from 1; null is warmup_iters + 1, and 0 is no end"},
    [CONFIG_SAVE_DIR] = {"save_dir", CONFIG_FOLDER, "null", "Where the files go; null is the trace's folder"},
    [CONFIG_DUMP_YAML] = {"dump_memorystats_yaml", CONFIG_BOOLEAN, "true", "Write rank_R_memory_stats.yaml"},
    [CONFIG_DUMP_PICKLE] = {"dump_memorystats_pickle", CONFIG_BOOLEAN, "false", "Write rank_R_memory_stats.pickle"},
    [CONFIG_ALLOCATOR_HISTORY] = {"cuda_allocator_history", CONFIG_BOOLEAN, "false",
                                  "Write a snapshot for PyTorch's viewer at the start and end of each collected call"},
    [CONFIG_TRACK_FSDP] = {"track_fsdp_mem", CONFIG_BOOLEAN, "false",
                           "Write a log of module states for each collected call"},
    [CONFIG_MODULE_DEPTH] = {"fsdp_mem_track_module_depth", CONFIG_DEPTH, "2",
                             "That log's depth, and the default --depth for this trace"},
    [CONFIG_UNITS] = {"fsdp_mem_tracker_units", CONFIG_UNIT, "MiB",
                      "That log's units, and the default --units for this trace"},
    [CONFIG_TABULATE] = {"fsdp_mem_tracker_tabulate", CONFIG_BOOLEAN, "false",
                         "Draw that log as a grid, and not as plain lines"},
    [CONFIG_ROOT_MODULE] = {"fsdp_mem_tracker_root_module", CONFIG_TEXT, "\"\"",
                            "The module that the log starts from, and the default --root for this trace"},
    [CONFIG_ENABLE_MEMORY_HOOKS] = {"enable_memory_hooks", CONFIG_BOOLEAN, "true",
                                    "Run the next three lists of hooks, and save the attributes that they set"},
    [CONFIG_PRE_FORWARD_HOOKS] = {"memory_hooks.pre_forward_hooks", CONFIG_HOOKS, "[" BUILT_IN "pre_forward]",
                                  "Called as (module, args) before each module runs"},
    [CONFIG_POST_FORWARD_HOOKS] = {"memory_hooks.post_forward_hooks", CONFIG_HOOKS, "[" BUILT_IN "post_forward]",
                                   "Called as (module, args, output) after it"},
    [CONFIG_RESET_STATE_HOOKS] = {"memory_hooks.reset_state_hooks", CONFIG_HOOKS, "[" BUILT_IN "reset_state]",
                                  "Called as (model, attribute_names) before the first collected call, and after each"},
    [CONFIG_ENABLE_SAVED_TENSORS_HOOKS] = {"enable_saved_tensors_hooks", CONFIG_BOOLEAN, "true",
                                           "Watch the tensors that collected calls save for backward"},
    [CONFIG_SAVED_TENSORS_FUNCTIONS] = {"saved_tensors_funcs", CONFIG_HOOKS, "[" BUILT_IN "pack, identity_lambda]",
                                        "A pack and an unpack function; identity_lambda is the identity"},
    [CONFIG_SAVE_HOOK_ATTRIBUTES] =
        {"save_hook_attrs", CONFIG_NAMES,
         "[rss_pre_forward, rss_post_forward, rss_diff, npp_pre_forward, npp_post_forward, npp_diff]",
         "Module attributes to save, those that your own hooks set included"},
    [CONFIG_RETAIN_HOOKS] = {"retain_hooks_for_funcs", CONFIG_NAMES, "[training_step]",
                             "The memory hooks come off once these functions have passed max_iter"},
    [CONFIG_PING_INTERVAL] = {"cpu_stats_ping_interval", CONFIG_SECONDS, "1",
                              "Seconds between samples of the host; fractions are allowed"},
    [CONFIG_ONLY_LOG_ONCE] = {"cpu_stats_only_log_once", CONFIG_BOOLEAN, "false", "Take only one sample of the host"},
};

void config_describe(struct buffer *text) {
    buffer_print(text, "The configuration's keys, with their defaults. They stand at the top of the file, or under "
                       "memprofiler_cfg: anywhere in it.\n");
    for (const struct config_spec *spec = config_specs; spec < config_specs + CONFIG_KEY_COUNT; spec++) {
        buffer_print(text, "\n  %s: %s\n      ", spec->name, spec->initial);
        display_wrap(text, spec->about, 6, 6, HELP_WIDTH);
        text->size--;
    }
    buffer_print(text, "\n");
}
