#include "analyze/measure/host/growth.h"
#include "tests/unit/support/opened.h"

enum { ITERATIONS = 20, SECOND = 1000000, INTERPRETER_MIB = 600 };
static const int64_t MIB = 1 << 20;

/* Each iteration takes a second, and makes and frees a CPU tensor. The rest of the resident memory rises evenly. */
static struct host_growth growth_beside(int64_t tensor_mib, int64_t rise_mib) {
    struct story story;
    story_begin(&story, NULL);
    story.device = DEVICE_CPU;
    for (int64_t iteration = 0; iteration < ITERATIONS; iteration++) {
        story.time = (uint64_t)iteration * SECOND;
        uint64_t tensor = story_allocate(&story, (uint64_t)(tensor_mib * MIB));
        struct record_field rss = {"mem_rss", .integer = (INTERPRETER_MIB + tensor_mib + iteration * rise_mib) * MIB};
        trace_stream_record(story.stream, &(struct record){"host", story.time, 0, &rss, 1});
        story_free(&story, tensor);
        story_event(&story, (struct event){EVENT_USER_STEP});
    }
    const struct process *process = story_open(&story);
    struct host_growth growth = host_growth_of(process);
    run_close(process->run);
    return growth;
}

static void assert_grows_by(struct host_growth growth, double mib) {
    assert_float_equal(growth.per_iteration / (double)MIB, mib, 0.001);
    assert_float_equal(growth.rate / (double)MIB, mib, 0.001);
    assert_null(growth.loop);
}

/* 9 MiB in each of 20 iterations is under half of the 400 that one frees. */
static void what_malloc_keeps_of_freed_tensors_is_no_growth(void **state) {
    (void)state;
    struct host_growth growth = growth_beside(400, 9);
    assert_true(growth.rate == 0 && growth.per_iteration == 0);
}

static void the_same_rise_beside_small_tensors_is_growth(void **state) {
    (void)state;
    assert_grows_by(growth_beside(16, 9), 9);
}

/* 11 MiB in each is over that half. */
static void growth_beside_large_tensors_is_found_with_its_rate(void **state) {
    (void)state;
    assert_grows_by(growth_beside(400, 11), 11);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_malloc_keeps_of_freed_tensors_is_no_growth),
        cmocka_unit_test(the_same_rise_beside_small_tensors_is_growth),
        cmocka_unit_test(growth_beside_large_tensors_is_found_with_its_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
