#include "analyze/document/cell.h"
#include "analyze/document/fold.h"
#include "analyze/document/render.h"
#include "formats/base/text.h"
#include "formats/cli/display.h"
#include "tests/unit/support/check.h"

#include <math.h>

enum { MIB = 1 << 20 };

static const struct column columns[] = {
    {"module", COLUMN_TREE},
    {"at_peak", COLUMN_BYTES},
    {"peak_during", COLUMN_BYTES, .flags = COLUMN_VARIES},
    {"share", COLUMN_NUMBER, .flags = COLUMN_MINOR | COLUMN_HIDE_EMPTY},
    {"file", COLUMN_PATH, .flags = COLUMN_HIDE_EMPTY},
};
static const struct table_spec spec = {"modules", NULL, COLUMNS(columns), TABLE_OF_DEVICES};
static const struct table_spec across = {"ranks", NULL, COLUMNS(columns), TABLE_OF_DEVICES | TABLE_ACROSS};
static const struct origin first = {"a", 0, 0, 1}, second = {"a", 1, 0, 2};

static struct document document;

static struct row *add_to(const struct table_spec *table, const struct origin *origin, const char *label,
                          unsigned depth, int64_t mib) {
    struct row *row = table_add_row(document_table(&document, table), origin);
    row_label(row, label, depth);
    row_text(row, label);
    row_integer(row, mib * MIB);
    return row;
}

static struct row *add(const char *label, unsigned depth, int64_t mib) {
    return add_to(&spec, &first, label, depth, mib);
}

static const char *show(struct render_options options) {
    static char text[1 << 14];
    *text = 0;
    FILE *stream = fmemopen(text, sizeof text, "w");
    options.unit = UNIT_MIB;
    assert_true(render_document(&document, &options, stream, NULL));
    fclose(stream);
    return text;
}

/* Renders the document, and starts another. */
static const char *finish(struct render_options options) {
    const char *text = show(options);
    document_clear(&document);
    return text;
}

static void add_layers(int count, int odd_one, int64_t odd_child) {
    add("layers", 1, 1000);
    for (int i = 0; i < count; i++) {
        char *label = text_format("%d", i);
        row_integer(add(label, 2, 100), (int64_t)i * MIB);
        add("mlp", 3, i == odd_one ? odd_child : 60);
        free(label);
    }
}

TEST(numbers_align_right_under_their_unit_and_wide_names_line_up) {
    add("模型", 1, 1200);
    row_integer(add("head", 2, 0), 1);
    assert_string_equal(finish((struct render_options){0}), "module  at_peak (MiB)  peak_during (MiB)\n"
                                                            "------  -------------  -----------------\n"
                                                            "模型           1200.0                  -\n"
                                                            "  head              0               <0.1\n");
}

TEST(an_empty_table_is_a_key_for_data_and_nothing_for_people) {
    document_table(&document, &spec);
    assert_string_equal(show((struct render_options){FORMAT_TABLE}), "");
    assert_string_equal(show((struct render_options){FORMAT_YAML}), "modules: []\nnotes: []\n");
    assert_string_equal(show((struct render_options){FORMAT_CSV}),
                        "rank,host,attempt,device,module,at_peak,peak_during,share,file\n");
    struct error error;
    assert_false(render_document(&document, &(struct render_options){.table = "x"}, stdout, &error));
    assert_has(error.message, "it has modules");
    assert_has(finish((struct render_options){FORMAT_JSON}), "\"modules\": []");
}

TEST(data_have_whole_bytes_nulls_and_floats_that_yaml_reads) {
    const double shares[] = {1e-5, 3, NAN};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        struct row *row = add("m", 1, 2);
        row_null(row);
        row_number(row, shares[i]);
    }
    const char *json = finish((struct render_options){FORMAT_JSON});
    assert_has(
        json,
        "\"device\": \"cuda:0\", \"module\": \"m\", \"at_peak\": 2097152, \"peak_during\": null, \"share\": 1.0e-05");
    assert_has(json, "\"share\": 3.0,");
    assert_has(json, "\"share\": null,");
}

TEST(alike_layers_fold_with_their_children_and_show_the_range_of_what_varies) {
    add_layers(22, -1, 0);
    const char *text = show((struct render_options){0});
    assert_has(text, "  0..21 (22 alike, each)          100.0            0..21.0\n    mlp                            "
                     "60.0                  -\n\n");
    assert_has(text, "--unfold");
    assert_lacks(show((struct render_options){.unfold = true}), "alike");
    assert_has(finish((struct render_options){FORMAT_CSV}), ",13,");
}

TEST(a_layer_whose_child_differs_stays_apart) {
    add_layers(12, 5, 90);
    const char *text = finish((struct render_options){0});
    assert_has(text, "0..4 (5 alike");
    assert_has(text, "\n  5  ");
    assert_has(text, "6..11 (6 alike");
}

