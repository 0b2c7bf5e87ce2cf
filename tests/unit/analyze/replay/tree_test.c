#include "analyze/replay/tree.h"
#include "formats/base/buffer.h"
#include "tests/unit/support/story.h"

static void assert_names(const struct story *story, const char *expected) {
    struct tree tree;
    struct buffer names = {0};
    tree_build(&tree, story->catalog);
    for (size_t node = 1; node < tree.nodes.count; node++) buffer_print(&names, "%s ", tree.nodes.items[node].name);
    assert_string_equal(buffer_text(&names), expected);
    buffer_clear(&names);
    tree_clear(&tree);
    catalog_clear(story->catalog);
}

static void wrappers_stay_out_of_names(void **state) {
    (void)state;
    struct catalog catalog = {0};
    struct story story = {.catalog = &catalog};
    uint32_t compiled = story_module(&story, 0, "", "OptimizedModule");
    uint32_t parallel = story_module(&story, compiled, "_orig_mod", "DistributedDataParallel");
    uint32_t net = story_module(&story, parallel, "module", "Net");
    uint32_t unit = story_module(&story, net, "module", "FullyShardedDataParallel");
    story_module(&story, story_module(&story, unit, "_fsdp_wrapped_module", "Block"), "up", "Linear");
    assert_names(&story, "Net Net.module Net.module.up ");
}

static void add_sharded(struct story *story, uint32_t parent, const char *name, const char *class_name) {
    uint32_t module = story_module(story, parent, name, class_name);
    story->catalog->modules.items[module].flags |= MODULE_FSDP_UNIT;
}

static void only_a_class_that_fully_shard_renamed_loses_its_prefix(void **state) {
    (void)state;
    struct catalog catalog = {0};
    struct story story = {.catalog = &catalog};
    catalog_set_fact(&catalog, "fsdp.style", "fully_shard");
    add_sharded(&story, 0, "", "FSDPPolicy");
    add_sharded(&story, story_module(&story, 0, "", "FSDPNet"), "body", "FSDPBlock");
    story_module(&story, 0, "", "FSDPReady");
    assert_names(&story, "Policy Net Net.body FSDPReady ");
    catalog_set_fact(&catalog, "fsdp.style", "wrapper");
    add_sharded(&story, 0, "", "FSDPReady");
    assert_names(&story, "FSDPReady ");
}

static void a_users_class_is_no_wrapper_for_its_name(void **state) {
    (void)state;
    struct catalog catalog = {0};
    struct story story = {.catalog = &catalog};
    story_module(&story, story_module(&story, 0, "", "NotDataParallel"), "module", "Net");
    assert_names(&story, "NotDataParallel NotDataParallel.module ");
}

static void a_pattern_names_a_class_or_a_path_at_any_depth(void **state) {
    (void)state;
    const char *name = "Net.layers.3.mlp";
    assert_true(tree_matches(name, "Mlp", "*.mlp") && tree_matches(name, "Mlp", "layers.*.mlp"));
    assert_true(tree_matches(name, "Mlp", "Net.layers.3.mlp") && tree_matches(name, "Mlp", "head, Mlp"));
    assert_false(tree_matches(name, "Mlp", "mlp") || tree_matches(name, NULL, "*.3,Mlp"));
}

static void a_second_root_of_a_class_is_numbered(void **state) {
    (void)state;
    struct catalog catalog = {0};
    struct story story = {.catalog = &catalog};
    story_module(&story, 0, "", "Net");
    story_module(&story, story_module(&story, 0, "", "Net"), "head", "Linear");
    assert_names(&story, "Net Net#2 Net#2.head ");
}

static void a_cycle_of_parents_still_gives_a_tree(void **state) {
    (void)state;
    struct catalog catalog = {0};
    struct story story = {.catalog = &catalog};
    story_module(&story, 2, "a", "A");
    story_module(&story, 1, "b", "B");
    assert_names(&story, "A A.b ");
}

static void a_module_is_found_with_or_without_its_roots_class(void **state) {
    (void)state;
    struct catalog catalog = {0};
    struct story story = {.catalog = &catalog};
    story_module(&story, story_module(&story, story_module(&story, 0, "", "Net"), "model", "Body"), "norm", "Norm");
    struct tree tree;
    struct error error;
    uint32_t node;
    tree_build(&tree, story.catalog);
    assert_true(tree_find(&tree, "Net.model.norm", &node, NULL) && node == 3);
    assert_true(tree_find(&tree, "model", &node, NULL) && node == 2);
    assert_false(tree_find(&tree, "model.nrom", &node, &error));
    assert_string_equal(error.message, "no module 'model.nrom'; Net.model holds norm");
    tree_clear(&tree);
    catalog_clear(story.catalog);
}

/* Two of a class, each with a leaf of `own` bytes and `count` blocks of 100. Returns the depth of the layers. */
static uint32_t depth_of_layers(bool computes, uint64_t own, size_t count) {
    struct catalog catalog = {0};
    struct story story = {.catalog = &catalog};
    const char *const numbers[] = {"0", "1", "2"};
    uint32_t root = story_module(&story, 0, "", "Net"), depth = 0;
    for (size_t i = 0; i < 2; i++) {
        uint32_t outer = story_module(&story, root, numbers[i], "Outer");
        story_module(&story, outer, "0", "Own");
        for (size_t block = 1; block <= count; block++)
            story_module(&story, story_module(&story, outer, numbers[block], "Block"), "linear", "Linear");
    }
    struct tree tree;
    struct node_use uses[16] = {0};
    bool is_layer[COUNT_OF(uses)] = {0};
    tree_build(&tree, &catalog);
    for (size_t node = 2; node < tree.nodes.count; node++) {
        const char *class_name = tree.nodes.items[node].class_name;
        uses[node] = (struct node_use){strcmp(class_name, "Own") ? 100 : own, .called = true, .computes = true,
                                       .chained = count > 1};
        if (!strcmp(class_name, "Outer"))
            uses[node] = (struct node_use){own + 100 * count, .called = true, .computes = computes};
    }
    assert_true(tree_find_layers(&tree, uses, NULL, is_layer));
    for (size_t node = 1; node < tree.nodes.count; node++)
        if (is_layer[node]) depth = tree.nodes.items[node].depth;
    tree_clear(&tree);
    catalog_clear(&catalog);
    return depth;
}

static void a_module_is_a_group_only_if_its_blocks_hold_most_of_its_parameters(void **state) {
    (void)state;
    assert_int_equal(depth_of_layers(true, 150, 2), 3);
    assert_int_equal(depth_of_layers(true, 250, 2), 2);
}

static void a_lone_block_is_the_layer_in_a_sequence_but_not_in_a_module_that_computes(void **state) {
    (void)state;
    assert_int_equal(depth_of_layers(false, 10, 1), 3);
    assert_int_equal(depth_of_layers(true, 10, 1), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrappers_stay_out_of_names),
        cmocka_unit_test(only_a_class_that_fully_shard_renamed_loses_its_prefix),
        cmocka_unit_test(a_users_class_is_no_wrapper_for_its_name),
        cmocka_unit_test(a_pattern_names_a_class_or_a_path_at_any_depth),
        cmocka_unit_test(a_second_root_of_a_class_is_numbered),
        cmocka_unit_test(a_cycle_of_parents_still_gives_a_tree),
        cmocka_unit_test(a_module_is_found_with_or_without_its_roots_class),
        cmocka_unit_test(a_module_is_a_group_only_if_its_blocks_hold_most_of_its_parameters),
        cmocka_unit_test(a_lone_block_is_the_layer_in_a_sequence_but_not_in_a_module_that_computes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
