#include "formats/base/file.h"
#include "formats/state/segments.h"
#include "formats/trace/chunk.h"
#include "formats/trace/cursor.h"
#include "tests/unit/support/opened.h"
#include "tests/unit/support/seeded.h"
#include "tests/unit/support/training.h"

#include <fcntl.h>
#include <unistd.h>

/* Mostly small, so that addresses and ids meet again; now and then anything at all. */
static uint64_t any_number(uint64_t *seed) {
    return seeded_below(seed, 8) ? seeded_below(seed, 6) : seeded_next(seed) >> seeded_below(seed, 64);
}

static struct event any_event(uint64_t *seed) {
    struct event event = {.kind = (uint8_t)(seeded_below(seed, 9) ? seeded_below(seed, 28) : seeded_next(seed))};
    event.device = (uint8_t)any_number(seed);
    event.flags = (uint16_t)seeded_next(seed);
    event.thread = (uint32_t)any_number(seed);
    event.stack = (uint32_t)any_number(seed);
    event.subject = (uint32_t)any_number(seed);
    event.time = any_number(seed);
    event.address = any_number(seed);
    event.size = any_number(seed);
    for (int i = 0; i < 3; i++) event.values[i] = any_number(seed);
    return event;
}

static void any_events_round_trip_and_replay(void **state) {
    (void)state;
    for (uint64_t round = 1; round <= 12; round++) {
        uint64_t seed = round, count = round == 1 ? 70000 : 3000, read = 0;
        struct story story;
        story_begin(&story, &(struct trace_writer_options){.level = 1, .keyframe_events = round == 1 ? 0 : 700});
        for (uint64_t i = 0; i < count; i++) {
            struct event event = any_event(&seed);
            trace_stream_event(story.stream, &event);
        }
        const struct process *process = story_open(&story);
        struct trace_cursor *cursor = trace_cursor_open(process->trace, 0);
        seed = round;
        for (struct event_batch batch; trace_cursor_next(cursor, &batch); read += batch.count) {
            assert_int_equal(batch.position, read);
            for (size_t i = 0; i < batch.count; i++) {
                struct event event = any_event(&seed);
                assert_memory_equal(&event, &batch.events[i], sizeof event);
            }
        }
        assert_int_equal(read, count);
        assert_int_equal(survey_of(process)->stopped, false);
        replay_close(replay_open_after(process, count - 10));
        trace_cursor_close(cursor);
        run_close(process->run);
    }
}

static bool add_rss(const struct record *record, void *sum) {
    assert_string_equal(record_text(record, "name", ""), "worker");
    assert_true(record_number(record, "load", 0) == 0.25);
    *(int64_t *)sum += record_integer(record, "rss", 0);
    return true;
}

static void definitions_and_records_round_trip(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    story_at(&story, "train.py", 12);
    uint32_t child = story_module(&story, 0, "", "Child");
    catalog_set_fact(story.catalog, "rank", "1");
    story_allocate(&story, 8);
    struct record_field fields[] = {{"rss", RECORD_INTEGER, .integer = -5},
                                    {"load", RECORD_NUMBER, .number = 0.25},
                                    {"name", RECORD_TEXT, .text = "worker"}};
    for (int i = 0; i < 3; i++) {
        trace_stream_record(story.stream, &(struct record){i ? "host" : "other", .fields = fields, .field_count = 3});
        trace_writer_flush(story.writer);
    }
    struct module_definition adopted = *catalog_module(story.catalog, child);
    adopted.parent = story_module(&story, 0, "", "Parent");
    catalog_define_module(story.catalog, child, adopted);
    catalog_set_fact(story.catalog, "rank", "3");

    const struct process *process = story_open(&story);
    int64_t sum = 0;
    trace_process_records(process->trace, "host", add_rss, &sum);
    assert_int_equal(sum, -10);
    assert_int_equal(process->rank, 3);
    assert_int_equal(catalog_module(process->catalog, child)->parent, adopted.parent);
    assert_string_equal(catalog_string(process->catalog, catalog_frame(process->catalog, story.stack)->file),
                        "train.py");
    run_close(process->run);
}

