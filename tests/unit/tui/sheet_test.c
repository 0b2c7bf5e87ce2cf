#include "tests/unit/support/story.h"
#include "tui/widgets/sheet.h"

static const struct column columns[] = {{"module", COLUMN_TREE, ""}, {"size", COLUMN_BYTES, ""}};
static const struct table_spec spec = {"modules", NULL, COLUMNS(columns), TABLE_NO_SCOPE};

struct fixture {
    struct document document;
    struct sheet sheet;
};

static int set_up(void **state) {
    static const struct {
        const char *name, *label;
        unsigned depth;
        int64_t size;
    } rows[] = {{"N", "N", 1, 9},   {"N.a", "a", 2, 2},       {"N.a.mlp", "mlp", 3, 2}, {"N.a.mlp.up", "up", 4, 1},
                {"N.b", "b", 2, 7}, {"N.b.mlp", "mlp", 3, 7}, {"rest", "rest", 1, 20}};
    struct fixture *fixture = *state = memory_zeroed(1, sizeof *fixture);
    struct table *table = document_table(&fixture->document, &spec);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct row *row = table_add_row(table, NULL);
        row->key = i;
        row_label(row, rows[i].label, rows[i].depth);
        row_text(row, rows[i].name);
        row_integer(row, rows[i].size);
    }
    fixture->sheet.depth = 2;
    sheet_show(&fixture->sheet, table);
    return 0;
}

static int tear_down(void **state) {
    struct fixture *fixture = *state;
    sheet_clear(&fixture->sheet);
    document_clear(&fixture->document);
    free(fixture);
    return 0;
}

static void assert_shown(const struct sheet *sheet, const char *expected) {
    struct buffer text = {0};
    array_each (index, &sheet->shown) {
        const struct row *row = sheet->order.items[*index].row;
        buffer_print(&text, row == sheet_selected(sheet) ? "[%s]" : "%s ", row->label);
    }
    assert_string_equal(buffer_text(&text), expected);
    buffer_clear(&text);
}

static void sorting_keeps_children_under_their_parents_and_the_selection_on_its_row(void **state) {
    struct sheet *sheet = &((struct fixture *)*state)->sheet;
    sheet_set_depth(sheet, 3);
    sheet_act(sheet, ACTION_DOWN);
    assert_shown(sheet, "N [a]mlp b mlp rest ");
    sheet_sort_by(sheet, 1);
    assert_shown(sheet, "rest N b mlp [a]mlp ");
    sheet_act(sheet, ACTION_REVERSE);
    assert_shown(sheet, "N [a]mlp b mlp rest ");
}

static void a_search_unfolds_each_match_and_skips_its_descendants(void **state) {
    struct sheet *sheet = &((struct fixture *)*state)->sheet;
    assert_true(sheet_search(sheet, "MLP", 0));
    assert_shown(sheet, "N a [mlp]b rest ");
    assert_true(sheet_search(sheet, "MLP", 1));
    assert_shown(sheet, "N a mlp b [mlp]rest ");
    assert_true(sheet_search(sheet, "a.mlp.u", 1));
    assert_shown(sheet, "N a mlp [up]b mlp rest ");
    assert_false(sheet_search(sheet, "absent", 1));
}

static void a_row_that_is_folded_away_leaves_its_ancestor_selected(void **state) {
    struct sheet *sheet = &((struct fixture *)*state)->sheet;
    sheet_select(sheet, 5);
    sheet_set_depth(sheet, 2);
    assert_shown(sheet, "N a [b]rest ");
    assert_true(sheet_leave(sheet));
    assert_true(sheet_leave(sheet));
    assert_shown(sheet, "[N]rest ");
    assert_false(sheet_leave(sheet));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(sorting_keeps_children_under_their_parents_and_the_selection_on_its_row, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_search_unfolds_each_match_and_skips_its_descendants, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_row_that_is_folded_away_leaves_its_ancestor_selected, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
