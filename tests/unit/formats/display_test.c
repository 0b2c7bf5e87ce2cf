#include "formats/cli/display.h"
#include "tests/unit/support/check.h"

#include <stdlib.h>

static void assert_gives(char *made, const char *expected) {
    assert_string_equal(made, expected);
    free(made);
}

TEST(control_characters_are_spelt_out) {
    assert_gives(display_safe("a\033[2J\n\x7f\xc2\x9b\xe2\x80\xae"), "a\\x1b[2J\\n\\x7f\\u009b\\u202e"); // NOLINT
}

TEST(bytes_that_are_not_utf8_are_spelt_out) {
    assert_gives(display_safe("\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 é \xe6\xa8"),
                 "\\xc0\\xaf \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 é \\xe6\\xa8");
}

TEST(quoting_replaces_bytes_that_are_not_utf8) {
    struct buffer buffer = {0};
    display_quote(&buffer, "\"\\\xff\t");
    assert_gives(buffer_text(&buffer), "\"\\\"\\\\\\ufffd\\u0009\"");
}

TEST(width_counts_cells_whatever_the_locale) {
    assert_int_equal(display_width("模型e\xcc\x81"), 5);
    assert_int_equal(display_fit("模型", 3), strlen("模"));
}

TEST(shortening_keeps_the_end_that_matters) {
    assert_gives(display_shorten("torch/nn/linear.py", 10, SHORTEN_START, true), "…linear.py");
    assert_gives(display_shorten("torch/nn/linear.py", 8, SHORTEN_END, false), "torch...");
    assert_gives(display_shorten("torch/nn/linear.py", 10, SHORTEN_MIDDLE, true), "tor…ear.py");
}

TEST(shortened_text_never_overflows) {
    for (size_t width = 0; width < 12; width++) {
        for (int way = 0; way < 6; way++) {
            char *text = display_shorten("模a型模b型模", width, way / 2, way % 2);
            assert_true(display_width(text) <= width);
            free(text);
        }
    }
}

TEST(wrapping_splits_no_word) {
    struct buffer buffer = {0};
    display_wrap(&buffer, "one two /a/very/long/path four", 0, 2, 8);
    assert_gives(buffer_text(&buffer), "one two\n  /a/very/long/path\n  four\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_characters_are_spelt_out),
        cmocka_unit_test(bytes_that_are_not_utf8_are_spelt_out),
        cmocka_unit_test(quoting_replaces_bytes_that_are_not_utf8),
        cmocka_unit_test(width_counts_cells_whatever_the_locale),
        cmocka_unit_test(shortening_keeps_the_end_that_matters),
        cmocka_unit_test(shortened_text_never_overflows),
        cmocka_unit_test(wrapping_splits_no_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
