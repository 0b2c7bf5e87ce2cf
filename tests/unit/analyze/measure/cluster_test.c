#include "analyze/measure/ranks/cluster.h"
#include "formats/event/facts.h"
#include "tests/unit/support/asking.h"

enum { MIB = 1 << 20, SECOND = 1000000 };

/* Starts the story too, for its first process. */
static void add_rank(struct story *story, int rank, int world, const char *ended, uint64_t bytes) {
    story->writer ? story_next_process(story) : story_begin(story, NULL);
    catalog_set_fact_integer(story->catalog, FACT_RANK, rank);
    catalog_set_fact_integer(story->catalog, FACT_WORLD_SIZE, world);
    catalog_set_fact(story->catalog, FACT_ENDED, ended);
    story->time = 0;
    if (bytes) story_allocate(story, bytes);
}

struct told_ending {
    const char *ended, *exception;
    int64_t time;
};

static int first_to_die(const struct told_ending *endings, int count) {
    struct story story = {0};
    for (int rank = 0; rank < count; rank++) {
        add_rank(&story, rank, count, endings[rank].ended, MIB);
        catalog_set_fact(story.catalog, FACT_EXCEPTION, endings[rank].exception);
        if (endings[rank].time) catalog_set_fact_integer(story.catalog, FACT_ENDED_TIME, endings[rank].time);
    }
    struct asking asking = ask(&story, "ranks", FORMAT_JSON);
    int first = -1;
    for (int rank = 0; rank < count; rank++)
        if (asked_cell(&asking, "ranks", (size_t)rank, "died_first")->integer) first = rank;
    assert_int_equal(document_says(&asking.document, "died first"), first >= 0);
    asking_clear(&asking);
    return first;
}

#define FIRST_TO_DIE(...)                                                                                              \
    first_to_die((struct told_ending[]){__VA_ARGS__}, COUNT_OF(((struct told_ending[]){__VA_ARGS__})))

static void the_cause_is_named_although_its_victims_were_noticed_sooner(void **state) {
    (void)state;
    assert_int_equal(FIRST_TO_DIE({"exit 1", "RuntimeError", 100}, {"signal 9", "", 200}, {"signal 15", "", 50}), 1);
    assert_int_equal(FIRST_TO_DIE({"signal 6", "", 100}, {"exit 1", "OutOfMemoryError", SECOND}), 1);
}

static void a_rank_that_was_stopped_before_any_failure_is_first(void **state) {
    (void)state;
    assert_int_equal(FIRST_TO_DIE({"exit 1", "RuntimeError", SECOND}, {"signal 15", "", 100}), 1);
    assert_int_equal(FIRST_TO_DIE({"exit 1", "RuntimeError", 100}, {"signal 15", "", SECOND}), 0);
}

static void a_much_earlier_failure_is_first_whatever_its_kind(void **state) {
    (void)state;
    assert_int_equal(FIRST_TO_DIE({"signal 9", "", 30L * SECOND}, {"exit 1", "RuntimeError", SECOND}), 1);
}

static void a_silent_rank_is_blamed_only_when_nothing_else_explains_it(void **state) {
    (void)state;
    assert_int_equal(FIRST_TO_DIE({"exit 1", "DistBackendError", 600L * SECOND}, {"", "", 0}), 1);
    assert_int_equal(FIRST_TO_DIE({"exit 1", "OutOfMemoryError", 20L * SECOND}, {"", "", 0}), 0);
}

static void nobody_died_in_a_run_that_ended_well_or_goes_on(void **state) {
    (void)state;
    assert_int_equal(FIRST_TO_DIE({"exit 0", "", 1}, {"exit 0", "", 2}), -1);
    assert_int_equal(FIRST_TO_DIE({"", "", 0}, {"", "", 0}), -1);
}

static void a_rank_that_died_before_its_first_tensor_has_a_row(void **state) {
    (void)state;
    struct story story = {0};
    add_rank(&story, 0, 2, "signal 15", MIB);
    add_rank(&story, 1, 2, "exit 3", 0);
    struct asking asking = ask(&story, "ranks", FORMAT_JSON);
    assert_string_equal(asked_cell(&asking, "ranks", 1, "ended")->text, "exit 3");
    assert_true(document_says(&asking.document, "Rank 1 died first"));
    asking_clear(&asking);
}

