#include "analyze/measure/host/samples.h"
#include "analyze/measure/host/workers.h"
#include "tests/unit/support/opened.h"

#include <unistd.h>

static const int64_t MIB = 1 << 20;

/* A worker's memory in MiB at each second: what it allocated, what it copied from its parent, and files that it read.
 */
struct use {
    int64_t allocated, copied, files;
    int64_t churned; /* touched and given back */
};

static int64_t reading_seconds = 1;

static void put_sample(struct story *story, int64_t second, int pid, struct use use) {
    const struct record_field fields[] = {
        {"pid", .integer = pid},
        {"rss", .integer = (1000 + use.allocated + use.files) * MIB},
        {"shared", .integer = use.files * MIB},
        {"touched", .integer = (use.allocated + use.copied + use.churned) * MIB},
        {"private", .integer = (use.allocated + use.copied + use.files) * MIB},
        {"private_dirty", .integer = (use.allocated + use.copied) * MIB},
    };
    size_t count = COUNT_OF(fields) - (second % reading_seconds ? 2 : 0);
    trace_stream_record(story->stream, &(struct record){"host", (uint64_t)second * 1000000});
    trace_stream_record(story->stream, &(struct record){"worker", (uint64_t)second * 1000000, 0, fields, count});
}

static struct worker_life life_of(struct use (*use_at)(int64_t second), int64_t seconds) {
    struct story story;
    story_begin(&story, NULL);
    for (int64_t second = 0; second < seconds; second++) put_sample(&story, second, 77, use_at(second));
    struct run *run = story_open(&story)->run;
    struct worker_lives lives = workers_of(run->processes.items[0]);
    assert_int_equal(lives.count, 1);
    struct worker_life life = lives.items[0];
    array_clear(&lives);
    run_close(run);
    return life;
}

static int64_t batches(int64_t second) { return second ? 20 + second * 7 % 3 * 15 : 0; }
static struct use healthy(int64_t second) { return (struct use){batches(second)}; }
static struct use leaking(int64_t second) { return (struct use){batches(second) + 3 * second}; }
static struct use copying(int64_t second) { return (struct use){20, 5 * second}; }
static struct use copied_all(int64_t second) { return (struct use){20, MINIMUM(second, 6) * 100}; }
static struct use caching_once(int64_t second) { return (struct use){second < 33 ? 20 : 500}; }
static struct use reading_files(int64_t second) { return (struct use){20, 0, 50 * second}; }

static void a_leak_under_passing_batches_is_named_with_its_rate(void **state) {
    (void)state;
    for (int64_t seconds = 30; seconds < 5000; seconds *= 3) {
        struct worker_life life = life_of(leaking, seconds);
        assert_int_equal(life.verdict, WORKER_GROWING);
        assert_float_equal(life.growth / (double)MIB, 3, 0.3);
    }
}

static void copying_from_the_parent_is_told_apart_even_once_it_is_over(void **state) {
    (void)state;
    assert_int_equal(life_of(copying, 20).verdict, WORKER_COPYING);
    struct worker_life life = life_of(copied_all, 60);
    assert_int_equal(life.verdict, WORKER_COPYING);
    assert_true(life.growth == 0);
}

static void batches_one_step_up_and_mapped_files_raise_no_alarm(void **state) {
    (void)state;
    for (int64_t seconds = 4; seconds < 100; seconds++) {
        assert_int_equal(life_of(healthy, seconds).verdict, WORKER_STEADY);
        assert_int_equal(life_of(caching_once, seconds).verdict, WORKER_STEADY);
    }
    assert_int_equal(life_of(reading_files, 60).verdict, WORKER_STEADY);
}

static void three_readings_give_no_verdict(void **state) {
    (void)state;
    assert_int_equal(life_of(leaking, 3).verdict, WORKER_UNJUDGED);
}

static struct use churning(int64_t second) { return (struct use){20, second ? 30 : 0, 0, 40 * second}; }

static void faults_show_the_course_of_copying_between_rare_readings(void **state) {
    (void)state;
    reading_seconds = 10;
    struct worker_life copier = life_of(copying, 15), churner = life_of(churning, 15);
    reading_seconds = 1;
    assert_int_equal(copier.verdict, WORKER_COPYING);
    assert_float_equal(copier.growth / (double)MIB, 5, 0.01);
    assert_int_equal(churner.verdict, WORKER_UNJUDGED);
}

static int64_t kills_at_the_end(int64_t second_of_kill) {
    struct story story;
    story_begin(&story, NULL);
    for (int64_t second = 0; second <= 60; second++) {
        struct record_field kills = {"cgroup_oom_kills", .integer = 4 + (second >= second_of_kill)};
        trace_stream_record(story.stream, &(struct record){second < 60 ? "host" : "host_end",
                                                           (uint64_t)second * 1000000, 0, &kills, 1});
    }
    struct run *run = story_open(&story)->run;
    struct host_ending ending = host_ending_of(run->processes.items[0]);
    run_close(run);
    assert_int_equal(ending.oom_kills, -1);
    return ending.cgroup_oom_kills;
}

static void only_a_kill_near_the_end_explains_the_end(void **state) {
    (void)state;
    assert_int_equal(kills_at_the_end(60), 1);
    assert_int_equal(kills_at_the_end(58), 1);
    assert_int_equal(kills_at_the_end(20), 0);
}

static void a_cgroups_file_cache_is_no_pressure(void **state) {
    (void)state;
    struct host_machine machine = {64000, 50000, .cgroup_limit = 1000, .cgroup_usage = 990, .cgroup_cache = 700};
    struct host_pressure pressure = host_pressure_of(&machine);
    assert_true(pressure.is_cgroup);
    assert_int_equal(pressure.used, 290);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leak_under_passing_batches_is_named_with_its_rate),
        cmocka_unit_test(copying_from_the_parent_is_told_apart_even_once_it_is_over),
        cmocka_unit_test(batches_one_step_up_and_mapped_files_raise_no_alarm),
        cmocka_unit_test(three_readings_give_no_verdict),
        cmocka_unit_test(faults_show_the_course_of_copying_between_rare_readings),
        cmocka_unit_test(only_a_kill_near_the_end_explains_the_end),
        cmocka_unit_test(a_cgroups_file_cache_is_no_pressure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
