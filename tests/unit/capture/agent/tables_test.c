#include "capture/agent/core/given_roles.h"
#include "capture/agent/core/names.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/table.h"
#include "formats/base/limits.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static struct {
    bool is_full;
    uint32_t last_string, last_frame;
    size_t events;
} ring;

static bool define(uint32_t *last, uint32_t id) {
    if (ring.is_full) return false;
    assert_int_equal(id, ++*last);
    return true;
}

void ring_put_event(struct event *event) { ring.events += event->kind == EVENT_ROLE; }
void ring_put_fact(const char *key, const char *value) { (void)key, (void)value; }
bool ring_define_string(uint32_t id, const char *text, size_t length) {
    return text && length && define(&ring.last_string, id);
}
bool ring_define_frame(uint32_t id, struct frame frame) { return frame.caller < id && define(&ring.last_frame, id); }

static int start_afresh(void **state) {
    (void)state;
    names_forget();
    given_roles_forget();
    memset(&ring, 0, sizeof ring);
    return 0;
}

static void a_full_table_refuses_new_keys_and_keeps_the_old(void **state) {
    (void)state;
    struct map map = {0};
    for (uint64_t key = 0; key < 2000; key++) assert_int_equal(table_put(&map, key, key + 1, 1000), key < 1000);
    assert_true(table_put(&map, 7, 99, 1000));
    for (uint64_t key = 8; key < 1000; key++) assert_int_equal(map_get(&map, key), key + 1);
    assert_int_equal(map_get(&map, 7), 99);
    map_clear(&map);
}

static void a_dropped_definition_leaves_its_id_for_the_next(void **state) {
    (void)state;
    assert_int_equal(names_string("a", 1), 1);
    assert_int_equal(names_frame((struct frame){.line = 1}), 1);
    ring.is_full = true;
    assert_int_equal(names_string("b", 1), 0);
    assert_int_equal(names_frame((struct frame){.caller = 1, .line = 2}), 1);
    ring.is_full = false;
    assert_int_equal(names_string("b", 1), 2);
    assert_int_equal(names_string("a", 1), 1);
    assert_int_equal(names_frame((struct frame){.caller = 1, .line = 2}), 2);
}

static void endless_shapes_leave_room_for_the_names_of_files(void **state) {
    (void)state;
    uint32_t id = 1;
    for (int length = 0; id; length++) {
        char shape[32];
        assert_in_range(length, 0, 1 << 20);
        id = names_detail(shape, (size_t)snprintf(shape, sizeof shape, "float32[%d]", length));
    }
    assert_int_not_equal(names_string("train.py", 8), 0);
}

static void a_role_is_known_until_its_block_is_freed(void **state) {
    (void)state;
    enum { RANGES = 1000, STRIDE = 337 }; /* which visits them all, out of order */
    for (uint32_t i = 0; i < RANGES; i++) {
        uint32_t range = i * STRIDE % RANGES;
        given_roles_add(1, 4096, (struct given_role){range * 8, 8, range + 1}, CATEGORY_PARAMETER);
    }
    assert_int_equal(ring.events, RANGES);
    for (uint32_t range = 0; range < RANGES; range++) {
        struct given_role given = {range * 8, 8};
        assert_true(given_roles_find(1, 4096, &given));
        assert_int_equal(given.module, range + 1);
    }
    assert_false(given_roles_find(1, 4096, &(struct given_role){0, 16}));
    assert_false(given_roles_find(2, 4096, &(struct given_role){0, 8}));
    uint64_t dropped = given_roles_lasting_dropped();
    given_roles_drop(1, 4096);
    assert_false(given_roles_find(1, 4096, &(struct given_role){0, 8}));
    assert_int_equal(given_roles_lasting_dropped(), dropped + 1);
}

static void blocks_that_come_and_go_leave_the_roles_of_the_others(void **state) {
    (void)state;
    enum { BLOCKS = 100000, SIZE = 512 }; /* so many that most share a bit of the sieve */
    for (uint32_t round = 1; round <= 2; round++) {
        for (uint64_t block = 0; block < BLOCKS; block += round)
            given_roles_add(1, block * SIZE, (struct given_role){0, 8, round}, CATEGORY_GRADIENT);
        for (uint64_t block = 0; round == 1 && block < BLOCKS; block += 2) given_roles_drop(1, block * SIZE);
    }
    for (uint64_t block = 0; block < BLOCKS; block++) {
        struct given_role given = {0, 8};
        assert_true(given_roles_find(1, block * SIZE, &given));
        assert_int_equal(given.module, block % 2 ? 1 : 2);
        given_roles_drop(1, block * SIZE);
        assert_false(given_roles_find(1, block * SIZE, &given));
    }
}

static void *take_number(void *number) {
    *(uint32_t *)number = recorder_thread();
    return NULL;
}

static void threads_that_come_and_go_never_get_a_live_threads_number(void **state) {
    (void)state;
    uint32_t own = recorder_thread(), number, last = own;
    for (int i = 0; i < LIMIT_THREADS + 8; i++, last = number) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, take_number, &number), 0);
        pthread_join(thread, NULL);
        assert_true(number != own && number != last && number < LIMIT_THREADS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_table_refuses_new_keys_and_keeps_the_old),
        cmocka_unit_test_setup(a_dropped_definition_leaves_its_id_for_the_next, start_afresh),
        cmocka_unit_test_setup(endless_shapes_leave_room_for_the_names_of_files, start_afresh),
        cmocka_unit_test_setup(a_role_is_known_until_its_block_is_freed, start_afresh),
        cmocka_unit_test_setup(blocks_that_come_and_go_leave_the_roles_of_the_others, start_afresh),
        cmocka_unit_test(threads_that_come_and_go_never_get_a_live_threads_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
