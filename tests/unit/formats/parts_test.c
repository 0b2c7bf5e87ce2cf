#include "analyze/export/aliases.h"
#include "analyze/export/secrets.h"
#include "formats/event/facts.h"
#include "formats/import/profiler_rows.h"
#include "tests/unit/support/seeded.h"
#include "tests/unit/support/story.h"

static void a_spool_keeps_what_left_memory(void **state) {
    (void)state;
    enum { COUNT = 20 * SPOOL_PAGE_ITEMS };
    static uint64_t plain[COUNT];
    uint64_t seed = 1;
    struct spool spool;
    spool_init(&spool, sizeof *plain, 3 * SPOOL_PAGE_ITEMS * sizeof *plain);
    for (int round = 0; round < 5000; round++) {
        uint64_t written = seeded_below(&seed, COUNT), read = seeded_below(&seed, COUNT);
        *(uint64_t *)spool_write(&spool, written) = plain[written] = seed;
        assert_int_equal(*(const uint64_t *)spool_read(&spool, read), plain[read]);
    }
    assert_int_equal(spool.resident.count, 3);
    assert_true(spool_check(&spool, NULL));
    spool_clear(&spool);
}

static void a_spool_with_nowhere_to_go_says_so(void **state) {
    (void)state;
    struct spool spool;
    struct error error;
    setenv("TMPDIR", "/dev/null", 1);
    spool_init(&spool, 1, 0);
    for (uint64_t page = 0; page < 4; page++) spool_write(&spool, page * SPOOL_PAGE_ITEMS);
    unsetenv("TMPDIR");
    assert_false(spool_check(&spool, &error));
    assert_non_null(strstr(error.message, "TMPDIR"));
    spool_clear(&spool);
}

static void profiler_rows_come_back_in_order_across_runs(void **state) {
    (void)state;
    enum { COUNT = 540000 };
    uint64_t seed = 1, count = 0;
    struct profiler_rows rows;
    profiler_rows_init(&rows);
    for (int64_t i = 0; i < COUNT; i++)
        profiler_rows_add(&rows, (struct profiler_row){.time = (int64_t)seeded_below(&seed, 1000)});
    profiler_rows_rewind(&rows);
    assert_true(rows.runs.count > 2);
    for (struct profiler_row row, last = {.time = -1}; profiler_rows_next(&rows, &row); last = row, count++)
        assert_true(row.time > last.time || (row.time == last.time && row.order > last.order));
    assert_int_equal(count, COUNT);
    profiler_rows_clear(&rows);
}

static void assert_text(char *found, const char *expected) {
    assert_string_equal(found, expected);
    free(found);
}

static void secrets_leave_names_and_sentences(void **state) {
    (void)state;
    struct catalog catalog = {0};
    catalog_set_fact(&catalog, FACT_USER, "ada");
    catalog_set_fact(&catalog, FACT_HOST, "gpu-west7.lab.example");
    catalog_set_fact(&catalog, FACT_COMMAND, "python train.py --token=swordfish --steps 1000");
    catalog_set_fact(&catalog, "cluster.nodes", "rack[01-04]");
    struct process process = {.catalog = &catalog}, *list = &process;
    struct secrets secrets = {0};
    secrets_gather(&secrets, &(struct process_list){&list, 1, 1});
    assert_text(secrets_clean_name(&secrets, "ada_adapter"), "(who)_adapter");
    assert_text(secrets_clean_name(&secrets, "onGPU-West7x swordfish"), "on(where)x swordfish");
    assert_text(secrets_clean_sentence(&secrets, "swordfish on rack, 1000 in/out"),
                "(argument) on (where), 1000 in/out");
    assert_text(secrets_clean_sentence(&secrets, "no '/data/my plan/x', ~/y or s3://b/k"),
                "no '(path)', (path) or (path)");
    secrets_clear(&secrets);
    catalog_clear(&catalog);
}

static void one_name_has_one_alias(void **state) {
    (void)state;
    struct aliases aliases = {0};
    assert_string_equal(aliases_of(&aliases, ALIAS_CLASS, "Ranker"), "Class1");
    assert_string_equal(aliases_of(&aliases, ALIAS_CLASS, "Tower"), "Class2");
    assert_string_equal(aliases_of(&aliases, ALIAS_CLASS, "Ranker"), "Class1");
    assert_string_equal(aliases_of(&aliases, ALIAS_CLASS, "Linear"), "Linear");
    assert_string_equal(aliases_of(&aliases, ALIAS_ATTRIBUTE, "12"), "part1"); /* no list of the run is that long */
    aliases_clear(&aliases);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spool_keeps_what_left_memory),
        cmocka_unit_test(a_spool_with_nowhere_to_go_says_so),
        cmocka_unit_test(profiler_rows_come_back_in_order_across_runs),
        cmocka_unit_test(secrets_leave_names_and_sentences),
        cmocka_unit_test(one_name_has_one_alias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
