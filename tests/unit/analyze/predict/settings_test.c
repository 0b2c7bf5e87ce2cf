#include "analyze/measure/ranks/schedules.h"
#include "analyze/predict/settings.h"
#include "tests/unit/support/story.h"

#include <unistd.h>

struct reading {
    struct settings settings;
    struct error error;
    bool read;
};

/* `flags` are names and values in turn, ended by NULL. The texts in the result are not valid. */
static struct reading read_settings(const char *yaml, const char *const *flags) {
    struct arguments arguments = {0};
    char path[] = "/tmp/whatif-XXXXXX";
    int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, yaml, strlen(yaml)), strlen(yaml));
    close(descriptor);
    arguments_add(&arguments, "config", path);
    for (; *flags; flags += 2) arguments_add(&arguments, flags[0], flags[1]);
    struct reading reading;
    struct yaml_tree file = {0};
    reading.read = settings_read(&reading.settings, &file, &arguments, &reading.error);
    yaml_tree_clear(&file);
    arguments_clear(&arguments);
    unlink(path);
    return reading;
}

#define READ(yaml, ...) read_settings(yaml, (const char *[]){__VA_ARGS__})

static void a_jobs_own_file_gives_the_settings(void **state) {
    (void)state;
    struct reading reading =
        READ("learning_rate: 0.1\nbatch_size: 3\nshard: 8\nbudget: 2 GiB\nactivation_checkpointing:\n"
             "  checkpoint_every_n_layers: 2\n  offload_to_cpu: yes\n  use_gradient_checkpointing: false\n",
             NULL);
    assert_true(reading.read);
    assert_int_equal(reading.settings.strategy, STRATEGY_UNIFORM);
    assert_int_equal(reading.settings.every, 2);
    assert_true(reading.settings.offload && settings_only_offload(&reading.settings));
    assert_int_equal(reading.settings.shards, 8);
    assert_int_equal(reading.settings.budget, (uint64_t)2 << 30);
}

static void a_flag_replaces_what_it_would_contradict_in_the_file(void **state) {
    (void)state;
    const char *yaml = "activation_checkpointing: {strategy: uniform, checkpoint_every_n_layers: 2}";
    struct reading reading = READ(yaml, "checkpoint", "selective", NULL);
    assert_true(reading.read && reading.settings.strategy == STRATEGY_SELECTIVE && !reading.settings.every);
    reading = READ(yaml, "checkpoint-ratio", "0.25", NULL);
    assert_true(reading.read && reading.settings.ratio == 0.25 && !reading.settings.every);
    yaml = "activation_checkpointing: {use_gradient_checkpointing: false}";
    assert_int_equal(READ(yaml, NULL).settings.strategy, STRATEGY_NONE);
    reading = READ(yaml, "checkpoint", "uniform", NULL);
    assert_true(reading.read && !settings_only_offload(&reading.settings));
    reading = READ("pipeline: {schedule: gpipe, stages: 2}", "schedule", "interleaved", NULL);
    assert_true(reading.read && reading.settings.schedule == 1 + SCHEDULE_INTERLEAVED && reading.settings.stages == 2);
}

static void assert_refused(struct reading reading, const char *words) {
    assert_false(reading.read);
    if (!strstr(reading.error.message, words)) fail_msg("%s", reading.error.message);
}

static void contradictions_and_slips_are_refused(void **state) {
    (void)state;
    assert_refused(READ("", "checkpoint", "none", "checkpoint-every-n-layers", "2", NULL), "contradicts");
    assert_refused(READ("", "checkpoint", "adaptive", "checkpoint-ratio", "0.5", NULL), "contradicts");
    assert_refused(READ("", "checkpoint-ratio", "0.5", "checkpoint-every-n-layers", "2", NULL), "keep one");
    assert_refused(READ("", "checkpoint", "none", "offload-to-cpu", "", NULL), "no layers to offload");
    assert_refused(READ("", "no-recompute", "", NULL), "needs --offload-to-cpu");
    assert_refused(READ("", "checkpoint-ratio", "nan", NULL), "above 0");
    assert_refused(READ("", "batch", "0", NULL), "whole number");
    assert_refused(READ("", "allocator", "expandable:True", NULL), "expandable_segments");
    assert_refused(READ("activation_checkpointing:\n  stratgy: none", NULL), ":2: unknown key 'stratgy'");
    assert_refused(READ("stages: 2", NULL), "did you mean 'pipeline.stages'");
    assert_refused(READ("shard: 0", NULL), ":1: shard must be a whole number from 1");
    assert_refused(READ("batch: 2\nactivation_checkpoint: {}", NULL), "did you mean 'activation_checkpointing'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_jobs_own_file_gives_the_settings),
        cmocka_unit_test(a_flag_replaces_what_it_would_contradict_in_the_file),
        cmocka_unit_test(contradictions_and_slips_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
