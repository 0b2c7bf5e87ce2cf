/* A model of four layers and a batch of 4, in whole MiB. Each layer has a weight of 2, saves 100 of its own, and
 * passes on 12. Its backward pass frees those once it has made a gradient. */
#include "analyze/commands/whatif.h"
#include "analyze/replay/survey.h"
#include "formats/base/text.h"
#include "tests/unit/support/opened.h"

#define MIB ((uint64_t)1 << 20)

enum { LAYERS = 4, WEIGHT = 2, SAVED = 100, HIDDEN = 12, WEIGHTS = LAYERS * WEIGHT };

struct model {
    struct story story;
    uint32_t root, layers[LAYERS], inner[LAYERS];
};

static void pass(struct story *story, enum event_kind kind, uint64_t address) {
    uint32_t shape = catalog_intern_string(story->catalog, "float32[4,768,1024]");
    story_event(story, (struct event){kind, story->device, TENSOR_HAS_GRAPH, .shape = shape, .address = address});
}

static void train(struct model *model, uint64_t saved_bytes) {
    struct story *story = &model->story;
    uint64_t hidden[LAYERS + 1] = {story_allocate(story, HIDDEN * MIB)}, saved[LAYERS], nodes[LAYERS],
                             gradients[LAYERS];
    story_enter(story, model->root, STORY_TRAINING);
    pass(story, EVENT_CALL_INPUT, hidden[0]);
    for (int i = 0; i < LAYERS; i++) {
        story_enter(story, model->layers[i], STORY_TRAINING);
        pass(story, EVENT_CALL_INPUT, hidden[i]);
        story_enter(story, model->inner[i], STORY_TRAINING);
        story_at(story, "model.py", 1);
        saved[i] = story_allocate(story, saved_bytes);
        nodes[i] = story_exit(story, model->inner[i]);
        story_at(story, "model.py", 2);
        pass(story, EVENT_CALL_OUTPUT, hidden[i + 1] = story_allocate(story, HIDDEN * MIB));
        story_exit(story, model->layers[i]);
    }
    story_exit(story, model->root);
    story_free(story, hidden[LAYERS]);
    story_event(story, (struct event){EVENT_BACKWARD_BEGIN});
    for (int i = LAYERS; i--;) {
        story_marker(story, nodes[i]);
        story_role(story, gradients[i] = story_allocate(story, WEIGHT * MIB), WEIGHT * MIB, CATEGORY_GRADIENT,
                   model->inner[i]);
        story_free(story, saved[i]);
        story_free(story, hidden[i]);
    }
    story_event(story, (struct event){EVENT_BACKWARD_END});
    story_event(story, (struct event){EVENT_STEP_BEGIN, .optimizer = 1});
    story_event(story, (struct event){EVENT_STEP_END, .optimizer = 1});
    for (int i = 0; i < LAYERS; i++) story_free(story, gradients[i]);
}

/* The iteration `odd` saves twice as much. */
static struct run *record(int iterations, int odd) {
    struct model model;
    struct story *story = &model.story;
    story_begin(story, NULL);
    model.root = story_module(story, 0, "", "Net");
    uint32_t list = story_module(story, model.root, "layers", "ModuleList");
    for (int i = 0; i < LAYERS; i++) {
        model.layers[i] = story_module(story, list, (char[]){(char)('0' + i), 0}, "Block");
        model.inner[i] = story_module(story, model.layers[i], "inner", "Inner");
        story_role(story, story_allocate(story, WEIGHT * MIB), WEIGHT * MIB, CATEGORY_PARAMETER, model.inner[i]);
    }
    story_event(story, (struct event){EVENT_OPTIMIZER, .optimizer = 1});
    for (int i = 1; i <= iterations; i++) train(&model, SAVED * MIB * (i == odd ? 2 : 1));
    return story_open(story)->run;
}

static struct run *predict(struct run *run, const char *flags, struct error *error) {
    struct document document = {0};
    struct run *predicted = whatif_predict_run(run, flags, &document, error);
    document_clear(&document);
    return predicted;
}

/* In MiB, as the predicted trace replays. Expandable segments leave no block larger than was asked. */
static uint64_t peak_of(struct run *run, const char *flags, size_t rank) {
    struct error error;
    char *all = text_format("%s --allocator 'expandable_segments: True'", flags);
    struct run *predicted = predict(run, all, &error);
    free(all);
    if (!predicted) fail_msg("%s", error.message);
    const struct device_survey *levels = survey_of(predicted->processes.items[rank])->devices[DEVICE_FIRST_CUDA];
    assert_int_equal(levels->disagreements, 0);
    uint64_t peak = levels->peak_allocated / MIB;
    run_close(predicted);
    return peak;
}