static void many_alike_ranks_fold_behind_the_outlier(void **state) {
    (void)state;
    struct story story = {0};
    for (int rank = 0; rank < 40; rank++) add_rank(&story, rank, 40, "exit 0", (rank == 17 ? 150UL : 100UL) * MIB);
    struct asking asking = ask(&story, "ranks", FORMAT_TABLE);
    assert_true(document_says(&asking.document, "Rank 17 is the outlier of 40"));
    assert_int_equal(asked_rows(&asking, "ranks"), 2);
    assert_string_equal(asked_cell(&asking, "ranks", 1, "alike")->text, "1-16, 18-39");
    assert_int_equal(asked_cell(&asking, "outlier", 0, "excess")->integer, 50 * MIB);
    asking_clear(&asking);
}

static void a_second_device_that_is_nobody_elses_raises_no_alarm(void **state) {
    (void)state;
    struct story story = {0};
    for (int rank = 0; rank < 2; rank++) {
        add_rank(&story, rank, 2, "exit 0", 0);
        for (int half = 0; half < 2; half++) {
            story.device = (uint8_t)(DEVICE_FIRST_CUDA + 2 * rank + half);
            story_allocate(&story, MIB);
        }
    }
    struct asking asking = ask(&story, "ranks", FORMAT_JSON);
    assert_int_equal(asked_rows(&asking, "ranks"), 4);
    assert_int_equal(asked_rows(&asking, "foreign"), 0);
    asking_clear(&asking);
}

static void a_missing_host_is_named_from_slurms_list(void **state) {
    (void)state;
    struct story story = {0};
    static const int ranks[] = {0, 1, 4, 5};
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        add_rank(&story, ranks[i], 6, "exit 0", MIB);
        catalog_set_fact(story.catalog, FACT_HOST, i < 2 ? "gpu08.example" : "gpu10.example");
        catalog_set_fact_integer(story.catalog, FACT_LOCAL_RANK, ranks[i] % 2);
        catalog_set_fact(story.catalog, "cluster.nodes", "gpu[08-10]");
    }
    struct asking asking = ask(&story, "ranks", FORMAT_JSON);
    assert_true(document_says(&asking.document, "Missing host: gpu09 (node 1)."));
    assert_true(document_says(&asking.document, "of ranks 2-3."));
    asking_clear(&asking);
}

static void slurms_lists_expand_and_bad_ones_are_refused(void **state) {
    (void)state;
    struct host_names names;
    static const char *const wanted[] = {"r1n09", "r1n10", "r1n14", "r2n09", "r2n10", "r2n14", "login"};
    assert_true(host_names_parse("r[1-2]n[09-10,14],login", &names));
    assert_int_equal(names.count, COUNT_OF(wanted));
    for (size_t i = 0; i < names.count; i++) assert_string_equal(names.items[i], wanted[i]);
    host_names_clear(&names);
    static const char *const bad[] = {"a[1", "a[]", "a[3-1]", "a[1-]", "a[x]", "a[1,]", "a[0-999999999]"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(host_names_parse(bad[i], &names));
        host_names_clear(&names);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cause_is_named_although_its_victims_were_noticed_sooner),
        cmocka_unit_test(a_rank_that_was_stopped_before_any_failure_is_first),
        cmocka_unit_test(a_much_earlier_failure_is_first_whatever_its_kind),
        cmocka_unit_test(a_silent_rank_is_blamed_only_when_nothing_else_explains_it),
        cmocka_unit_test(nobody_died_in_a_run_that_ended_well_or_goes_on),
        cmocka_unit_test(a_rank_that_died_before_its_first_tensor_has_a_row),
        cmocka_unit_test(many_alike_ranks_fold_behind_the_outlier),
        cmocka_unit_test(a_second_device_that_is_nobody_elses_raises_no_alarm),
        cmocka_unit_test(a_missing_host_is_named_from_slurms_list),
        cmocka_unit_test(slurms_lists_expand_and_bad_ones_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
