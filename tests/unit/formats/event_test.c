#include "formats/event/event.h"
#include "formats/event/libraries.h"
#include "formats/event/shape.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void each_kind_is_in_one_group(void **state) {
    (void)state;
    for (unsigned kind = 0; kind <= UINT8_MAX; kind++) {
        bool is_known = kind <= EVENT_ANNOTATION || (kind >= EVENT_RESTATE_COUNTERS && kind <= EVENT_RESTATE_SITES);
        assert_int_equal(__builtin_popcount(event_traits[kind].group), is_known);
    }
}

static uint32_t add_meaning(uint32_t string, enum event_string what, void *context) {
    (void)context;
    return string + what;
}

static void only_strings_are_mapped(void **state) {
    (void)state;
    struct event role = {EVENT_ROLE, .module = 100, .values = {200, 300, 400}};
    event_map_strings(&role, add_meaning, NULL);
    assert_int_equal(role.module, 100);
    assert_memory_equal(role.values, ((uint64_t[]){200, 300, 400 + STRING_TENSOR_LABEL}), sizeof role.values);

    struct event note = {EVENT_ANNOTATION, .annotation = {200, 300}};
    event_map_strings(&note, add_meaning, NULL);
    assert_memory_equal(note.values, ((uint64_t[]){200 + STRING_SHAPE, 300 + STRING_OPERATION, 0}), sizeof note.values);
}

static void assert_shape(const char *text, unsigned rank, uint64_t rows, uint64_t elements) {
    struct shape shape = shape_parse(text);
    assert_int_equal(shape.rank, rank);
    assert_int_equal(shape.rows, rows);
    assert_int_equal((uint64_t)shape.elements, elements);
}

static void a_shape_is_read_from_the_end_of_a_text(void **state) {
    (void)state;
    assert_shape("float32[4,2048]", 2, 4, 8192);
    assert_int_equal(shape_parse("float32[4,2048,3]").columns, 2048);
    assert_shape("table[a,b] bfloat16[3]", 1, 3, 3);
    assert_shape("int64[8,?]", 2, 8, 0);
    assert_shape("float32[]", 0, 0, 0);
    assert_shape("float32", 0, 0, 0);
}

static void only_the_host_has_no_caching_allocator(void **state) {
    (void)state;
    for (unsigned device = 0; device < DEVICE_COUNT; device++) {
        unsigned parsed;
        assert_true(device_parse(device_name(device), &parsed));
        assert_int_equal(parsed, device);
        assert_int_equal(device_has_caching_allocator(device), device != DEVICE_CPU);
        assert_int_equal(device_is_accelerator(device), device != DEVICE_CPU && device != DEVICE_PINNED);
    }
}

static void native_code_is_nobodys_line_wherever_it_lies(void **state) {
    (void)state;
    assert_int_equal(file_origin_of("/src/job/kernel.cu", "").kind, FILE_NATIVE);
    assert_int_equal(file_origin_of("/env/site-packages/torch/lib/libc10.so", "").kind, FILE_NATIVE);
    assert_int_equal(file_origin_of("??", "").kind, FILE_NATIVE);
    assert_int_equal(file_origin_of("/src/job/kernel.cu.py", "").kind, FILE_USER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_is_in_one_group),
        cmocka_unit_test(only_strings_are_mapped),
        cmocka_unit_test(a_shape_is_read_from_the_end_of_a_text),
        cmocka_unit_test(native_code_is_nobodys_line_wherever_it_lies),
        cmocka_unit_test(only_the_host_has_no_caching_allocator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
