#include "analyze/allocator/model.h"
#include "tests/unit/support/story.h"

#define MIB ((uint64_t)1 << 20)

static struct allocator *create(const char *text, uint64_t capacity) {
    struct allocator_settings settings = allocator_defaults();
    assert_true(allocator_settings_parse(&settings, text, NULL));
    if (capacity) settings.capacity = capacity;
    return allocator_create(&settings, NULL);
}

static uint64_t reserved(const struct allocator *allocator) { return allocator_totals(allocator)->reserved; }

static void cache(struct allocator *allocator, uint64_t size) {
    allocator_free(allocator, allocator_allocate(allocator, size, 0).address, false);
}

static void each_size_of_request_gets_its_size_of_segment(void **state) {
    (void)state;
    struct allocator *allocator = create(NULL, 0);
    assert_int_equal(allocator_allocate(allocator, 513, 0).size, 1024);
    assert_int_equal(reserved(allocator), 2 * MIB);
    allocator_allocate(allocator, MIB + 1, 0);
    assert_int_equal(reserved(allocator), 22 * MIB);
    assert_int_equal(allocator_allocate(allocator, 31 * MIB, 0).size, 32 * MIB); /* 1 MiB is not worth splitting off */
    assert_int_equal(reserved(allocator), 54 * MIB);
    allocator_destroy(allocator);
}

static void freed_neighbours_merge_but_streams_share_nothing(void **state) {
    (void)state;
    struct allocator *allocator = create(NULL, 0);
    uint64_t first = allocator_allocate(allocator, 8 * MIB, 0).address;
    uint64_t second = allocator_allocate(allocator, 8 * MIB, 0).address;
    allocator_free(allocator, first, false);
    allocator_free(allocator, second, false);
    assert_int_not_equal(allocator_allocate(allocator, 20 * MIB, 1).address, first);
    assert_int_equal(allocator_allocate(allocator, 20 * MIB, 0).address, first);
    allocator_destroy(allocator);
}

static void a_held_block_waits_for_its_release(void **state) {
    (void)state;
    struct allocator *allocator = create(NULL, 0);
    uint64_t held = allocator_allocate(allocator, 40 * MIB, 0).address;
    allocator_free(allocator, held, true);
    assert_int_equal(allocator_totals(allocator)->allocated, 0);
    assert_int_not_equal(allocator_allocate(allocator, 40 * MIB, 0).address, held);
    allocator_release(allocator, held);
    assert_int_equal(allocator_allocate(allocator, 40 * MIB, 0).address, held);
    allocator_destroy(allocator);
}

static void a_failure_releases_whole_segments_only(void **state) {
    (void)state;
    struct allocator *allocator = create(NULL, 100 * MIB);
    cache(allocator, 60 * MIB);
    cache(allocator, 80 * MIB);
    assert_int_equal(reserved(allocator), 80 * MIB);
    allocator_allocate(allocator, 2 * MIB, 0); /* pins that segment */
    assert_int_equal(allocator_allocate(allocator, 90 * MIB, 0).size, 0);
    allocator_destroy(allocator);
}

static void max_split_size_keeps_large_blocks_whole(void **state) {
    (void)state;
    struct allocator *allocator = create("max_split_size_mb:64", 112 * MIB);
    cache(allocator, 80 * MIB);
    allocator_allocate(allocator, 2 * MIB, 0);
    assert_int_equal(reserved(allocator), 100 * MIB);
    assert_int_equal(allocator_allocate(allocator, 90 * MIB, 0).size, 90 * MIB);
    allocator_destroy(allocator);
}

static void an_expandable_segment_grows_and_shrinks_by_pages(void **state) {
    (void)state;
    struct allocator *allocator = create("expandable_segments:True", 0);
    cache(allocator, 50 * MIB);
    assert_int_equal(reserved(allocator), 60 * MIB);
    uint64_t large = allocator_allocate(allocator, 70 * MIB, 0).address;
    allocator_allocate(allocator, 2 * MIB, 0);
    assert_int_equal(reserved(allocator), 80 * MIB);
    allocator_free(allocator, large, false);
    allocator_empty_cache(allocator);
    assert_int_equal(reserved(allocator), 20 * MIB);
    assert_int_equal(allocator_allocate(allocator, 65 * MIB, 0).address, large);
    assert_int_equal(reserved(allocator), 80 * MIB);
    allocator_destroy(allocator);
}

static void divisions_round_up_within_a_power_of_two(void **state) {
    (void)state;
    struct allocator *allocator = create("roundup_power2_divisions:[4:4, >:2], expandable_segments:True", 0);
    assert_int_equal(allocator_allocate(allocator, 4 * MIB + 1, 0).size, 5 * MIB);
    assert_int_equal(allocator_allocate(allocator, 16 * MIB + 1, 0).size, 24 * MIB);
    allocator_destroy(allocator);
}

static void bad_settings_are_refused(void **state) {
    (void)state;
    const char *texts[] = {"expandable_segments", "expandable_segments:1", "max_split_size_mb:3",
                           "roundup_power2_divisions:[3:2]"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct allocator_settings settings = allocator_defaults();
        assert_false(allocator_settings_parse(&settings, texts[i], NULL));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_size_of_request_gets_its_size_of_segment),
        cmocka_unit_test(freed_neighbours_merge_but_streams_share_nothing),
        cmocka_unit_test(a_held_block_waits_for_its_release),
        cmocka_unit_test(a_failure_releases_whole_segments_only),
        cmocka_unit_test(max_split_size_keeps_large_blocks_whole),
        cmocka_unit_test(an_expandable_segment_grows_and_shrinks_by_pages),
        cmocka_unit_test(divisions_round_up_within_a_power_of_two),
        cmocka_unit_test(bad_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