static int open_run(void **state) { return !(*state = record(2, 0)); }

static int close_run(void **state) {
    run_close(*state);
    return 0;
}

static void no_change_gives_the_recorded_peak(void **state) {
    assert_int_equal(peak_of(*state, "", 0), WEIGHTS + LAYERS * SAVED + (LAYERS + 1) * HIDDEN);
}

static void a_checkpointed_layer_keeps_only_its_input(void **state) {
    assert_int_equal(peak_of(*state, "--checkpoint uniform", 0), WEIGHTS + LAYERS * HIDDEN + SAVED + WEIGHT);
    assert_int_equal(peak_of(*state, "--checkpoint-every-n-layers 2", 0), WEIGHTS + (LAYERS + 1) * HIDDEN + 2 * SAVED);
}

static void selective_takes_the_earliest_of_equal_layers(void **state) {
    assert_int_equal(peak_of(*state, "--checkpoint selective --checkpoint-ratio 0.6", 0),
                     WEIGHTS + (LAYERS + 1) * HIDDEN + SAVED);
}

static void adaptive_takes_no_more_layers_than_the_budget_needs(void **state) {
    assert_int_equal(peak_of(*state, "--checkpoint adaptive --budget 440MiB", 0),
                     WEIGHTS + (LAYERS + 1) * HIDDEN + 3 * SAVED);
}

static void only_activations_follow_the_batch(void **state) {
    assert_int_equal(peak_of(*state, "--batch 12", 0), WEIGHTS + 3 * (LAYERS * SAVED + (LAYERS + 1) * HIDDEN));
}

static void a_sharded_rank_holds_its_share_and_one_layer_twice(void **state) {
    assert_int_equal(peak_of(*state, "--shard 2", 0),
                     WEIGHTS / 2 + 2 * WEIGHT + LAYERS * SAVED + (LAYERS + 1) * HIDDEN);
}

static void gpipe_holds_every_microbatch_and_1f1b_one_a_stage(void **state) {
    uint64_t gpipe = peak_of(*state, "--schedule gpipe --stages 2 --microbatches 6", 0);
    assert_int_equal(gpipe, WEIGHTS / 2 + 6 * (2 * SAVED + 3 * HIDDEN));
    uint64_t alternating = peak_of(*state, "--schedule 1f1b --stages 2 --microbatches 6", 0);
    assert_in_range(alternating, 2 * 2 * SAVED + 6 * HIDDEN, 3 * 2 * SAVED);
}

static void a_late_peak_in_a_long_run_is_not_left_out(void **state) {
    (void)state;
    struct run *run = record(3000, 2500);
    assert_int_equal(peak_of(run, "--checkpoint uniform", 0), WEIGHTS + LAYERS * HIDDEN + 2 * SAVED + WEIGHT);
    run_close(run);
}

static void impossible_settings_say_why(void **state) {
    const char *cases[][2] = {
        {"--stages 5 --microbatches 5", "4 layers cannot fill 5 stages"},
        {"--stages 4 --microbatches 2", "at least as many microbatches"},
        {"--stages 2", "both --stages and --microbatches"},
        {"--schedule gpipe --stages 2 --microbatches 2 --chunks 2", "interleaved"},
        {"--checkpoint uniform --layers Blocks", "did you mean 'Block'"},
        {"--checkpoint adaptive", "needs --budget"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(predict(*state, cases[i][0], &error));
        if (!strstr(error.message, cases[i][1])) fail_msg("%s: %s", cases[i][0], error.message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_change_gives_the_recorded_peak),
        cmocka_unit_test(a_checkpointed_layer_keeps_only_its_input),
        cmocka_unit_test(selective_takes_the_earliest_of_equal_layers),
        cmocka_unit_test(adaptive_takes_no_more_layers_than_the_budget_needs),
        cmocka_unit_test(only_activations_follow_the_batch),
        cmocka_unit_test(a_sharded_rank_holds_its_share_and_one_layer_twice),
        cmocka_unit_test(gpipe_holds_every_microbatch_and_1f1b_one_a_stage),
        cmocka_unit_test(a_late_peak_in_a_long_run_is_not_left_out),
        cmocka_unit_test(impossible_settings_say_why),
    };
    return cmocka_run_group_tests(tests, open_run, close_run);
}