enum { LAYERS = 3, UNIT = 512, ITERATIONS = 8 };

static struct buffer training_bytes(uint64_t *event_count) {
    struct story story;
    struct training training;
    story_begin(&story, &(struct trace_writer_options){.keyframe_events = 100});
    training_begin(&training, &story, LAYERS, UNIT);
    for (int i = 0; i < ITERATIONS; i++) training_iteration(&training, 1);
    *event_count = trace_stream_tracker(story.stream)->position;
    story_end(&story);
    struct buffer bytes = {0};
    int descriptor = open(story.path, O_RDONLY);
    bytes.size = (size_t)read(descriptor, buffer_room(&bytes, 1 << 20), 1 << 20);
    close(descriptor);
    story_remove(&story);
    return bytes;
}

static struct trace_reader *open_bytes(const uint8_t *bytes, size_t size, struct error *error) {
    int descriptor = file_scratch(NULL);
    assert_true(file_write_all(descriptor, bytes, size));
    return trace_reader_open(descriptor, error);
}

struct reading {
    uint64_t read, lost, end;
};

static struct reading read_all(const struct trace_reader *reader) {
    struct reading reading = {0};
    if (!trace_reader_process_count(reader)) return reading;
    struct trace_cursor *cursor = trace_cursor_open(trace_reader_process(reader, 0), 0);
    for (struct event_batch batch; trace_cursor_next(cursor, &batch);) {
        reading.lost += batch.lost;
        reading.read += batch.restated ? 0 : batch.count;
        reading.end = batch.position + batch.count;
    }
    trace_cursor_close(cursor);
    return reading;
}

static void a_trace_cut_at_any_byte_opens_or_is_refused(void **state) {
    (void)state;
    uint64_t event_count, read = 0;
    struct buffer bytes = training_bytes(&event_count);
    for (size_t size = 0; size <= bytes.size; size++) {
        struct error error;
        struct trace_reader *reader = open_bytes(bytes.bytes, size, &error);
        assert_int_equal(reader != NULL, size >= TRACE_HEADER_SIZE);
        if (!reader) {
            assert_string_equal(error.message, "not a memcap trace");
            continue;
        }
        struct reading reading = read_all(reader);
        assert_true(reading.read >= read && !reading.lost);
        assert_int_equal(trace_reader_damage(reader).unfinished, size < bytes.size);
        read = reading.read;
        trace_reader_close(reader);
    }
    assert_int_equal(read, event_count);
    buffer_clear(&bytes);
}

static void a_changed_byte_costs_no_more_than_the_events_to_the_next_keyframe(void **state) {
    (void)state;
    uint64_t event_count, most_lost = 0;
    struct buffer bytes = training_bytes(&event_count);
    for (size_t i = TRACE_HEADER_SIZE; i < bytes.size; i += 3) {
        bytes.bytes[i] ^= 0x55;
        struct trace_reader *reader = open_bytes(bytes.bytes, bytes.size, NULL);
        struct reading reading = read_all(reader);
        assert_int_equal(reading.read + reading.lost, event_count);
        assert_string_equal(catalog_string(&trace_reader_process(reader, 0)->catalog, 1), "Net");
        most_lost = MAXIMUM(most_lost, reading.lost);
        trace_reader_close(reader);
        bytes.bytes[i] ^= 0x55;
    }
    assert_int_equal(most_lost, 100);
    buffer_clear(&bytes);
}

static void a_scan_finds_the_chunks_around_missing_bytes(void **state) {
    (void)state;
    uint64_t event_count;
    struct buffer bytes = training_bytes(&event_count);
    size_t middle = bytes.size / 3;
    memmove(bytes.bytes + middle, bytes.bytes + middle + 40, bytes.size - middle - 40);
    struct trace_reader *reader = open_bytes(bytes.bytes, bytes.size - 40, NULL);
    struct reading reading = read_all(reader);
    assert_int_equal(reading.end, event_count);
    assert_true(reading.lost <= 200 && trace_reader_damage(reader).skipped_bytes);
    trace_reader_close(reader);
    buffer_clear(&bytes);
}

