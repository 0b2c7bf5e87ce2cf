#include "tests/unit/support/opened.h"
#include "tests/unit/support/training.h"
#include "tui/model/subject.h"
#include "tui/model/travel.h"

enum { SPIKE = 1 << 30, SMALL = 512 };

/* Twice `pairs` events, of which the one at twice `spike` is the only large one. */
static const struct process *tell_spike(uint64_t pairs, uint64_t spike) {
    struct story story;
    story_begin(&story, &(struct trace_writer_options){.keyframe_events = 1000});
    for (uint64_t i = 0; i < pairs; i++) story_free(&story, story_allocate(&story, i == spike ? SPIKE : SMALL));
    return story_open(&story);
}

static void a_spike_survives_any_number_of_samples_and_columns(void **state) {
    (void)state;
    const struct process *process = tell_spike(5000, 3217);
    struct replay *replay = timeline_open_at_peak(process, DEVICE_FIRST_CUDA);
    assert_int_equal(replay_moment(replay)->instant.position, 2 * 3217);
    replay_close(replay);
    for (size_t most = 1; most < 20000; most *= 7) {
        struct curve *curve = curve_create(process, DEVICE_FIRST_CUDA, process_range(process), most);
        for (struct window window = {0, 10000, false, 1}; window.columns < 300; window.columns += 37) {
            struct slot slot = window_slot(&window, curve, window_column(&window, 2 * 3217));
            assert_int_equal(slot.sample->allocated, SPIKE);
            assert_int_equal(slot.sample->position, 2 * 3217);
        }
        curve_destroy(curve);
    }
    run_close(process->run);
}

static void a_pause_is_drawn_at_the_level_that_it_had(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    story_allocate(&story, SMALL);
    story_free(&story, story_allocate(&story, SPIKE));
    uint64_t middle = (story.time += 10000000) - 5000000;
    story_allocate(&story, 4 * SMALL);
    const struct process *process = story_open(&story);
    struct curve *curve = curve_create(process, DEVICE_FIRST_CUDA, process_range(process), 1);
    struct slot slot = window_slot(&(struct window){middle, 10, true, 1}, curve, 0);
    assert_true(slot.carried);
    assert_int_equal(slot.sample->allocated, SMALL);
    curve_destroy(curve);
    run_close(process->run);
}

static void every_place_lies_in_the_column_that_it_is_given(void **state) {
    (void)state;
    for (struct window window = {100, 1}; window.span < 400; window.span += 13)
        for (window.columns = 1; window.columns < 260; window.columns += 17)
            for (uint64_t place = window.first; window_contains(&window, place); place++) {
                int column = window_column(&window, place);
                assert_in_range(column, 0, window.columns - 1);
                assert_in_range(place, window_start(&window, column), window_end(&window, column) - 1);
            }
}

static void the_cursor_walks_from_end_to_end_at_any_zoom(void **state) {
    (void)state;
    static struct subject subject;
    const char *remark;
    const struct process *process = tell_spike(100, 40);
    subject_choose(&subject, process, DEVICE_FIRST_CUDA);
    subject.window.columns = 30;
    for (int zoom = 0; zoom < 6; zoom++) {
        travel_act(&subject, ACTION_ZOOM_IN, &remark);
        travel_act(&subject, ACTION_RUN_START, &remark);
        bool met_spike = false;
        for (uint64_t before = 0; before < 199; before = subject.cursor) {
            travel_act(&subject, ACTION_RIGHT, &remark);
            assert_true(subject.cursor > before && window_contains(&subject.window, subject.cursor));
            met_spike |= subject.cursor == 80;
        }
        assert_true(met_spike);
    }
    subject_clear(&subject);
    run_close(process->run);
}

static struct curve *tell_training(size_t layers) {
    struct story story;
    struct training training;
    story_begin(&story, NULL);
    training_begin(&training, &story, layers, SMALL);
    for (int i = 0; i < 3; i++) training_iteration(&training, 4);
    const struct process *process = story_open(&story);
    struct curve *curve = curve_overview(process, DEVICE_FIRST_CUDA, NULL);
    run_close(process->run);
    return curve;
}

static void another_run_lines_up_by_iteration_and_keeps_its_peak(void **state) {
    (void)state;
    struct curve *model = tell_training(3), *other = tell_training(11);
    uint64_t peak = curve_highest(other, 0, other->samples.count)->allocated;
    curve_align(other, model);
    assert_int_equal(curve_highest(other, 0, other->samples.count)->allocated, peak);
    assert_int_equal(other->samples.count, model->samples.count);
    array_each (sample, &other->samples) {
        const struct sample *place = &model->samples.items[sample->position];
        assert_int_equal(sample->iteration, place->iteration);
        if (place->phase == PHASE_OPTIMIZER) assert_in_range(sample->phase, PHASE_OPTIMIZER, PHASE_OTHER);
    }
    curve_destroy(model);
    curve_destroy(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spike_survives_any_number_of_samples_and_columns),
        cmocka_unit_test(a_pause_is_drawn_at_the_level_that_it_had),
        cmocka_unit_test(every_place_lies_in_the_column_that_it_is_given),
        cmocka_unit_test(the_cursor_walks_from_end_to_end_at_any_zoom),
        cmocka_unit_test(another_run_lines_up_by_iteration_and_keeps_its_peak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
