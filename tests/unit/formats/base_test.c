#include "formats/base/file.h"
#include "formats/base/map.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/state/segments.h"
#include "tests/unit/support/seeded.h"
#include "tests/unit/support/story.h"

#include <unistd.h>

static void map_agrees_with_an_array(void **state) {
    (void)state;
    uint64_t seed = 1, plain[512] = {0};
    struct map map = {0};
    for (int round = 0; round < 100000; round++) {
        uint64_t index = seeded_below(&seed, COUNT_OF(plain)), key = index << 21, value = seeded_below(&seed, 3);
        assert_int_equal(value ? map_put(&map, key, value) : map_remove(&map, key), plain[index]);
        plain[index] = value;
    }
    for (uint64_t index = 0; index < COUNT_OF(plain); index++)
        assert_int_equal(map_get(&map, index << 21), plain[index]);
    map_clear(&map);
}

static void sizes_are_read_as_people_type_them(void **state) {
    (void)state;
    const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"40GiB", 40ULL << 30}, {"40 gib", 40ULL << 30}, {"1.5GB", 1500000000}, {" 512 ", 512}, {".5KiB", 512}};
    const char *bad[] = {"", "GiB", "-1GiB", "1 GiB more", "1.2.3", "4auto", "99999999999TiB", "12 parsecs"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(size_parse(good[i].text, &bytes, NULL));
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_false(size_parse(bad[i], &bytes, NULL));
}

static void a_small_size_is_never_shown_as_zero(void **state) {
    (void)state;
    assert_string_equal(size_number(512, UNIT_GIB).text, "<0.01");
    assert_string_equal(size_text(512, UNIT_GIB).text, "512 B");
    assert_string_equal(size_text(3 << 29, UNIT_AUTO).text, "1.50 GiB");
}

static void a_slip_finds_its_word(void **state) {
    (void)state;
    const char *words[] = {"warmup_iters", "max_iter"};
    assert_string_equal(text_nearest("warmup_iter", words, 2), "warmup_iters");
    assert_null(text_nearest("colour", words, 2));
}

static void output_appears_whole_or_not_at_all(void **state) {
    (void)state;
    char folder[] = "/tmp/output-XXXXXX";
    assert_non_null(mkdtemp(folder));
    char *path = text_format("%s/out", folder);
    struct output output;
    assert_true(output_open(&output, path, NULL));
    fputs("half", output.stream);
    output_discard(&output);
    assert_int_not_equal(access(path, F_OK), 0);
    assert_true(output_open(&output, path, NULL) && output_commit(&output, NULL));
    assert_true(output_open(&output, path, NULL));
    file_note_input_path(path);
    assert_false(output_commit(&output, NULL));
    assert_false(output_open(&output, path, NULL));
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
    free(path);
}

static uint64_t change(struct segment_set *set, enum event_kind kind, uint64_t address, uint64_t size) {
    return segment_set_apply(set, &(struct event){kind, 1, MEMORY_EXPANDABLE, .address = address, .size = size});
}

static void expandable_ranges_merge_and_split(void **state) {
    (void)state;
    struct segment_set set = {0};
    change(&set, EVENT_SEGMENT_ADD, 100, 10);
    change(&set, EVENT_SEGMENT_ADD, 120, 10);
    assert_int_equal(change(&set, EVENT_SEGMENT_ADD, 110, 10), 10);
    assert_int_equal(set.count, 1);
    assert_int_equal(change(&set, EVENT_SEGMENT_REMOVE, 105, 20), -20);
    assert_int_equal(set.count, 2);
    assert_null(segment_set_find(&set, 1, 105));
    assert_int_equal(segment_set_find(&set, 1, 129)->address, 125);
    array_clear(&set);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(a_small_size_is_never_shown_as_zero),
        cmocka_unit_test(a_slip_finds_its_word),
        cmocka_unit_test(output_appears_whole_or_not_at_all),
        cmocka_unit_test(expandable_ranges_merge_and_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
