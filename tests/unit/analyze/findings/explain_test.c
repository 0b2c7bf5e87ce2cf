/* What no real run can be made to do here: die at a cgroup's limit, give figures that are plain arithmetic, or make no
 * sense. */
#include "analyze/commands/commands.h"
#include "analyze/findings/findings.h"
#include "analyze/measure/leaks/growth.h"
#include "analyze/replay/replay.h"
#include "formats/event/facts.h"
#include "tests/unit/support/opened.h"

#define MIB ((uint64_t)1 << 20)

struct reading {
    struct run *run;
    struct request request;
    struct scope scope;
};

static void reading_open(struct reading *reading, struct story *story) {
    reading->run = story_open(story)->run;
    reading->request = request_default(reading->run);
    assert_true(scope_make(&reading->request, reading->run->processes.items[0], story->device, &reading->scope, NULL));
}

static void reading_close(struct reading *reading) {
    scope_clear(&reading->scope);
    run_close(reading->run);
}

static void step(struct story *story, uint64_t temporary) {
    story_event(story, (struct event){.kind = EVENT_STEP_BEGIN, .optimizer = 1});
    if (temporary) {
        story_at(story, "/lib/site-packages/torch/optim/adam.py", 1);
        story_free(story, story_allocate(story, temporary));
    }
    story_event(story, (struct event){.kind = EVENT_STEP_END, .optimizer = 1});
}

static void sample_host(struct story *story, const char *topic, uint64_t cgroup_usage, int64_t kills) {
    struct record_field fields[] = {
        {"host_total", RECORD_INTEGER, .integer = 64000 * MIB},
        {"host_available", RECORD_INTEGER, .integer = 50000 * MIB},
        {"cgroup_limit", RECORD_INTEGER, .integer = 1000 * MIB},
        {"cgroup_usage", RECORD_INTEGER, .integer = (int64_t)cgroup_usage},
        {"cgroup_oom_kills", RECORD_INTEGER, .integer = kills},
        {"mem_rss", RECORD_INTEGER, .integer = (int64_t)cgroup_usage},
    };
    trace_stream_record(story->stream, &(struct record){topic, story->time += 1000, 0, fields, COUNT_OF(fields)});
}

static const struct cell *cell_of(const struct table *table, const char *column) {
    assert_int_equal(table->rows.count, 1);
    return &table->rows.items[0]->cells[table_column(table->spec, column)];
}

static void expect_kill(const char *ended, uint64_t usage, int64_t kills, const char *verdict) {
    struct story story;
    struct reading reading;
    struct document document = {0};
    story_begin(&story, NULL);
    story.device = DEVICE_CPU;
    sample_host(&story, "host", 100 * MIB, 0);
    story_allocate(&story, usage);
    sample_host(&story, "host", usage, 0);
    sample_host(&story, "host", 10 * MIB, kills); /* the kernel is taking its pages back */
    sample_host(&story, "host_end", 0, kills);
    catalog_set_fact(story.catalog, FACT_ENDED, ended);
    reading_open(&reading, &story);
    assert_true(report_run(report_find("oom"), &reading.request, &document, NULL));
    const struct table *table = document_find(&document, "kills");
    assert_string_equal(cell_of(table, "verdict")->text, verdict);
    assert_int_equal(cell_of(table, "confirmed")->integer, kills);
    assert_int_equal(cell_of(table, "used")->integer, usage);
    assert_int_equal(cell_of(table, "limit")->integer, 1000 * MIB);
    document_clear(&document);
    reading_close(&reading);
}

static void a_kill_is_blamed_on_memory_near_the_limit_or_on_the_kernels_word(void **state) {
    (void)state;
    expect_kill("signal 9", 980 * MIB, 0, "cgroup");
    expect_kill("signal 9", 500 * MIB, 1, "cgroup");
    expect_kill("signal 9", 500 * MIB, 0, "other");
}

static void a_failure_that_follows_a_workers_kill_is_explained(void **state) {
    (void)state;
    expect_kill("exit 1", 980 * MIB, 1, "cgroup");
}

static uint64_t draw(uint64_t *seed, uint64_t below) { return map_mix(++*seed) % below; }

