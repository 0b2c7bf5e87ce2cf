#include "tests/unit/support/story.h"

#include <unistd.h>

void story_begin(struct story *story, const struct trace_writer_options *options) {
    *story = (struct story){.path = "/tmp/story-XXXXXX", .next_address = 1 << 21, .device = DEVICE_FIRST_CUDA};
    story->descriptor = mkstemp(story->path);
    assert_true(story->descriptor >= 0);
    story->writer = trace_writer_create(story->descriptor, options);
    story_next_process(story);
}

void story_next_process(struct story *story) {
    story->stream = trace_writer_add_process(story->writer);
    story->catalog = trace_stream_catalog(story->stream);
    story->stack = 0;
}

void story_end(struct story *story) {
    assert_true(trace_writer_close(story->writer, NULL));
    close(story->descriptor);
}

void story_remove(struct story *story) { unlink(story->path); }

void story_event(struct story *story, struct event event) {
    event.time = story->time += 10;
    event.thread = story->thread;
    if (!event.stack && event.kind != EVENT_FREE) event.stack = story->stack;
    trace_stream_event(story->stream, &event);
}

void story_at(struct story *story, const char *file, uint32_t line) {
    struct frame frame = {.file = catalog_intern_string(story->catalog, file), .line = line};
    frame.function = catalog_intern_string(story->catalog, "main");
    story->stack = catalog_intern_frame(story->catalog, frame);
}

uint32_t story_module(struct story *story, uint32_t parent, const char *name, const char *class_name) {
    struct module_definition module = {.parent = parent, .name = catalog_intern_string(story->catalog, name)};
    module.class_name = catalog_intern_string(story->catalog, class_name);
    return catalog_add_module(story->catalog, module);
}

uint64_t story_allocate(struct story *story, uint64_t size) {
    uint64_t address = story->next_address;
    story->next_address += size;
    story_event(story, (struct event){.kind = EVENT_ALLOCATE,
                                      .device = story->device,
                                      .address = address,
                                      .size = size,
                                      .memory.requested = size});
    return address;
}

void story_free(struct story *story, uint64_t address) {
    story_event(story, (struct event){.kind = EVENT_FREE, .device = story->device, .address = address});
}

void story_role(struct story *story, uint64_t address, uint64_t size, enum category category, uint32_t module) {
    story_event(story, (struct event){.kind = EVENT_ROLE,
                                      .device = story->device,
                                      .module = module,
                                      .address = address,
                                      .size = size,
                                      .role.category = category});
}

void story_enter(struct story *story, uint32_t module, uint16_t flags) {
    if (!catalog_module(story->catalog, module)->parent) flags |= CALL_ROOT;
    story_event(
        story,
        (struct event){.kind = EVENT_CALL_ENTER, .module = module, .flags = flags, .call.sequence = story->sequence});
}

uint64_t story_exit(struct story *story, uint32_t module) {
    story_event(story, (struct event){.kind = EVENT_CALL_EXIT, .module = module, .call.sequence = ++story->sequence});
    return story->sequence - 1;
}

void story_marker(struct story *story, uint64_t node) {
    story_event(story, (struct event){.kind = EVENT_BACKWARD_MARKER, .call.sequence = node});
}
