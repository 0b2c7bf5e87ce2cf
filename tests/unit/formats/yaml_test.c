#include "formats/base/buffer.h"
#include "formats/base/limits.h"
#include "formats/config/yaml.h"
#include "tests/unit/support/check.h"

static struct yaml_tree tree;
static struct error error;

static bool parse_bytes(const void *bytes, size_t size) {
    yaml_tree_clear(&tree);
    return yaml_tree_parse(&tree, "f.yaml", true, bytes, size, &error);
}

static const struct yaml_value *parse(const char *text) {
    if (!parse_bytes(text, strlen(text))) fail_msg("%s", error.message);
    return tree.root;
}

static const char *refusal(const char *text) {
    assert_false(parse_bytes(text, strlen(text)));
    return error.message;
}

static int64_t integer(const struct yaml_value *mapping, const char *key) {
    int64_t value = -1;
    assert_true(yaml_to_integer(yaml_get(mapping, key), key, &value, &error));
    return value;
}

TEST(encodings_and_line_ends_make_no_difference) {
    assert_int_equal(integer(parse("\xef\xbb\xbf"
                                   "b: 1\r\na: 5\r\n"),
                             "a"),
                     5);
    static const char little[] = "\xff\xfe"
                                 "a\0:\0 \0"
                                 "5\0",
                      big[] = "\0a\0:\0 \0"
                              "5";
    assert_true(parse_bytes(little, sizeof little - 1));
    assert_int_equal(integer(tree.root, "a"), 5);
    assert_true(parse_bytes(big, sizeof big - 1));
    assert_int_equal(integer(tree.root, "a"), 5);
}

TEST(numbers_mean_what_they_say) {
    const struct yaml_value *root = parse("{a: '5', b: 1_000, c: 1e3, d: 5.0, e: 010, f: ~, g: 1.5, h: 2 gib, i: -1}");
    const int64_t expected[] = {5, 1000, 1000, 5, 10, -1};
    for (int i = 0; i < 6; i++) assert_int_equal(integer(root, (char[]){(char)('a' + i), 0}), expected[i]);
    assert_false(yaml_to_integer(yaml_get(root, "g"), "g", &(int64_t){0}, &error));
    assert_string_equal(error.message, "f.yaml:1: g must be a whole number, not '1.5'");
    uint64_t bytes = 0;
    assert_true(yaml_to_size(yaml_get(root, "h"), "h", &bytes, &error));
    assert_int_equal(bytes, 2ULL << 30);
    assert_false(yaml_to_size(yaml_get(root, "i"), "i", &bytes, &error));
}

TEST(own_keys_beat_merged_ones_and_earlier_merges_beat_later) {
    const struct yaml_value *c =
        yaml_get(parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}"), "c");
    assert_int_equal(integer(c, "x") * 100 + integer(c, "y") * 10 + integer(c, "z"), 312);
    assert_true(yaml_check_keys(c, "c", (const char *[]){"x", "y", "z"}, 3, &error));
}

TEST(a_list_may_be_a_set_or_one_name) {
    const struct yaml_value *root = parse("- [a]\n- a\n- !!set {a}\n- {a}\n- !!python/tuple [a]\n- !!set\n  ? a\n");
    struct yaml_texts texts = {0};
    array_each (item, &root->items) assert_true(yaml_to_texts(*item, "names", &texts, &error));
    assert_int_equal(texts.values.count, 6);
    array_each (text, &texts.values) assert_string_equal((*text)->text, "a");
    array_clear(&texts.values);
}

TEST(a_foreign_tag_matters_only_where_it_is_read) {
    const struct yaml_value *root = parse("a: !include x\nb: &b !!python/object:m.C {self: *b}\nc: 1\n---\n");
    assert_int_equal(integer(root, "c"), 1);
    assert_false(yaml_to_text(yaml_get(root, "a"), "a", &(const char *){0}, &error));
    assert_has(error.message, "'!include'");
}

TEST(a_key_that_is_set_twice_names_both_lines) {
    assert_false(yaml_check_keys(parse("a: 1\n\na: 2"), "it", (const char *[]){"a"}, 1, &error));
    assert_has(error.message, "f.yaml:3: 'a' is set twice, also on line 1");
}

TEST(bad_syntax_names_its_line) {
    assert_has(refusal("a:\n\tb: 1"), "f.yaml:2: not valid YAML: a tab");
    assert_has(refusal("a: 1\nb: caf\xe9\n"), "f.yaml:2: not text");
    assert_has(refusal("a: 1\nb: *c"), "f.yaml:2: '*c' refers to no anchor");
    assert_has(refusal("a: 1\n---\nb: 1"), "f.yaml:3: a second document");
    assert_has(refusal("a: [1,\nb: 2\nc: 3"), "from line 1");
}

TEST(aliases_are_not_expanded) {
    struct buffer text = {0};
    buffer_print(&text, "- &a0 [x, x]\n");
    for (int i = 1; i < 100; i++) buffer_print(&text, "- &a%d [*a%d, *a%d]\n", i, i - 1, i - 1);
    parse(buffer_text(&text));
    assert_int_equal(tree.values.count, 1 + 100 + 2);
    buffer_clear(&text);
}

TEST(merging_and_nesting_are_bounded) {
    struct buffer text = {0};
    buffer_print(&text, "- &a0 {k: 1}\n");
    for (int i = 1; i < 1500; i++) buffer_print(&text, "- &a%d {<<: *a%d, k%d: 1}\n", i, i - 1, i);
    assert_has(refusal(buffer_text(&text)), "brings in more than");
    text.size = 0;
    for (int i = 0; i <= LIMIT_NESTING; i++) buffer_print(&text, "- ");
    assert_has(refusal(buffer_text(&text)), "nested more than");
    buffer_clear(&text);
}

TEST(an_endless_or_missing_file_is_an_error) {
    yaml_tree_clear(&tree);
    assert_false(yaml_tree_load(&tree, "/dev/zero", &error));
    assert_has(error.message, "too large");
    assert_false(yaml_tree_load(&tree, "/", &error));
    assert_has(error.message, "cannot read /");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encodings_and_line_ends_make_no_difference),
        cmocka_unit_test(numbers_mean_what_they_say),
        cmocka_unit_test(own_keys_beat_merged_ones_and_earlier_merges_beat_later),
        cmocka_unit_test(a_list_may_be_a_set_or_one_name),
        cmocka_unit_test(a_foreign_tag_matters_only_where_it_is_read),
        cmocka_unit_test(a_key_that_is_set_twice_names_both_lines),
        cmocka_unit_test(bad_syntax_names_its_line),
        cmocka_unit_test(aliases_are_not_expanded),
        cmocka_unit_test(merging_and_nesting_are_bounded),
        cmocka_unit_test(an_endless_or_missing_file_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