static void tell_nonsense(struct story *story, uint64_t seed) {
    uint32_t root = story_module(story, 0, "", "Net"), modules = story_module(story, root, "child", "Linear") + 1;
    story_allocate(story, 1);
    for (int i = 0; i < 3000; i++) {
        struct event event = {.kind =
                                  (uint8_t)(draw(&seed, 2) ? 1 + draw(&seed, 2) : 1 + draw(&seed, EVENT_NODE_RELEASE))};
        story_at(story, "train.py", (uint32_t)draw(&seed, 6));
        story->thread = !draw(&seed, 20);
        event.device = story->device;
        event.flags = (uint16_t)draw(&seed, 64);
        event.subject = (uint32_t)draw(&seed, modules);
        event.address = draw(&seed, 64) * MIB;
        event.size = draw(&seed, 200) ? draw(&seed, 8) * MIB : UINT64_MAX - draw(&seed, 8);
        for (size_t value = 0; value < COUNT_OF(event.values); value++) event.values[value] = draw(&seed, 12);
        story_event(story, event);
    }
}

static void events_that_make_no_sense_are_still_reported_on(void **state) {
    (void)state;
    static const char *const names[] = {"oom", "leaks", "segments", "advice"};
    for (uint64_t seed = 0; seed < 10; seed++) {
        struct story story;
        struct reading reading;
        story_begin(&story, &(struct trace_writer_options){.level = 1});
        tell_nonsense(&story, seed << 32);
        reading_open(&reading, &story);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            struct document document = {0};
            assert_true(report_run(report_find(names[i]), &reading.request, &document, NULL));
            assert_int_equal(document.items.items[0].kind, SENTENCE_LEAD);
            document_clear(&document);
        }
        reading_close(&reading);
    }
}

static void a_saving_stops_where_another_moment_becomes_the_peak(void **state) {
    (void)state;
    struct story story;
    struct reading reading;
    struct findings findings = {0};
    story_begin(&story, NULL);
    story_free(&story, story_allocate(&story, 70 * MIB));
    step(&story, 100 * MIB);
    reading_open(&reading, &story);
    findings_gather(&findings, &reading.scope, UNIT_MIB, false);
    assert_int_equal(findings.count, 1);
    assert_string_equal(findings.items[0].kind, "optimizer_temporaries");
    assert_int_equal(findings.items[0].saving, 30 * MIB);
    findings_clear(&findings);
    reading_close(&reading);
}

static size_t findings_of_long_pass(bool backward_follows) {
    enum { CHURN = 150000 };
    struct story story;
    struct reading reading;
    struct findings findings = {0};
    story_begin(&story, &(struct trace_writer_options){.level = 1, .keyframe_events = 1 << 16});
    uint32_t model = story_module(&story, 0, "", "Model");
    story_enter(&story, model, STORY_TRAINING);
    uint64_t saved[100];
    for (size_t i = 0; i < COUNT_OF(saved); i++) saved[i] = story_allocate(&story, MIB);
    uint64_t node = story_exit(&story, model);
    story_free(&story, story_allocate(&story, 50 * MIB));
    for (int i = 0; i < CHURN / 2; i++) story_free(&story, story_allocate(&story, 512));
    if (backward_follows) {
        story_event(&story, (struct event){.kind = EVENT_BACKWARD_BEGIN});
        story_marker(&story, node);
        for (size_t i = 0; i < COUNT_OF(saved); i++) story_free(&story, saved[i]);
        story_event(&story, (struct event){.kind = EVENT_BACKWARD_END});
    }
    for (int i = 0; i < CHURN / 2; i++) story_free(&story, story_allocate(&story, 512));
    step(&story, 0);
    catalog_set_fact(story.catalog, FACT_ENDED, "exit 0");
    reading_open(&reading, &story);
    findings_gather(&findings, &reading.scope, UNIT_MIB, false);
    size_t count = 0;
    array_each (finding, &findings) count += !strcmp(finding->kind, "no_backward");
    findings_clear(&findings);
    reading_close(&reading);
    return count;
}

static void a_backward_pass_among_the_events_left_out_raises_no_alarm(void **state) {
    (void)state;
    assert_int_equal(findings_of_long_pass(false), 1);
    assert_int_equal(findings_of_long_pass(true), 0);
}

