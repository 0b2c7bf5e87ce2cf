#include "tests/unit/support/opened.h"

/* A script is a word of actions: A and B construct an optimizer, a and b step it, f calls the model, c only its child,
 * g is backward, u is memcap.step(), and . allocates. Gives each allocation's iteration, then the completed count. */
static void expect_iterations(const char *script, const char *expected) {
    struct story story;
    story_begin(&story, NULL);
    uint32_t root = story_module(&story, 0, "", "Net"), child = story_module(&story, root, "child", "Linear");
    for (const char *action = script; *action; action++) {
        if (*action == '.') story_allocate(&story, 8);
        if (*action == 'u') story_event(&story, (struct event){EVENT_USER_STEP});
        if (strchr("AB", *action)) story_event(&story, (struct event){EVENT_OPTIMIZER, .optimizer = (uint32_t)*action});
        if (strchr("ab", *action)) {
            story_event(&story, (struct event){EVENT_STEP_BEGIN, .optimizer = (uint32_t)*action - 32});
            story_event(&story, (struct event){EVENT_STEP_END, .optimizer = (uint32_t)*action - 32});
        }
        if (*action == 'g') {
            story_event(&story, (struct event){EVENT_BACKWARD_BEGIN});
            story_event(&story, (struct event){EVENT_BACKWARD_END});
        }
        if (strchr("fc", *action)) {
            story_enter(&story, *action == 'f' ? root : child, STORY_TRAINING);
            story_exit(&story, *action == 'f' ? root : child);
        }
    }
    const struct process *process = story_open(&story);
    struct buffer found = {0};
    struct replay *replay = replay_open(process, 0);
    for (const struct step *step; (step = replay_next(replay));) {
        if (step->kind != STEP_BIRTH) continue;
        assert_int_equal(step->holding->block.iteration, replay_moment(replay)->instant.context.iteration);
        buffer_print(&found, "%u", step->holding->block.iteration);
    }
    buffer_print(&found, "/%u", survey_of(process)->completed_iterations);
    assert_string_equal(buffer_text(&found), expected);
    buffer_clear(&found);
    replay_close(replay);
    run_close(process->run);
}

static void accumulated_batches_are_one_iteration(void **state) {
    (void)state;
    expect_iterations(".Af.gf.ga.f.gf.ga", "011222/2");
    expect_iterations("Af.gf.g", "11/0");
}

static void several_optimizers_end_an_iteration_together(void **state) {
    (void)state;
    expect_iterations("ABf.gaf.gbf.gaf.gb", "1122/2");
}

static void an_optimizer_that_never_steps_is_not_waited_for(void **state) {
    (void)state;
    expect_iterations("ABf.gaf.gaf.ga", "123/3");
    expect_iterations("Af.gaBf.gbf.gb", "123/3");
}

static void with_no_optimizer_each_call_is_an_iteration(void **state) {
    (void)state;
    expect_iterations(".f.f.f.", "0123/3");
    expect_iterations("c.c.", "12/2");
    expect_iterations("Af.f.", "12/2");
}

static void the_users_own_steps_overrule_the_optimizer_from_the_start(void **state) {
    (void)state;
    expect_iterations("Af.gaf.gauf.gaf.gau", "1122/2");
}

static void a_very_long_run_keeps_few_rows_and_still_finds_one_iteration(void **state) {
    (void)state;
    enum { COUNT = 300000, WANTED = 123456 };
    struct story story;
    story_begin(&story, &(struct trace_writer_options){.level = 1});
    story_allocate(&story, 8);
    for (int i = 0; i < COUNT; i++) story_event(&story, (struct event){EVENT_USER_STEP});
    const struct process *process = story_open(&story);
    struct range range;
    assert_true(survey_iteration_range(process, WANTED, WANTED, &range, NULL));
    assert_true(survey_of(process)->iterations.count <= COUNT / 2 + 2);
    assert_int_equal(range.first, WANTED);
    assert_int_equal(range.last, WANTED);
    run_close(process->run);
}

static void a_replaced_optimizer_is_not_waited_for_even_once(void **state) {
    (void)state;
    expect_iterations("Af.gaBf.gb.", "123/2");
}

static void joined_iterations_keep_the_higher_reserved_peak(void **state) {
    (void)state;
    enum { COUNT = 300000, SEGMENT = 2 << 20 };
    struct story story;
    story_begin(&story, &(struct trace_writer_options){.level = 1});
    story_allocate(&story, 8);
    story_event(&story, (struct event){EVENT_BACKWARD_BEGIN});
    story_event(&story, (struct event){EVENT_BACKWARD_END});
    story_event(&story, (struct event){EVENT_SEGMENT_ADD, story.device, .address = SEGMENT, .size = SEGMENT});
    story_event(&story, (struct event){EVENT_SEGMENT_REMOVE, story.device, .address = SEGMENT, .size = SEGMENT});
    for (int i = 0; i < COUNT; i++) story_event(&story, (struct event){EVENT_USER_STEP});
    const struct process *process = story_open(&story);
    const struct survey *survey = survey_of(process);
    assert_true(survey->iterations.items[1].number == 1 && survey->iterations.items[1].last_number > 1);
    assert_int_equal(survey->devices[story.device]->iterations.items[1].peak_reserved, SEGMENT);
    run_close(process->run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accumulated_batches_are_one_iteration),
        cmocka_unit_test(several_optimizers_end_an_iteration_together),
        cmocka_unit_test(an_optimizer_that_never_steps_is_not_waited_for),
        cmocka_unit_test(with_no_optimizer_each_call_is_an_iteration),
        cmocka_unit_test(the_users_own_steps_overrule_the_optimizer_from_the_start),
        cmocka_unit_test(a_very_long_run_keeps_few_rows_and_still_finds_one_iteration),
        cmocka_unit_test(a_replaced_optimizer_is_not_waited_for_even_once),
        cmocka_unit_test(joined_iterations_keep_the_higher_reserved_peak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
