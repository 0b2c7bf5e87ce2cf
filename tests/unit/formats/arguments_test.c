#include "formats/cli/arguments.h"
#include "tests/unit/support/check.h"

static const struct option_spec options[] = {
    {"output", 'o', "FILE", "Write here"},
    {"quiet", 'q', NULL, "Say less"},
    {"units", 0, "UNIT", "Show sizes so", "MiB|GiB|auto"},
};
static const struct option_spec live_options[] = {{"at", 0, "WHEN", "The moment"}};
static const struct command_spec reports[] = {
    {"modules", "TRACE", "By module"},
    {"live", "TRACE", "What is live", "More about live.", live_options, COUNT_OF(live_options)},
};
static const struct command_spec reporter = {"tool",  "TRACE",           "About", NULL,
                                             options, COUNT_OF(options), reports, COUNT_OF(reports)};
static const struct command_spec launcher = {
    "tool", "COMMAND", "About", NULL, options, COUNT_OF(options), .stops_at_operand = true};

/* The error, the answer to --help and the like, or "[subcommand] name=value... | operand...". */
static const char *parsed(const struct command_spec *program, const char *line) {
    static char result[4096];
    char *copy = memory_string(line), *words[16] = {"tool"};
    int count = 1;
    for (char *rest = copy; rest;) words[count++] = strsep(&rest, " ");
    struct arguments arguments = {0};
    struct error error;
    FILE *stream = fmemopen(result, sizeof result, "w");
    if (!arguments_parse(program, count, words, &arguments, &error)) {
        fputs(error.message, stream);
    } else if (!arguments_answer(program, &arguments, stream)) {
        if (arguments.subcommand) fprintf(stream, "[%s] ", arguments.subcommand->name);
        array_each (option, &arguments.options) fprintf(stream, "%s=%s ", option->name, option->value);
        fputs("|", stream);
        array_each (operand, &arguments.operands) fprintf(stream, " %s", *operand);
    }
    fclose(stream);
    arguments_clear(&arguments);
    free(copy);
    return result;
}

TEST(a_value_may_be_joined_or_apart) {
    const char *const lines[] = {"-q -o x a",       "-qox a",   "a -qo x", "--quiet --output=x a",
                                 "-q a --output x", "-q -o=x a"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_string_equal(parsed(&reporter, lines[i]), "quiet= output=x | a");
}

TEST(a_choice_is_spelt_as_in_the_table) { assert_string_equal(parsed(&reporter, "--units gib"), "units=GiB |"); }

TEST(a_subcommands_options_may_stand_before_it) {
    assert_string_equal(parsed(&reporter, "--at modules live - live"), "[live] at=modules | - live");
}

TEST(two_dashes_end_the_options_and_the_subcommands) {
    assert_string_equal(parsed(&reporter, "-- live -q"), "| live -q");
}

TEST(a_command_keeps_its_own_options) {
    assert_string_equal(parsed(&launcher, "-q python -o --help -- x"), "quiet= | python -o --help -- x");
}

TEST(a_slip_names_what_was_meant) {
    assert_has(parsed(&reporter, "--unti MiB"), "did you mean '--units'?");
    assert_has(parsed(&reporter, "--out x"), "did you mean '--output'?");
    assert_has(parsed(&reporter, "-output x"), "did you mean '--output'?");
    assert_has(parsed(&reporter, "--units atuo"), "did you mean 'auto'?");
    assert_has(parsed(&reporter, "modlues a.zst"), "did you mean 'modules'?");
    assert_has(parsed(&reporter, "modules --at end"), "--at is an option of 'tool live'");
}

TEST(a_missing_or_extra_value_is_an_error) {
    assert_string_equal(parsed(&reporter, "a -o"), "--output needs a value: FILE");
    assert_string_equal(parsed(&reporter, "--quiet=1"), "--quiet takes no value");
    assert_has(parsed(&reporter, "-z"), "unknown option '-z'");
}

TEST(help_is_about_the_subcommand_that_was_named) {
    assert_has(parsed(&reporter, "-h"), "By module");
    assert_lacks(parsed(&reporter, "-h"), "--at");
    assert_has(parsed(&reporter, "live --help"), "--at WHEN");
    assert_has(parsed(&reporter, "live --help"), "More about live.");
    assert_has(parsed(&reporter, "live --help"), "MiB, GiB, auto");
    assert_string_equal(parsed(&reporter, "--version"), "tool " MEMCAP_VERSION "\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_may_be_joined_or_apart),
        cmocka_unit_test(a_choice_is_spelt_as_in_the_table),
        cmocka_unit_test(a_subcommands_options_may_stand_before_it),
        cmocka_unit_test(two_dashes_end_the_options_and_the_subcommands),
        cmocka_unit_test(a_command_keeps_its_own_options),
        cmocka_unit_test(a_slip_names_what_was_meant),
        cmocka_unit_test(a_missing_or_extra_value_is_an_error),
        cmocka_unit_test(help_is_about_the_subcommand_that_was_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