static void a_long_runs_leak_has_its_rate_and_the_iterations_left(void **state) {
    (void)state;
    enum { ITERATIONS = 300, CHURN = 500, LEAKED = 4096 };
    struct story story;
    struct reading reading;
    struct growth growth;
    story_begin(&story, &(struct trace_writer_options){.level = 1, .keyframe_events = 1 << 16});
    catalog_set_fact_integer(story.catalog, "cuda:0" FACT_DEVICE_CAPACITY, 5000 * LEAKED);
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        story_at(&story, "train.py", 7);
        for (int i = 0; i < CHURN; i++) story_free(&story, story_allocate(&story, 512));
        story_at(&story, "train.py", 9);
        story_allocate(&story, LEAKED);
        step(&story, 0);
    }
    reading_open(&reading, &story);
    growth_find(&growth, &reading.scope);
    assert_int_equal(growth.leaks.count, 1);
    assert_int_equal(growth.leaks.items[0].rate, LEAKED);
    assert_int_equal(catalog_frame(reading.scope.process->catalog, growth.leaks.items[0].stack)->line, 9);
    assert_int_equal(growth_turns_left(&growth, &reading.scope, growth.leaks.items[0].loop), 5000 - ITERATIONS);
    struct replay *replay = replay_create(reading.scope.process);
    assert_int_equal(replay_seek_after(replay, 2 * CHURN)->devices[story.device].allocated, LEAKED);
    assert_int_equal(replay_seek_after(replay, POSITION_END)->devices[story.device].allocated, ITERATIONS * LEAKED);
    replay_close(replay);
    growth_clear(&growth);
    reading_close(&reading);
}

static void serve(struct story *story, int passes, int churn, uint64_t leaked) {
    uint32_t model = story_module(story, 0, "", "Model");
    for (int pass = 0; pass < passes; pass++) {
        story_at(story, "serve.py", 7);
        story_enter(story, model, CALL_HAS_PARAMETERS);
        story_at(story, "model.py", 3);
        for (int i = 0; i < churn; i++) story_free(story, story_allocate(story, 512));
        story_at(story, "model.py", 4);
        if (leaked) story_allocate(story, leaked);
        story_exit(story, model);
    }
}

static void passes_that_are_surveyed_in_pieces_keep_their_count_in_bounded_memory(void **state) {
    (void)state;
    enum { PASSES = 20000, LEAKED = 4096 };
    struct story story;
    struct reading reading;
    struct growth growth;
    story_begin(&story, &(struct trace_writer_options){.level = 1, .keyframe_events = 1 << 16});
    for (int iteration = 0; iteration < 4; iteration++) step(&story, 0);
    serve(&story, PASSES, 12, LEAKED);
    reading_open(&reading, &story);
    assert_true(reading.scope.process->trace->keyframes.count >= 3);
    growth_find(&growth, &reading.scope);
    assert_int_equal(growth.leaks.count, 1);
    assert_int_equal(growth.leaks.items[0].rate, LEAKED);
    assert_int_equal(growth.leaks.items[0].loop->count, PASSES);
    assert_true(growth.leaks.items[0].loop->turns.count < PASSES / 10);
    growth_clear(&growth);
    reading_close(&reading);
}

static void a_healthy_run_is_judged_only_if_it_could_have_shown_a_leak(void **state) {
    (void)state;
    for (enum blind_spot spot = BLIND_NONE; spot <= BLIND_LOST_EVENTS; spot++) {
        struct story story;
        struct reading reading;
        struct growth growth;
        story_begin(&story, NULL);
        if (spot == BLIND_UNSEEN) catalog_set_fact(story.catalog, FACT_UNSEEN_DEVICE, "No events of the GPU.");
        if (spot == BLIND_OLDER_PEAK)
            story_event(&story, (struct event){EVENT_ALLOCATE, story.device, MEMORY_PREEXISTING, .address = 1ULL << 40,
                                               .size = MIB});
        serve(&story, 8, 1, 0);
        if (spot == BLIND_LOST_EVENTS) story_event(&story, (struct event){EVENT_LOST, .size = 100});
        reading_open(&reading, &story);
        growth_find(&growth, &reading.scope);
        assert_int_equal(growth.blind_spot, spot);
        assert_int_equal(growth.judged, spot == BLIND_NONE);
        growth_clear(&growth);
        reading_close(&reading);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kill_is_blamed_on_memory_near_the_limit_or_on_the_kernels_word),
        cmocka_unit_test(a_failure_that_follows_a_workers_kill_is_explained),
        cmocka_unit_test(events_that_make_no_sense_are_still_reported_on),
        cmocka_unit_test(a_saving_stops_where_another_moment_becomes_the_peak),
        cmocka_unit_test(a_backward_pass_among_the_events_left_out_raises_no_alarm),
        cmocka_unit_test(passes_that_are_surveyed_in_pieces_keep_their_count_in_bounded_memory),
        cmocka_unit_test(a_healthy_run_is_judged_only_if_it_could_have_shown_a_leak),
        cmocka_unit_test(a_long_runs_leak_has_its_rate_and_the_iterations_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
