#include "analyze/replay/groups.h"
#include "tests/unit/support/opened.h"
#include "tests/unit/support/training.h"

enum { CUDA = DEVICE_FIRST_CUDA };

static uint32_t node_named(const struct process *process, const char *name) {
    uint32_t node;
    assert_true(tree_find(&process->tree, name, &node, NULL));
    return node;
}

/* The main share that the only block of this size is born with. */
static struct share born_as(const struct process *process, uint64_t size) {
    struct replay *replay = replay_open(process, 0);
    const struct step *step;
    while ((step = replay_next(replay)) && (step->kind != STEP_BIRTH || step->event->size != size)) continue;
    assert_non_null(step);
    struct share share = *holding_main_share(step->holding);
    replay_close(replay);
    return share;
}

static void event_of(struct story *story, enum event_kind kind) { story_event(story, (struct event){kind}); }

static void a_training_run_has_the_peaks_of_its_arithmetic(void **state) {
    (void)state;
    struct story story;
    struct training training;
    story_begin(&story, NULL);
    training_begin(&training, &story, 4, 100);
    for (int i = 0; i < 3; i++) training_iteration(&training, 5);
    const struct process *process = story_open(&story);
    const struct device_survey *levels = survey_of(process)->devices[CUDA];

    /* In the last layer's forward, once there is state: weights, state, all activations and one temporary. */
    assert_int_equal(levels->peak_allocated, 400 + 800 + 4000 + 300);
    assert_int_equal(levels->peak.context.iteration, 2);
    assert_int_equal(levels->peak.context.phase, PHASE_FORWARD);
    assert_int_equal(levels->peak.node, node_named(process, "layers.3"));
    assert_int_equal(levels->category_peaks[CATEGORY_GRADIENT], 400);
    assert_int_equal(levels->nodes[node_named(process, "layers.0")].owned, 100 + 200 + 1000 + 300);
    assert_int_equal(levels->nodes[node_named(process, "layers.0")].during, 400 + 800 + 1000 + 300 + 200);
    assert_int_equal(survey_of(process)->nodes[node_named(process, "Net")].calls, 3);
    assert_int_equal(survey_of(process)->completed_iterations, 3);

    struct replay *replay = replay_open_after(process, levels->peak.position);
    struct ownership *owned = ownership_gather(process, replay_moment(replay), CUDA);
    const uint64_t *categories = owned[node_named(process, "Net")].categories;
    assert_int_equal(categories[CATEGORY_PARAMETER], 400);
    assert_int_equal(categories[CATEGORY_OPTIMIZER], 800);
    assert_int_equal(categories[CATEGORY_ACTIVATION], 4000);
    assert_int_equal(categories[CATEGORY_TEMPORARY], 300);
    free(owned);
    replay_close(replay);
    run_close(process->run);
}

static void tied_weights_count_once_and_a_flat_block_is_shared(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    uint32_t root = story_module(&story, 0, "", "Net"), a = story_module(&story, root, "a", "Linear"),
             b = story_module(&story, root, "b", "Linear");
    uint64_t tied = story_allocate(&story, 512), flat = story_allocate(&story, 1024);
    story_role(&story, tied, 500, CATEGORY_PARAMETER, a);
    story_role(&story, tied, 500, CATEGORY_PARAMETER, b);
    story_event(&story, (struct event){EVENT_ROLE, CUDA, .module = b, .address = flat, .size = 300,
                                       .role = {CATEGORY_GRADIENT, 600}});
    story_role(&story, flat, 600, CATEGORY_GRADIENT, a);
    story_role(&story, flat, 0, CATEGORY_GRADIENT, 0);
    const struct process *process = story_open(&story);
    struct replay *replay = replay_open_after(process, POSITION_END);
    struct ownership *owned = ownership_gather(process, replay_moment(replay), CUDA);
    assert_int_equal(owned[node_named(process, "a")].bytes, 512 + 600);
    assert_int_equal(owned[node_named(process, "b")].bytes, 300);
    assert_int_equal(owned[NODE_NONE].categories[CATEGORY_GRADIENT], 124);
    free(owned);
    replay_close(replay);
    run_close(process->run);
}

