/* Writes two seeds for the trace's target: a short run with every kind of event, as it is and with bare payloads. */
#include "formats/base/file.h"
#include "formats/event/facts.h"
#include "formats/trace/reader.h"
#include "formats/trace/writer.h"

#include <fcntl.h>

enum { ITERATIONS = 3, KEYFRAME_EVENTS = 64, SEGMENT = 1 << 21, BLOCK = 4096 };
enum { TRAINING = CALL_GRAD_ENABLED | CALL_TRAINING | CALL_HAS_PARAMETERS };

static const struct event iteration[] = {
    {EVENT_SPAN_BEGIN, .label.name = 1},
    {EVENT_MICROBATCH_BEGIN, .label.name = 2},
    {EVENT_ALLOCATE, 1, .stack = 1, .address = SEGMENT + BLOCK, .size = BLOCK},
    {EVENT_CALL_ENTER, 0, CALL_ROOT | TRAINING, .stack = 1, .module = 1},
    {EVENT_CALL_INPUT, 1, .address = SEGMENT + BLOCK, .size = BLOCK},
    {EVENT_CALL_ENTER, 0, TRAINING, .stack = 2, .module = 2},
    {EVENT_STATE, .module = 2, .label.name = 1},
    {EVENT_COLLECTIVE, 1, .module = 2, .size = BLOCK, .label.name = 1},
    {EVENT_ALLOCATE, 1, .stack = 2, .address = SEGMENT + 2 * BLOCK, .size = BLOCK},
    {EVENT_SAVE, 1, SAVED_PADDED, .stack = 2, .address = SEGMENT + 2 * BLOCK, .size = BLOCK, .saved.row = 24},
    {EVENT_CALL_OUTPUT, 1, .address = SEGMENT + 2 * BLOCK},
    {EVENT_CALL_EXIT, .module = 2, .call.sequence = 1},
    {EVENT_CALL_ENTER, 0, TRAINING, .stack = 2, .module = 3, .call.sequence = 1},
    {EVENT_CALL_INPUT, 1, TENSOR_REQUIRES_GRAD | TENSOR_HAS_GRAPH, .address = SEGMENT + 2 * BLOCK},
    {EVENT_CALL_EXIT, .module = 3, .call.sequence = 2},
    {EVENT_LET_GO, 1, .address = SEGMENT + 2 * BLOCK},
    {EVENT_CALL_EXIT, .module = 1, .call.sequence = 2},
    {EVENT_MICROBATCH_END, .label.name = 2},
    {EVENT_BACKWARD_BEGIN, .stack = 1},
    {EVENT_BACKWARD_MARKER, .thread = 1},
    {EVENT_UNPACK, 1, .thread = 1, .address = SEGMENT + 2 * BLOCK, .size = BLOCK},
    {EVENT_ALLOCATE, 1, .thread = 1, .address = SEGMENT + 3 * BLOCK, .size = BLOCK},
    {EVENT_NODE_RETURN, .thread = 1},
    {EVENT_NODE_RELEASE, .thread = 1},
    {EVENT_ROLE, 1, .module = 2, .address = SEGMENT + 3 * BLOCK, .size = BLOCK, .role.category = CATEGORY_GRADIENT},
    {EVENT_FREE, 1, MEMORY_HELD, .address = SEGMENT + 2 * BLOCK},
    {EVENT_RELEASE, 1, .address = SEGMENT + 2 * BLOCK},
    {EVENT_BACKWARD_END},
    {EVENT_STEP_BEGIN, .optimizer = 1},
    {EVENT_OUT_OF_MEMORY, 1, MEMORY_TOTALS | MEMORY_DEVICE_FREE, .size = SEGMENT, .failure = {BLOCK, SEGMENT, 1}},
    {EVENT_STEP_END, .optimizer = 1},
    {EVENT_COLLECT_BEGIN},
    {EVENT_FREE, 1, .address = SEGMENT + 3 * BLOCK},
    {EVENT_COLLECT_END},
    {EVENT_FREE, 1, .address = SEGMENT + BLOCK},
    {EVENT_SPAN_END, .label.name = 1},
};

static const struct event setup[] = {
    {EVENT_SEGMENT_ADD, 1, .address = SEGMENT, .size = SEGMENT},
    {EVENT_ALLOCATE, 1, .stack = 1, .address = SEGMENT, .size = BLOCK},
    {EVENT_ROLE, 1, .module = 2, .address = SEGMENT, .size = BLOCK, .role.label = 1},
    {EVENT_OPTIMIZER, .optimizer = 1, .label.name = 1},
};

static void tell(struct trace_stream *stream) {
    struct catalog *catalog = trace_stream_catalog(stream);
    uint32_t file = catalog_intern_string(catalog, "train.py"), name = catalog_intern_string(catalog, "forward");
    catalog_intern_frame(
        catalog, (struct frame){catalog_intern_frame(catalog, (struct frame){0, file, name, 1}), file, name, 2});
    uint32_t root = catalog_add_module(catalog, (struct module_definition){0, 0, name});
    catalog_add_module(catalog, (struct module_definition){root, catalog_intern_string(catalog, "0"), name});
    catalog_add_module(catalog, (struct module_definition){root, catalog_intern_string(catalog, "1"), name});
    catalog_set_fact(catalog, FACT_RANK, "0");
    catalog_set_fact(catalog, FACT_ENDED, "signal 9");
    catalog_set_fact(catalog, "cuda:0" FACT_DEVICE_CAPACITY, "4194304");
    for (size_t i = 0; i < COUNT_OF(setup); i++) trace_stream_event(stream, &setup[i]);
    for (size_t i = 0; i < ITERATIONS * COUNT_OF(iteration); i++) {
        struct event event = iteration[i % COUNT_OF(iteration)];
        event.time = i;
        trace_stream_event(stream, &event);
    }
    const struct record_field fields[] = {{"mem_rss", .integer = SEGMENT}, {"name", RECORD_TEXT, .text = "python"}};
    trace_stream_record(stream, &(struct record){"host", 1, 0, fields, COUNT_OF(fields)});
}

static void unpack(struct trace_reader *reader, struct chunk chunk, const struct chunk_totals *totals,
                   struct buffer *bare) {
    struct buffer payload = {0};
    trace_reader_payload(reader, &chunk, &payload);
    chunk_encode(&chunk, totals, bare);
    buffer_append(bare, payload.bytes, payload.size);
    buffer_clear(&payload);
}

int main(int count, char **words) {
    if (count != 3) return 2;
    int packed = open(words[1], O_RDWR | O_CREAT | O_TRUNC, 0644);
    struct trace_writer *writer = trace_writer_create(packed, &(struct trace_writer_options){1, KEYFRAME_EVENTS});
    tell(trace_writer_add_process(writer));
    struct trace_reader *reader = trace_writer_close(writer, NULL) ? trace_reader_open(packed, NULL) : NULL;
    if (!reader) return 1;
    const struct trace_process *process = trace_reader_process(reader, 0);
    struct buffer bare = {0};
    array_each (chunk, &process->events) {
        if (chunk->keyframe) unpack(reader, process->keyframes.items[chunk->keyframe - 1], NULL, &bare);
        unpack(reader, chunk->chunk, &process->totals.items[chunk->first_totals], &bare);
    }
    unpack(reader, process->records.items[0], NULL, &bare);
    unpack(reader, process->definitions.items[0], NULL, &bare);
    bool done = file_write_all(open(words[2], O_WRONLY | O_CREAT | O_TRUNC, 0644), bare.bytes, bare.size);
    buffer_clear(&bare);
    trace_reader_close(reader);
    return !done;
}
