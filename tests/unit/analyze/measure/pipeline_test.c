#include "analyze/measure/ranks/schedules.h"
#include "tests/unit/support/asking.h"

enum { MOST_STAGES = 24, SAVED = 1000, OUTPUT = 300, SCRATCH = 50000 };

struct tally {
    int held[MOST_STAGES], most[MOST_STAGES], forwards[MOST_STAGES];
};

static void count_pass(uint32_t stage, bool forward, void *context) {
    struct tally *tally = context;
    tally->held[stage] += forward ? 1 : -1;
    tally->forwards[stage] += forward;
    assert_true(tally->held[stage] >= 0);
    tally->most[stage] = MAXIMUM(tally->most[stage], tally->held[stage]);
}

static void check_shape(const struct pipeline_shape *shape) {
    struct tally tally = {0};
    for (uint32_t rank = 0; rank < shape->ranks; rank++) schedule_order(shape, rank, count_pass, &tally);
    for (uint32_t stage = 0; stage < shape->stages; stage++) {
        assert_int_equal(tally.forwards[stage], shape->microbatches);
        assert_int_equal(tally.held[stage], 0);
        assert_int_equal(tally.most[stage], schedule_held(shape, stage));
    }
}

static void the_formulas_equal_a_walk_through_every_pass(void **state) {
    (void)state;
    for (enum schedule_kind kind = 0; kind < SCHEDULE_COUNT; kind++)
        for (uint32_t stages = 1; stages <= MOST_STAGES; stages++)
            for (uint32_t ranks = 1; ranks <= stages; ranks++)
                for (uint32_t microbatches = 1; microbatches <= 36; microbatches++) {
                    struct pipeline_shape shape = {kind, stages, ranks, microbatches};
                    if (schedule_check(&shape, NULL)) check_shape(&shape);
                }
}

static void mark(struct story *story, enum event_kind kind, const char *name, uint64_t microbatch) {
    struct event event = {.kind = (uint8_t)kind, .label = {catalog_intern_string(story->catalog, name), microbatch}};
    story_event(story, event);
}

/* Returns the saved block. The output is never freed. */
static uint64_t forward(struct story *story, const char *name, uint64_t microbatch) {
    mark(story, EVENT_MICROBATCH_BEGIN, name, microbatch);
    story_free(story, story_allocate(story, SCRATCH));
    story_role(story, story_allocate(story, SCRATCH), SCRATCH, CATEGORY_UNSHARDED_PARAMETER, 0);
    uint64_t saved = story_allocate(story, SAVED);
    story_allocate(story, OUTPUT);
    mark(story, EVENT_MICROBATCH_END, name, microbatch);
    return saved;
}

static void backward(struct story *story, const char *name, uint64_t microbatch, uint64_t saved) {
    mark(story, EVENT_MICROBATCH_BEGIN, name, microbatch);
    if (saved) story_free(story, saved);
    mark(story, EVENT_MICROBATCH_END, name, microbatch);
}

static void kept_outputs_scratch_and_parameters_are_not_in_flight(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    for (uint64_t microbatch = 0; microbatch < 4; microbatch++)
        backward(&story, "backward", microbatch, forward(&story, "forward", microbatch));
    backward(&story, "merge", 0, 0);
    struct asking asking = ask(&story, "pipeline", FORMAT_JSON);
    assert_int_equal(asked_cell(&asking, "pipeline", 0, "peak_activations_per_stage")->integer, 1);
    assert_int_equal(asked_cell(&asking, "pipeline", 0, "peak_activation_bytes")->integer, SAVED + OUTPUT);
    assert_int_equal(asked_cell(&asking, "pipeline", 0, "kept_outputs")->integer, 4 * OUTPUT);
    assert_false(asked_cell(&asking, "pipeline", 0, "schedule")->known);
    asking_clear(&asking);
}

static void a_split_backward_pass_holds_its_microbatch_to_the_second_half(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    uint64_t saved = forward(&story, "forward", 0);
    backward(&story, "backward_input", 0, 0);
    forward(&story, "forward", 1);
    backward(&story, "backward_weight", 0, saved);
    forward(&story, "forward", 2);
    struct asking asking = ask(&story, "pipeline", FORMAT_JSON);
    assert_int_equal(asked_cell(&asking, "pipeline", 0, "peak_activations_per_stage")->integer, 2);
    asking_clear(&asking);
}

static void evaluation_holds_one_microbatch_at_a_time(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    for (uint64_t microbatch = 0; microbatch < 4; microbatch++) forward(&story, "evaluate", microbatch);
    struct asking asking = ask(&story, "pipeline", FORMAT_JSON);
    assert_int_equal(asked_cell(&asking, "pipeline", 0, "peak_activations_per_stage")->integer, 1);
    assert_int_equal(asked_rows(&asking, "findings"), 0);
    asking_clear(&asking);
}

static void count_until_backward(uint32_t stage, bool forward, void *context) {
    (void)stage;
    int *passes = context; /* forward, and backward */
    if (!passes[1]) passes[!forward]++;
}

/* As _get_warmup_ops() in torch/distributed/pipelining/schedules.py has it: a round, and two for each later rank. */
static void an_interleaved_rank_warms_up_as_pytorchs_does(void **state) {
    (void)state;
    struct pipeline_shape shape = {SCHEDULE_INTERLEAVED, 8, 4, 16};
    for (uint32_t rank = 0; rank < shape.ranks; rank++) {
        int passes[2] = {0};
        schedule_order(&shape, rank, count_until_backward, passes);
        assert_int_equal(passes[0], 4 + 2 * (3 - rank) + 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_formulas_equal_a_walk_through_every_pass),
        cmocka_unit_test(kept_outputs_scratch_and_parameters_are_not_in_flight),
        cmocka_unit_test(a_split_backward_pass_holds_its_microbatch_to_the_second_half),
        cmocka_unit_test(evaluation_holds_one_microbatch_at_a_time),
        cmocka_unit_test(an_interleaved_rank_warms_up_as_pytorchs_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
