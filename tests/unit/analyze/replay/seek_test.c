#include "analyze/measure/timeline.h"
#include "analyze/report/report.h"
#include "tests/unit/support/opened.h"
#include "tests/unit/support/training.h"

#include <unistd.h>

enum { CUDA = DEVICE_FIRST_CUDA, LAYERS = 3, UNIT = 100, ITERATIONS = 9, KEYFRAME_EVENTS = 37 };

static void tell_training(struct story *story, int tallest) {
    struct training training;
    story_begin(story, &(struct trace_writer_options){.keyframe_events = KEYFRAME_EVENTS});
    training_begin(&training, story, LAYERS, UNIT);
    for (int i = 1; i <= ITERATIONS; i++) training_iteration(&training, i == tallest ? 10 : 1);
}

static void assert_same_moment(const struct moment *a, const struct moment *b) {
    assert_int_equal(a->instant.position, b->instant.position);
    assert_int_equal(a->instant.time, b->instant.time);
    assert_int_equal(a->instant.context.iteration, b->instant.context.iteration);
    assert_int_equal(a->instant.context.phase, b->instant.context.phase);
    assert_int_equal(a->instant.context.evaluating, b->instant.context.evaluating);
    assert_int_equal(a->devices[CUDA].reserved, b->devices[CUDA].reserved);
    assert_int_equal(a->instant.node, b->instant.node);
    assert_int_equal(a->running.count, b->running.count);
    assert_memory_equal(a->devices[CUDA].categories, b->devices[CUDA].categories, sizeof a->devices[CUDA].categories);
    assert_int_equal(a->held.count, b->held.count);
    const struct holding *other = b->oldest;
    moment_each_holding (holding, a) {
        assert_non_null(other);
        assert_int_equal(holding->block.birth, other->block.birth);
        assert_int_equal(holding->block.stack, other->block.stack);
        assert_int_equal(holding->block.iteration, other->block.iteration);
        assert_int_equal(holding->shares[0].node, other->shares[0].node);
        other = other->next;
    }
    assert_null(other);
}

/* As in a profiler's trace, only the totals tell what is reserved. */
static void tell_evaluation(struct story *story) {
    uint32_t judge = story_module(story, 0, "", "Judge");
    story_event(story, (struct event){EVENT_ALLOCATE, CUDA, MEMORY_TOTALS, .address = 1, .size = UNIT,
                                      .memory.reserved = 1 << 20});
    story_enter(story, judge, CALL_HAS_PARAMETERS);
    for (int i = 0; i < KEYFRAME_EVENTS; i++) story_free(story, story_allocate(story, UNIT));
    story_exit(story, judge);
}

static void a_seek_to_any_event_agrees_with_a_full_replay(void **state) {
    (void)state;
    struct story story;
    tell_training(&story, 0);
    tell_evaluation(&story);
    const struct process *process = story_open(&story);
    assert_true(process->trace->keyframes.count > ITERATIONS);
    struct replay *whole = replay_open(process, 0);
    for (uint64_t position = 0; position < process->trace->event_count; position++) {
        while (replay_next_until(whole, position)) continue;
        struct replay *sought = replay_open_after(process, position);
        assert_same_moment(replay_moment(whole), replay_moment(sought));
        replay_close(sought);
    }
    replay_close(whole);
    run_close(process->run);
}

static void one_replay_seeks_back_and_forth(void **state) {
    (void)state;
    struct story story;
    tell_training(&story, 0);
    const struct process *process = story_open(&story);
    struct replay *moved = replay_create(process);
    for (uint64_t i = 0; i < 200; i++) {
        uint64_t position = i / 2 * 61 % process->trace->event_count; /* each twice */
        struct replay *fresh = replay_open_after(process, position);
        assert_same_moment(replay_moment(fresh), replay_seek_after(moved, position));
        assert_int_equal(replay_position(moved), position + 1);
        replay_close(fresh);
    }
    replay_close(moved);
    run_close(process->run);
}

static void a_held_block_is_known_after_any_keyframe(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, &(struct trace_writer_options){.keyframe_events = KEYFRAME_EVENTS});
    uint64_t held = story_allocate(&story, 7 * UNIT);
    story_event(&story, (struct event){EVENT_FREE, CUDA, MEMORY_HELD, .address = held});
    for (int i = 0; i < 3 * KEYFRAME_EVENTS; i++) story_free(&story, story_allocate(&story, UNIT));
    story_event(&story, (struct event){EVENT_RELEASE, CUDA, .address = held});
    const struct process *process = story_open(&story);
    assert_true(process->trace->keyframes.count > 2);
    struct replay *replay = replay_create(process);
    const struct moment *moment = replay_seek(replay, process->trace->event_count - 1);
    assert_int_equal(map_get(&moment->held, tracker_key(CUDA, held)), 7 * UNIT);
    assert_int_equal(moment->devices[CUDA].allocated, 0);
    assert_int_equal(replay_seek_after(replay, POSITION_END)->held.count, 0);
    replay_close(replay);
    run_close(process->run);
}