static void a_newer_format_is_refused_with_advice(void **state) {
    (void)state;
    uint64_t event_count;
    struct buffer bytes = training_bytes(&event_count);
    struct error error;
    bytes.bytes[TRACE_HEADER_SIZE - 4] = TRACE_VERSION + 1;
    assert_null(open_bytes(bytes.bytes, bytes.size, &error));
    assert_non_null(strstr(error.message, "upgrade memcap"));
    buffer_clear(&bytes);
}

static void a_growing_trace_is_read_as_it_comes(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, NULL);
    for (uint64_t count = 1; count <= 3; count++) {
        story_allocate(&story, 8);
        count < 3 ? trace_writer_flush(story.writer) : story_end(&story);
        struct trace_reader *reader = trace_reader_open(open(story.path, O_RDONLY), NULL);
        assert_int_equal(read_all(reader).read, count);
        assert_int_equal(trace_reader_damage(reader).unfinished, count < 3);
        trace_reader_close(reader);
    }
    story_remove(&story);
}

static void an_index_in_several_pieces_finds_every_chunk(void **state) {
    (void)state;
    struct story story;
    story_begin(&story, &(struct trace_writer_options){.level = 1});
    for (int i = 0; i < 7000; i++) {
        story_allocate(&story, 8);
        trace_writer_flush(story.writer);
    }
    const struct process *process = story_open(&story);
    assert_int_equal(process->trace->events.count, 7000);
    assert_int_equal(process_stated_peak(process, story.device), 7000 * 8);
    run_close(process->run);
}

static void a_descriptor_with_any_bit_changed_is_refused(void **state) {
    (void)state;
    struct buffer encoded = {0};
    struct chunk decoded;
    struct chunk_totals totals[DEVICE_COUNT];
    chunk_encode(&(struct chunk){.kind = CHUNK_EVENTS, .stored_size = 90, .size = 300, .count = 7}, NULL, &encoded);
    assert_true(chunk_decode(&(struct slice){encoded.bytes, encoded.bytes + encoded.size}, &decoded, totals));
    for (size_t bit = 0; bit < 8 * encoded.size; bit++) {
        encoded.bytes[bit / 8] ^= 1 << bit % 8;
        assert_false(chunk_decode(&(struct slice){encoded.bytes, encoded.bytes + encoded.size}, &decoded, totals));
        encoded.bytes[bit / 8] ^= 1 << bit % 8;
    }
    buffer_clear(&encoded);
}

static void expandable_ranges_that_touch_are_one_segment_only_on_one_stream(void **state) {
    (void)state;
    struct segment_set set = {0};
    const uint32_t streams[] = {0, 0, 1};
    for (uint64_t i = 0; i < COUNT_OF(streams); i++)
        segment_set_apply(&set, &(struct event){EVENT_SEGMENT_ADD, DEVICE_FIRST_CUDA, MEMORY_EXPANDABLE,
                                                .stream = streams[i], .address = 100 * (i + 1), .size = 100});
    assert_int_equal(set.count, 2);
    assert_int_equal(set.items[0].size, 200);
    array_clear(&set);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_events_round_trip_and_replay),
        cmocka_unit_test(definitions_and_records_round_trip),
        cmocka_unit_test(a_trace_cut_at_any_byte_opens_or_is_refused),
        cmocka_unit_test(a_changed_byte_costs_no_more_than_the_events_to_the_next_keyframe),
        cmocka_unit_test(a_scan_finds_the_chunks_around_missing_bytes),
        cmocka_unit_test(a_newer_format_is_refused_with_advice),
        cmocka_unit_test(a_growing_trace_is_read_as_it_comes),
        cmocka_unit_test(an_index_in_several_pieces_finds_every_chunk),
        cmocka_unit_test(a_descriptor_with_any_bit_changed_is_refused),
        cmocka_unit_test(expandable_ranges_that_touch_are_one_segment_only_on_one_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
