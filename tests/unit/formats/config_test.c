#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/config/config.h"
#include "tests/unit/support/check.h"

#include <unistd.h>

/* The configuration as JSON, or the error from its line on. `assignment` may be NULL. */
static const char *outcome(const char *yaml, const char *assignment) {
    static char result[8192];
    struct error error;
    struct config config = {0};
    int file = file_scratch(&error);
    assert_true(file_write_all(file, yaml, strlen(yaml)));
    char *path = text_format("/proc/self/fd/%d", file);
    bool read = config_load(&config, path, &error) && (!assignment || config_set(&config, assignment, &error)) &&
                config_finish(&config, &error);
    char *text = read ? config_json(&config) : memory_string(error.message);
    snprintf(result, sizeof result, "%s", text + (text_starts_with(text, path) ? strlen(path) + 1 : 0));
    free(text);
    free(path);
    close(file);
    config_clear(&config);
    return result;
}

TEST(an_empty_file_gives_the_defaults) {
    const char *json = outcome("# nothing\n", NULL);
    assert_has(json, "\"enabled\": true, \"collect_funcs.default\": [\"training_step\"]");
    assert_has(json, "\"schedule.warmup_iters\": 1, \"schedule.max_iter\": 2, \"save_dir\": null");
    assert_has(json, "\"cpu_stats_ping_interval\": 1,");
}

TEST(max_iter_follows_warmup_unless_it_is_given) {
    assert_has(outcome("schedule: {warmup_iters: '4', max_iter: null}", NULL), "\"schedule.max_iter\": 5");
    assert_has(outcome("schedule: {warmup_iters: 4, max_iter: 0}", NULL), "\"schedule.max_iter\": 0");
}

TEST(an_assignment_overrides_only_its_own_key) {
    assert_has(outcome("schedule: {warmup_iters: 4, max_iter: 3}", "schedule.max_iter=9"),
               "iters\": 4, \"schedule.max_iter\": 9");
    assert_has(outcome("", "collect_funcs.cpu=a,b"), "\"collect_funcs.cpu\": [\"a\", \"b\"]");
    assert_has(outcome("", "model.memprofiler_cfg.save_dir=/a: #b"), "\"save_dir\": \"/a: #b\"");
    assert_has(outcome("save_dir: /a", "save_dir=null"), "\"save_dir\": null");
}

TEST(only_our_section_of_a_larger_file_is_read) {
    const char *json =
        outcome("enabled: 7\nx: !other 1\nx: 2\nmodel:\n  - init_args:\n      memprofiler_cfg:\n"
                "        class_path: a.B\n        init_args: {track_fsdp_mem: Yes, fsdp_mem_tracker_units: gib}",
                NULL);
    assert_has(json, "\"track_fsdp_mem\": true");
    assert_has(json, "\"fsdp_mem_tracker_units\": \"GiB\"");
    assert_has(outcome("a: {memprofiler_cfg: &c {enabled: no}}\nb: {memprofiler_cfg: *c}", NULL), "\"enabled\": false");
    assert_has(outcome("a: {memprofiler_cfg: {}}\nb: {memprofiler_cfg: {}}", NULL),
               "2: memprofiler_cfg is here and on line 1");
}

TEST(finetuning_schedulers_paths_mean_our_hooks) {
    assert_has(outcome("saved_tensors_funcs: [fts_examples.profiling.npp_hooks._npp_hook, identity_lambda]", NULL),
               "[\"" CONFIG_BUILT_IN "pack\", \"" CONFIG_BUILT_IN "identity\"]");
}

TEST(a_mistake_gets_its_line_and_the_nearest_name) {
    static const char *const cases[][2] = {
        {"schedule:\n  warmup_iter: 1", "2: unknown key 'warmup_iter'; did you mean 'warmup_iters'?"},
        {"\nmax_iter: 1", "2: unknown key 'max_iter'; did you mean 'schedule.max_iter'?"},
        {"schedule:\n  save_dir: a", "2: unknown key 'save_dir'; did you mean 'save_dir', with less indentation?"},
        {"memprofiler_cgf: {}", "1: unknown key 'memprofiler_cgf'; did you mean 'memprofiler_cfg'?"},
        {"trainer: {}", "go under 'memprofiler_cfg:'"},
        {"schedule: 3", "1: schedule must be a mapping"},
        {"- a", "1: the configuration must be a mapping"},
        {"enabled: maybe", "1: enabled must be true or false, not 'maybe'"},
        {"schedule:\n  warmup_iters: 3\n  max_iter: 3",
         "3: schedule.max_iter (3) must be above schedule.warmup_iters (3)"},
        {"schedule: {warmup_iters: -1}", "must be 0 or more"},
        {"fsdp_mem_track_module_depth: 0", "must be 1 or more"},
        {"fsdp_mem_tracker_units: MiBs", "unknown unit 'MiBs'"},
        {"cpu_stats_ping_interval: 0", "must be at least"},
        {"save_dir: /dev/null", "must be a folder"},
        {"collect_funcs: {default: 'a, b'}", "'a, b' is not a name"},
        {"saved_tensors_funcs: [a.b]", "must be two functions"},
        {"saved_tensors_funcs: [a.b, identity_lamda]", "did you mean 'identity_lambda'?"},
        {"memory_hooks: {pre_forward_hooks: [hook]}", "write it as module.function"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_has(outcome(cases[i][0], NULL), cases[i][1]);
    assert_has(outcome("", "schedule.max_itr=5"),
               "--set schedule.max_itr=5: unknown key 'schedule.max_itr'; did you mean 'schedule.max_iter'?");
    assert_has(outcome("", "enabled"), "--set takes KEY=VALUE");
}

TEST(a_tilde_in_a_folder_is_the_home_folder) {
    setenv("HOME", "/no/such/home", 1);
    assert_has(outcome("save_dir: ~/runs", NULL), "\"save_dir\": \"/no/such/home/runs\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_gives_the_defaults),
        cmocka_unit_test(max_iter_follows_warmup_unless_it_is_given),
        cmocka_unit_test(an_assignment_overrides_only_its_own_key),
        cmocka_unit_test(only_our_section_of_a_larger_file_is_read),
        cmocka_unit_test(finetuning_schedulers_paths_mean_our_hooks),
        cmocka_unit_test(a_mistake_gets_its_line_and_the_nearest_name),
        cmocka_unit_test(a_tilde_in_a_folder_is_the_home_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
