/* Both ends use one mapping here, so that ThreadSanitizer sees them touch the same addresses. */
#include "capture/ring/consumer.h"
#include "capture/ring/link.h"
#include "capture/ring/producer.h"
#include "capture/ring/quick_clock.h"
#include "formats/base/limits.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { THREADS = 16, EVENTS_EACH = 12000, RECORD_EVERY = 500 };

static struct bench {
    struct ring_consumer *consumer;
    struct ring *ring;
    struct ring_sink sink;
    struct catalog catalog;
    int memcap_socket;
    uint64_t next[THREADS];
    uint64_t events, disordered, lost, lost_at, records, latest_time;
    struct buffer last_record;
    int child, child_status;
} bench;

static void take_event(void *owner, const struct event *event) {
    (void)owner;
    bench.latest_time = MAXIMUM(bench.latest_time, event->time);
    if (event->kind == EVENT_LOST) {
        bench.lost += event->size;
        bench.lost_at = bench.events;
        return;
    }
    bench.events++;
    bench.disordered += event->size != bench.next[event->thread % THREADS]++ || event->address != ~event->size;
}

static void take_record(void *owner, const struct record *record) {
    (void)owner;
    struct record timeless = *record;
    timeless.time = 0;
    bench.last_record.size = 0;
    record_encode(&timeless, &bench.last_record);
    bench.records++;
}

static void take_child_end(void *owner, int pid, int status) {
    (void)owner;
    bench.child = pid;
    bench.child_status = status;
}

static int set_up(void **state) {
    (void)state;
    int ends[2];
    struct stat status;
    uint64_t origin = ring_clock();
    bench = (struct bench){ring_consumer_create(origin, NULL)};
    if (!bench.consumer || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || fstat(ends[0], &status)) return -1;
    bench.ring = ring_consumer_memory(bench.consumer);
    bench.sink = (struct ring_sink){take_event, take_record, take_child_end, &bench.catalog};
    bench.memcap_socket = ends[1];
    return ring_adopt(&(struct ring_link){bench.ring, origin, ends[0], status.st_ino}) ? 0 : -1;
}

static int tear_down(void **state) {
    (void)state;
    ring_disconnect();
    ring_consumer_destroy(bench.consumer);
    close(bench.memcap_socket);
    catalog_clear(&bench.catalog);
    buffer_clear(&bench.last_record);
    return 0;
}

static uint64_t drain(bool is_last) { return ring_consumer_drain(bench.consumer, &bench.sink, is_last); }

static void put(uint32_t thread, uint64_t first, uint64_t count) {
    for (uint64_t number = first; number < first + count; number++)
        ring_put_event(&(struct event){.kind = EVENT_ALLOCATE, .thread = thread, .size = number, .address = ~number});
}

static _Atomic int finished_threads;

static void *put_much(void *argument) {
    char text[1000];
    memset(text, 'x', sizeof text - 1);
    text[sizeof text - 1] = 0;
    for (uint64_t first = 0; first < EVENTS_EACH; first += RECORD_EVERY) {
        put((uint32_t)(uintptr_t)argument, first, RECORD_EVERY);
        ring_put_record(&(struct record){"t", .fields = &(struct record_field){"f", RECORD_TEXT, .text = text}, 1});
    }
    finished_threads++;
    return NULL;
}

static void many_threads_keep_their_order_and_lose_nothing(void **state) {
    (void)state;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, put_much, (void *)i);
    while (finished_threads < THREADS)
        if (!drain(false)) usleep(100);
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    drain(true);
    assert_int_equal(bench.events, THREADS * EVENTS_EACH);
    assert_int_equal(bench.records, THREADS * EVENTS_EACH / RECORD_EVERY);
    assert_int_equal(bench.disordered + bench.lost, 0);
}

static void every_kind_of_message_arrives_whole_across_the_end_of_the_ring(void **state) {
    (void)state;
    static char text[LIMIT_STRING_BYTES + 100];
    for (size_t i = 0; i + 1 < sizeof text; i++) text[i] = (char)('a' + i % 23);
    put(0, 0, RING_SLOTS / 2);
    drain(false);
    put(0, RING_SLOTS / 2, RING_SLOTS / 2 - 3);
    drain(false);

    const struct record_field fields[] = {
        {"i", .integer = INT64_MIN}, {"n", RECORD_NUMBER, .number = 0.1}, {"t", RECORD_TEXT, .text = "text"}};
    struct record record = {"topic", .fields = fields, COUNT_OF(fields)};
    assert_true(ring_define_string(1, text, strlen(text)));
    assert_true(ring_define_frame(1, (struct frame){0, 1, 1, 42}));
    assert_true(ring_define_module(7, (struct module_definition){3, 1, 1, MODULE_COMPILED}));
    ring_put_fact("key", "value");
    ring_put_record(&record);
    ring_put_child_end(1234, -9);
    drain(false);

    text[LIMIT_STRING_BYTES] = 0;
    assert_string_equal(catalog_string(&bench.catalog, 1), text);
    assert_int_equal(catalog_frame(&bench.catalog, 1)->line, 42);
    assert_int_equal(catalog_module(&bench.catalog, 7)->parent, 3);
    assert_string_equal(catalog_fact(&bench.catalog, "key"), "value");
    struct buffer expected = {0};
    record_encode(&record, &expected);
    assert_int_equal(bench.last_record.size, expected.size);
    assert_memory_equal(bench.last_record.bytes, expected.bytes, expected.size);
    buffer_clear(&expected);
    assert_true(bench.child == 1234 && bench.child_status == -9 && !bench.lost);
}