static void inputs_and_losses_outside_the_model_are_told_apart(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    uint32_t root = story_module(&story, 0, "", "Net");
    uint64_t batch = story_allocate(&story, 1);
    story_allocate(&story, 2);
    story_enter(&story, root, STORY_TRAINING);
    story_event(&story, (struct event){EVENT_CALL_INPUT, CUDA, .address = batch});
    uint64_t logits = story_allocate(&story, 3);
    story_exit(&story, root);
    story_allocate(&story, 4);
    story_free(&story, logits);
    event_of(&story, EVENT_BACKWARD_BEGIN);
    story_allocate(&story, 5);
    event_of(&story, EVENT_BACKWARD_END);
    const struct process *process = story_open(&story);
    const enum category expected[] = {CATEGORY_INPUT, CATEGORY_OTHER, CATEGORY_TEMPORARY, CATEGORY_ACTIVATION,
                                      CATEGORY_TEMPORARY};
    for (uint64_t size = 1; size <= COUNT_OF(expected); size++)
        assert_int_equal(born_as(process, size).category, expected[size - 1]);
    run_close(process->run);
}

static void what_is_saved_for_a_backward_pass_that_never_comes_is_activation(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    uint32_t root = story_module(&story, 0, "", "Net");
    for (uint64_t size = 1; size <= 2; size++) {
        story_enter(&story, root, STORY_TRAINING);
        uint64_t saved = story_allocate(&story, size);
        story_exit(&story, root);
        story_free(&story, saved);
    }
    const struct process *process = story_open(&story);
    assert_int_equal(born_as(process, 1).category, CATEGORY_ACTIVATION);
    assert_int_equal(born_as(process, 2).category, CATEGORY_ACTIVATION);
    run_close(process->run);
}

static void a_pass_that_never_finished_takes_each_sites_earlier_fate(void **state) {
    (void)state;
    struct story story;
    struct training training;
    story_begin(&story, NULL);
    training_begin(&training, &story, 2, 100);
    training_iteration(&training, 1);
    story_enter(&story, training.root, STORY_TRAINING);
    story_at(&story, "train.py", 3);
    story_enter(&story, training.layers[0], STORY_TRAINING);
    story_allocate(&story, 7);
    story_allocate(&story, 8);
    const struct process *process = story_open(&story);
    assert_int_equal(born_as(process, 7).category, CATEGORY_TEMPORARY);
    assert_int_equal(born_as(process, 8).category, CATEGORY_ACTIVATION);
    run_close(process->run);
}

static void backward_and_recomputation_on_another_thread_find_their_module(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    uint32_t root = story_module(&story, 0, "", "Net"), layer = story_module(&story, root, "layer", "Layer");
    story_enter(&story, root, STORY_TRAINING);
    uint64_t checkpoint_node = story_exit(&story, root);
    event_of(&story, EVENT_BACKWARD_BEGIN);
    story.thread = 1;
    story.sequence = 0; /* each thread counts for itself */
    story_marker(&story, checkpoint_node);
    story_allocate(&story, 1);
    story_enter(&story, layer, STORY_TRAINING | CALL_IN_BACKWARD);
    story_allocate(&story, 2);
    uint64_t inner_node = story_exit(&story, layer);
    event_of(&story, EVENT_BACKWARD_BEGIN);
    story_event(&story, (struct event){EVENT_BACKWARD_MARKER, .call = {inner_node, 1}});
    story_allocate(&story, 3);
    event_of(&story, EVENT_BACKWARD_END);
    story_allocate(&story, 4);
    story.thread = 0;
    event_of(&story, EVENT_BACKWARD_END);
    story.thread = 1;
    story_allocate(&story, 5);
    const struct process *process = story_open(&story);
    const uint32_t owners[] = {1, 2, 2, 1, NODE_NONE};
    for (uint64_t size = 1; size <= COUNT_OF(owners); size++)
        assert_int_equal(born_as(process, size).node, owners[size - 1]);
    assert_int_equal(born_as(process, 2).category, CATEGORY_ACTIVATION);
    assert_int_equal(survey_of(process)->nodes[2].calls, 0);
    run_close(process->run);
}

static void a_loose_module_with_no_parameters_counts_as_its_caller(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    uint32_t root = story_module(&story, 0, "", "Net"), loose = story_module(&story, 0, "", "Loss");
    story_enter(&story, root, STORY_TRAINING);
    story_enter(&story, loose, CALL_GRAD_ENABLED);
    story_allocate(&story, 1);
    story_exit(&story, loose);
    story_allocate(&story, 2);
    story_exit(&story, root);
    story_enter(&story, loose, CALL_GRAD_ENABLED);
    story_allocate(&story, 3);
    const struct process *process = story_open(&story);
    assert_int_equal(born_as(process, 1).node, node_named(process, "Net"));
    assert_int_equal(born_as(process, 2).node, node_named(process, "Net"));
    assert_int_equal(born_as(process, 3).node, node_named(process, "Loss"));
    assert_int_equal(survey_of(process)->nodes[node_named(process, "Net")].calls, 1);
    run_close(process->run);
}

