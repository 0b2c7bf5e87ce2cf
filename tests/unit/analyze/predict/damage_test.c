/* A real run's events, with some lost or changed, are rewritten in every way. Each gives a prediction or a reason. */
#include "analyze/commands/whatif.h"
#include "analyze/export/copy.h"
#include "tests/unit/support/opened.h"

enum { ROUNDS = 12 };

struct spoiler {
    uint64_t seed, one_in;
};

static void keep_catalog(void *owner, const struct process *process, struct catalog *catalog) {
    (void)owner;
    catalog_copy(catalog, process->catalog);
}

static bool keep_record(void *owner, const char *topic, struct record_field *fields, size_t count) {
    (void)owner, (void)topic, (void)fields, (void)count;
    return true;
}

static void spoil(void *owner, struct event *event) {
    struct spoiler *spoiler = owner;
    uint64_t draw = map_mix(++spoiler->seed);
    if (!spoiler->one_in || draw % spoiler->one_in) return;
    switch (draw / spoiler->one_in % 4) {
    case 0: *event = (struct event){EVENT_COLLECT_END, .time = event->time}; break;
    case 1: event->kind = (uint8_t)(EVENT_SAVE + (draw >> 32) % 5); break;
    case 2: event->flags ^= (uint16_t)(draw >> 32) & 7; break;
    default: event->size = event->values[0] = draw >> (24 + draw % 40);
    }
}

static struct run *spoiled_copy(const struct run *run, struct spoiler spoiler) {
    struct story story;
    story_begin(&story, &(struct trace_writer_options){.level = 1});
    struct copy copy = {.editor = &(struct copy_editor){keep_catalog, spoil, keep_record, &spoiler}};
    assert_true(copy_process(&copy, run->processes.items[0], story.writer, NULL));
    return story_open(&story)->run;
}

static void spoiled_events_give_a_prediction_or_a_reason(void **state) {
    (void)state;
    static const char *const changes[] = {
        "--checkpoint none",
        "--checkpoint uniform --offload-to-cpu --batch 8",
        "--offload-to-cpu --no-recompute --budget 100MiB",
        "--stages 2 --microbatches 2 --shard 2",
    };
    struct run *run = run_open((const char *[]){"fixtures/traces/format-1-saves.zst"}, 1, NULL, NULL);
    assert_non_null(run);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct run *spoiled = spoiled_copy(run, (struct spoiler){round << 32, round * round * 10});
        for (size_t i = 0; i < COUNT_OF(changes); i++) {
            struct document document = {0};
            struct error error = {0};
            struct run *predicted = whatif_predict_run(spoiled, changes[i], &document, &error);
            if (!predicted && !(round && *error.message)) fail_msg("%s: %s", changes[i], error.message);
            run_close(predicted);
            document_clear(&document);
        }
        run_close(spoiled);
    }
    run_close(run);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(spoiled_events_give_a_prediction_or_a_reason)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