static void a_thread_killed_before_publishing_hides_nothing(void **state) {
    (void)state;
    put(0, 0, 10);
    bench.ring->head += 5;
    put(0, 10, 20);
    drain(false);
    assert_int_equal(bench.events, 10);
    drain(true);
    assert_int_equal(bench.events, 30);
    assert_int_equal(bench.disordered, 0);
    assert_int_equal(bench.lost, 1);
    assert_int_equal(bench.lost_at, 10);
}

static void a_live_process_gets_past_such_a_gap_once_it_has_filled_the_ring(void **state) {
    (void)state;
    bench.ring->head++;
    put(0, 0, RING_SLOTS);
    for (int i = 0; i < 1000 && !drain(false); i++) usleep(20000);
    uint64_t kept = bench.events;
    put(0, kept, 1);
    drain(false);
    assert_int_equal(bench.events + bench.lost, RING_SLOTS + 2);
    assert_true(kept > RING_SLOTS / 2 && !bench.disordered);
}

static void a_process_leaves_its_exit_status_in_the_ring(void **state) {
    (void)state;
    assert_int_equal(ring_consumer_exit_status(bench.consumer), -1);
    fflush(NULL);
    pid_t child = fork();
    if (!child) exit(ring_adopt(&(struct ring_link){bench.ring, .socket = -1}) ? 7 : 1);
    waitpid(child, NULL, 0);
    assert_int_equal(ring_consumer_exit_status(bench.consumer), 7);
}

static void a_full_ring_counts_its_losses_where_they_fell_and_still_takes_names(void **state) {
    (void)state;
    errno = EDOM;
    put(0, 0, 2 * RING_SLOTS);
    assert_int_equal(errno, EDOM);
    assert_true(ring_define_string(1, "name", 4));
    drain(false);
    uint64_t kept = bench.events;
    put(0, kept, 1);
    drain(false);
    assert_int_equal(bench.events, kept + 1);
    assert_int_equal(bench.lost, 2 * RING_SLOTS - kept);
    assert_int_equal(bench.lost_at, kept);
    assert_string_equal(catalog_string(&bench.catalog, 1), "name");
}

static void the_producer_stops_once_memcap_is_dead(void **state) {
    (void)state;
    shutdown(bench.memcap_socket, SHUT_RDWR);
    assert_true(ring_is_live());
    put(0, 0, 2 * RING_SLOTS);
    assert_false(ring_is_live());
    assert_false(ring_define_string(1, "name", 4));
}

static uint64_t next_random(uint64_t *seed) { return map_mix(++*seed) * 0x9e3779b97f4a7c15U; }

static void a_ring_full_of_garbage_is_drained_safely(void **state) {
    (void)state;
    uint64_t seed = 1, tail = 0;
    for (size_t i = 0; i < RING_BYTES; i += sizeof seed) {
        uint64_t word = next_random(&seed) & (i % 3 ? UINT64_MAX : 0x0303030303030303);
        memcpy(&bench.ring->bytes[i], &word, sizeof word);
    }
    for (int lap = 0; lap < 6; lap++) {
        for (uint64_t position = tail; position < tail + RING_SLOTS; position++) {
            uint64_t choice = next_random(&seed) >> 8, size = (choice >> 16) % (choice % 5000 ? 200 : 1 << 20);
            bench.ring->stamps[position % RING_SLOTS] =
                choice % 7 ? ring_stamp(position, (choice >> 8) % 9, size) : choice;
        }
        bench.ring->head = next_random(&seed);
        bench.ring->tail = next_random(&seed);
        assert_int_equal(drain(true), RING_SLOTS);
        tail += RING_SLOTS;
    }
    assert_true(bench.lost > 0);
    assert_true(bench.latest_time < 3600000000);
    assert_true(bench.catalog.strings.count < RING_SLOTS && bench.catalog.frames.count < RING_SLOTS);
}

/* It may be out by what two readings are, which is a few microseconds. */
static void the_quick_clock_keeps_to_the_kernels_through_work_and_sleep(void **state) {
    (void)state;
    struct quick_clock clock = {0};
    for (unsigned turn = 0; turn < 300000; turn++) {
        uint64_t before = ring_clock(), now = quick_clock_now(&clock);
        assert_in_range(now, before - 20, ring_clock() + 20);
        if (turn % 50000 == 0) nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_quick_clock_keeps_to_the_kernels_through_work_and_sleep),
        cmocka_unit_test_setup_teardown(many_threads_keep_their_order_and_lose_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(every_kind_of_message_arrives_whole_across_the_end_of_the_ring, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_thread_killed_before_publishing_hides_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_full_ring_counts_its_losses_where_they_fell_and_still_takes_names, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_live_process_gets_past_such_a_gap_once_it_has_filled_the_ring, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_process_leaves_its_exit_status_in_the_ring, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_producer_stops_once_memcap_is_dead, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_ring_full_of_garbage_is_drained_safely, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