TEST(a_small_difference_folds_and_is_still_shown) {
    add_layers(4, 2, 61);
    assert_has(finish((struct render_options){0}), "60.0..61.0");
}

TEST(runs_fold_inside_runs_but_not_over_a_gap) {
    const char *const blocks[] = {"block0", "block1", "block2", "block4"}, *const experts[] = {"1", "2", "3"};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        add(blocks[i], 1, 30);
        for (size_t j = 0; j < COUNT_OF(experts); j++) add(experts[j], 2, 10);
    }
    struct table_lines lines = {0};
    table_lines_build(&lines, document_find(&document, "modules"), false);
    const size_t alike[] = {3, 3, 1, 3};
    assert_int_equal(lines.lines.count, COUNT_OF(alike));
    for (size_t i = 0; i < COUNT_OF(alike); i++) assert_int_equal(lines.lines.items[i].alike, alike[i]);
    table_lines_clear(&lines);
    assert_has(finish((struct render_options){0}), "block0..2 (3 alike");
}

TEST(every_width_is_kept_and_no_number_is_cut) {
    document_say(&document, &first, SENTENCE_LEAD, "The peak came in the second iteration, during the backward pass.");
    struct row *row = add("AVeryLongClassNameForCausalLanguageModelling模型", 1, 123456);
    row_integer(row, (int64_t)654321 * MIB);
    row_number(row, 0.25);
    row_text(row, "/home/someone/environment/lib/site-packages/torch/nn/modules/x.py");
    for (unsigned width = 24; width < 170; width++) {
        char *text = memory_string(show((struct render_options){.width = width, .unicode = width % 2}));
        assert_has(text, "123456.0");
        assert_has(text, "654321.0");
        assert_has(text, "/x.py");
        if (!strstr(text, "0.25")) assert_has(text, "share.)");
        for (char *rest = text; rest;) assert_in_range(display_width(strsep(&rest, "\n")), 0, width);
        free(text);
    }
    document_clear(&document);
}

TEST(several_origins_get_a_heading_each_and_one_gets_none) {
    add("zero", 1, 1);
    document_say(&document, &(struct origin){"a", 0, 0, -1}, SENTENCE_TEXT, "About the process.");
    assert_lacks(show((struct render_options){0}), "Rank");
    add_to(&spec, &second, "one", 1, 1);
    const char *text = finish((struct render_options){0});
    assert_true(text_starts_with(text, "== Rank 0, cuda:0 ==\n"));
    assert_has(text, "About the process.\n\n== Rank 1, cuda:1 ==\n");
}

TEST(a_table_across_origins_shows_the_parts_that_tell_them_apart) {
    add_to(&across, &first, "zero", 1, 1);
    add_to(&across, &second, "one", 1, 1);
    assert_true(text_starts_with(finish((struct render_options){0}), "rank  device  module  "));
}

TEST(colour_is_never_the_only_signal) {
    document_say(&document, NULL, SENTENCE_WARNING, "Events were lost.");
    assert_string_equal(show((struct render_options){0}), "Warning: Events were lost.\n");
    assert_string_equal(finish((struct render_options){.colour = true}), "\033[33mWarning: Events were lost.\033[0m\n");
}

TEST(a_layer_that_is_three_percent_out_stays_apart) {
    add_layers(4, 2, 63);
    assert_lacks(finish((struct render_options){0}), "alike");
}

TEST(a_change_shows_its_sign) {
    const char *const texts[] = {"-3.0", "0", "+3.0"};
    for (int64_t i = 0; i < 3; i++) {
        char *text = cell_text(&(struct cell){.known = true, .integer = (i - 1) * 3 * MIB}, COLUMN_CHANGE, UNIT_MIB);
        assert_string_equal(text, texts[i]);
        free(text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_align_right_under_their_unit_and_wide_names_line_up),
        cmocka_unit_test(an_empty_table_is_a_key_for_data_and_nothing_for_people),
        cmocka_unit_test(data_have_whole_bytes_nulls_and_floats_that_yaml_reads),
        cmocka_unit_test(alike_layers_fold_with_their_children_and_show_the_range_of_what_varies),
        cmocka_unit_test(a_layer_whose_child_differs_stays_apart),
        cmocka_unit_test(a_small_difference_folds_and_is_still_shown),
        cmocka_unit_test(runs_fold_inside_runs_but_not_over_a_gap),
        cmocka_unit_test(every_width_is_kept_and_no_number_is_cut),
        cmocka_unit_test(several_origins_get_a_heading_each_and_one_gets_none),
        cmocka_unit_test(a_table_across_origins_shows_the_parts_that_tell_them_apart),
        cmocka_unit_test(colour_is_never_the_only_signal),
        cmocka_unit_test(a_layer_that_is_three_percent_out_stays_apart),
        cmocka_unit_test(a_change_shows_its_sign),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