static void a_role_beyond_the_look_ahead_moves_the_block(void **state) {
    (void)state;
    struct story story;
    struct training training;
    story_begin(&story, NULL);
    uint64_t late = story_allocate(&story, 7);
    training_begin(&training, &story, 20, 100);
    for (int i = 0; i < 8; i++) training_iteration(&training, 1);
    story_role(&story, late, 7, CATEGORY_BUFFER, training.root);
    const struct process *process = story_open(&story);
    assert_int_equal(born_as(process, 7).category, CATEGORY_OTHER);
    struct replay *replay = replay_open_after(process, POSITION_END);
    assert_int_equal(replay_moment(replay)->devices[CUDA].categories[CATEGORY_OTHER], 0);
    assert_int_equal(replay_moment(replay)->devices[CUDA].categories[CATEGORY_BUFFER], 7);
    replay_close(replay);
    run_close(process->run);
}

static void a_total_that_pytorch_disputes_is_counted(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    story_event(&story,
                (struct event){EVENT_ALLOCATE, CUDA, MEMORY_TOTALS, .address = 1, .size = 512, .memory = {512, 2048}});
    story_event(&story,
                (struct event){EVENT_ALLOCATE, CUDA, MEMORY_TOTALS, .address = 2, .size = 512, .memory = {1536, 4096}});
    const struct process *process = story_open(&story);
    const struct device_survey *levels = survey_of(process)->devices[CUDA];
    assert_int_equal(levels->disagreements, 1);
    assert_int_equal(levels->widest_disagreement, 512);
    assert_int_equal(levels->peak_reserved, 4096);
    run_close(process->run);
}

static void in_an_unfinished_first_pass_an_earlier_layer_speaks_for_a_later_one(void **state) {
    (void)state;
    struct story story;
    struct training training;
    story_begin(&story, NULL);
    training_begin(&training, &story, 2, 100);
    story_enter(&story, training.root, STORY_TRAINING);
    for (int layer = 0; layer < 2; layer++) {
        story_enter(&story, training.layers[layer], STORY_TRAINING);
        story_at(&story, "train.py", 3);
        uint64_t temporary = story_allocate(&story, 7);
        story_at(&story, "train.py", 4);
        story_allocate(&story, 8);
        if (layer) break;
        story_free(&story, temporary);
        story_exit(&story, training.layers[layer]);
    }
    const struct process *process = story_open(&story);
    const uint64_t *categories = survey_of(process)->devices[CUDA]->peak_categories;
    assert_int_equal(categories[CATEGORY_TEMPORARY], 7);
    assert_int_equal(categories[CATEGORY_ACTIVATION], 2 * 8);
    run_close(process->run);
}

static void a_block_that_two_modules_share_is_one_block_of_its_category(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    uint32_t root = story_module(&story, 0, "", "Net");
    uint64_t flat = story_allocate(&story, 200);
    for (uint64_t half = 0; half < 2; half++)
        story_event(&story, (struct event){EVENT_ROLE, CUDA, .address = flat, .size = 100,
                                           .module = story_module(&story, root, half ? "b" : "a", "Linear"),
                                           .role = {CATEGORY_PARAMETER, 100 * half}});
    const struct process *process = story_open(&story);
    struct replay *replay = replay_open_after(process, process->trace->event_count - 1);
    struct groups groups = {0};
    groups_gather(&groups, process, replay_moment(replay), CUDA, NODE_NONE, GROUP_BY_CATEGORY);
    assert_int_equal(groups.count, 1);
    assert_int_equal(groups.items[0].bytes, 200);
    assert_int_equal(groups.items[0].blocks, 1);
    array_clear(&groups);
    replay_close(replay);
    run_close(process->run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_training_run_has_the_peaks_of_its_arithmetic),
        cmocka_unit_test(tied_weights_count_once_and_a_flat_block_is_shared),
        cmocka_unit_test(inputs_and_losses_outside_the_model_are_told_apart),
        cmocka_unit_test(what_is_saved_for_a_backward_pass_that_never_comes_is_activation),
        cmocka_unit_test(a_pass_that_never_finished_takes_each_sites_earlier_fate),
        cmocka_unit_test(backward_and_recomputation_on_another_thread_find_their_module),
        cmocka_unit_test(a_loose_module_with_no_parameters_counts_as_its_caller),
        cmocka_unit_test(a_role_beyond_the_look_ahead_moves_the_block),
        cmocka_unit_test(a_total_that_pytorch_disputes_is_counted),
        cmocka_unit_test(in_an_unfinished_first_pass_an_earlier_layer_speaks_for_a_later_one),
        cmocka_unit_test(a_block_that_two_modules_share_is_one_block_of_its_category),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