static void an_annotation_holds_from_the_birth_and_after_any_keyframe(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, &(struct trace_writer_options){.keyframe_events = KEYFRAME_EVENTS});
    uint32_t layer = story_module(&story, story_module(&story, 0, "", "Net"), "layer", "Linear");
    uint32_t shape = catalog_intern_string(story.catalog, "float32[5,5]");
    uint32_t operation = catalog_intern_string(story.catalog, "linear");
    uint64_t address = story_allocate(&story, UNIT);
    story_event(&story, (struct event){EVENT_ANNOTATION, CUDA, .address = address, .annotation.shape = shape});
    story_event(&story, (struct event){EVENT_ANNOTATION, CUDA, .module = layer, .address = address,
                                       .annotation.operation = operation});
    story_event(&story, (struct event){EVENT_ANNOTATION, CUDA, .address = 1, .annotation.shape = operation});
    for (int i = 0; i < 3 * KEYFRAME_EVENTS; i++) story_free(&story, story_allocate(&story, UNIT));
    const struct process *process = story_open(&story);
    for (uint64_t position = 0; position < process->trace->event_count; position += KEYFRAME_EVENTS) {
        struct replay *replay = replay_open_after(process, position);
        const struct holding *holding = replay_moment(replay)->oldest;
        assert_string_equal(catalog_string(process->catalog, holding->block.shape), "float32[5,5]");
        assert_string_equal(catalog_string(process->catalog, holding->block.operation), "linear");
        assert_int_equal(holding->shares->node, tree_node_of(&process->tree, layer));
        assert_int_equal(holding->shares->category, CATEGORY_OTHER);
        replay_close(replay);
    }
    run_close(process->run);
}

static void a_survey_of_one_iteration_has_its_own_peak(void **state) {
    (void)state;
    struct story story;
    tell_training(&story, 5);
    const struct process *process = story_open(&story);
    for (uint32_t iteration = 4; iteration <= 5; iteration++) {
        struct range range;
        assert_true(survey_iteration_range(process, iteration, iteration, &range, NULL));
        struct survey *survey = survey_create(process, range);
        uint64_t activations = (uint64_t)LAYERS * 2 * (iteration == 5 ? 10 : 1);
        assert_int_equal(survey->devices[CUDA]->peak_allocated, (LAYERS * 3 + activations + 3) * UNIT);
        assert_int_equal(survey->iterations.count, 1);
        assert_int_equal(survey->nodes[1].calls, 1);
        survey_destroy(survey);
    }
    run_close(process->run);
}

static void a_survey_in_pieces_agrees_with_one_pass(void **state) {
    (void)state;
    struct story story;
    tell_training(&story, 6);
    const struct process *process = story_open(&story);
    const struct survey *pieces = survey_of(process);
    struct survey *whole = survey_create(process, WHOLE_RUN);
    const struct device_survey *a = pieces->devices[CUDA], *b = whole->devices[CUDA];
    assert_int_equal(a->peak.position, b->peak.position);
    assert_int_equal(a->end_allocated, b->end_allocated);
    assert_memory_equal(a->category_peaks, b->category_peaks, sizeof a->category_peaks);
    assert_memory_equal(a->nodes, b->nodes, process->tree.nodes.count * sizeof *a->nodes);
    assert_int_equal(pieces->nodes[1].calls, ITERATIONS);
    assert_int_equal(pieces->iterations.count, whole->iterations.count);
    assert_memory_equal(a->iterations.items, b->iterations.items, b->iterations.count * sizeof *b->iterations.items);
    for (size_t i = 0; i < whole->iterations.count; i++) {
        assert_int_equal(pieces->iterations.items[i].range.last, whole->iterations.items[i].range.last);
        assert_int_equal(pieces->iterations.items[i].start_time, whole->iterations.items[i].start_time);
    }
    survey_destroy(whole);
    run_close(process->run);
}

static void replay_carries_on_after_damage_and_says_what_was_lost(void **state) {
    (void)state;
    struct story story;
    tell_training(&story, 7);
    int descriptor = dup(story.descriptor);
    const struct process *process = story_open(&story);
    assert_int_equal(pwrite(descriptor, "damage", 6, (off_t)process->trace->events.items[3].chunk.offset + 20), 6);
    const struct survey *survey = survey_of(process);
    assert_int_equal(survey->lost_events, KEYFRAME_EVENTS);
    assert_int_equal(survey->completed_iterations, ITERATIONS);
    assert_int_equal(survey->devices[CUDA]->peak_allocated, (LAYERS * 3 + LAYERS * 20 + 3) * UNIT);
    assert_int_equal(survey->devices[CUDA]->peak.context.iteration, 7);
    close(descriptor);
    run_close(process->run);
}

static void a_spike_between_two_columns_of_a_timeline_is_drawn(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    story_allocate(&story, UNIT);
    for (int i = 0; i < 20 * TIMELINE_COLUMNS; i++)
        story_free(&story, story_allocate(&story, i == 1010 ? 9 * UNIT : UNIT));
    const struct process *process = story_open(&story);
    struct request request = request_default(process->run);
    struct scope scope;
    assert_true(scope_make(&request, process, CUDA, &scope, NULL));
    struct timeline *timeline = timeline_create(&scope, WHOLE_RUN);
    assert_int_equal(timeline->columns[timeline->peak].levels.allocated, 10 * UNIT);
    free(timeline);
    scope_clear(&scope);
    run_close(process->run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seek_to_any_event_agrees_with_a_full_replay),
        cmocka_unit_test(one_replay_seeks_back_and_forth),
        cmocka_unit_test(a_held_block_is_known_after_any_keyframe),
        cmocka_unit_test(an_annotation_holds_from_the_birth_and_after_any_keyframe),
        cmocka_unit_test(a_survey_of_one_iteration_has_its_own_peak),
        cmocka_unit_test(a_survey_in_pieces_agrees_with_one_pass),
        cmocka_unit_test(replay_carries_on_after_damage_and_says_what_was_lost),
        cmocka_unit_test(a_spike_between_two_columns_of_a_timeline_is_drawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
