#include "analyze/export/snapshot.h"

#include "analyze/export/snapshot_parts.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

struct annotation {
    uint64_t time;
    uint32_t name; /* a string: the span's, or the optimizer's class */
    bool starts, is_step;
};

struct annotations {
    struct annotation *items;
    size_t count, capacity;
};

enum { MOST_ANNOTATIONS = 1 << 22 };

/* One device's history. Memory that is there before its first entry needs none: a snapshot implies it. */
struct history {
    struct snapshot_writer *writer;
    struct pickler_list entries;
    const struct moment *moment;
    unsigned device;
    bool lacks_segments;
    struct map sizes; /* from each live address to 1 + the size, for when the moment is replaced */
    struct segment_set segments;
};

static struct pickler *begin_entry(struct history *history, const char *action, uint64_t size, uint32_t stream) {
    struct pickler *pickler = &history->writer->pickler;
    pickler_item(pickler, &history->entries);
    pickler_begin_dict(pickler);
    pickler_word_field(pickler, "action", action);
    pickler_field(pickler, "size", size);
    pickler_field(pickler, "stream", stream);
    pickler_field(pickler, "time_us", history->writer->wall_clock + history->moment->instant.time);
    return pickler;
}

static void put_entry(struct history *history, const char *action, const struct block *block, const char *category) {
    struct pickler *pickler = begin_entry(history, action, block->size, block->stream);
    pickler_field(pickler, "addr", block->address);
    if (category) pickler_word_field(pickler, "category", category);
    snapshot_put_frames(history->writer, block->stack, block->phase == PHASE_BACKWARD);
    pickler_end_dict(pickler);
}

static void put_birth(struct history *history, const struct holding *holding, bool is_implied) {
    map_put(&history->sizes, holding->block.address, holding->block.size + 1);
    if (is_implied) return;
    if (history->lacks_segments) put_entry(history, "segment_alloc", &holding->block, NULL);
    put_entry(history, "alloc", &holding->block, category_name(holding_main_share(holding)->category));
}

static void put_death(struct history *history, const struct block *block) {
    put_entry(history, "free_requested", block, NULL);
    put_entry(history, "free_completed", block, NULL);
    if (history->lacks_segments) put_entry(history, "segment_free", block, NULL);
}

static void put_segment(struct history *history, struct segment segment, bool adds) {
    static const char *const actions[2][2] = {{"segment_free", "segment_alloc"}, {"segment_unmap", "segment_map"}};
    struct pickler *pickler =
        begin_entry(history, actions[!!(segment.flags & MEMORY_EXPANDABLE)][adds], segment.size, segment.stream);
    pickler_field(pickler, "addr", segment.address);
    snapshot_put_pool(history->writer, "pool_id", segment.pool);
    snapshot_put_frames(history->writer, 0, false);
    pickler_end_dict(pickler);
}

static void change_segment(struct history *history, const struct event *event) {
    bool adds = event->kind == EVENT_SEGMENT_ADD;
    const struct segment *old = adds ? NULL : segment_set_find(&history->segments, event->device, event->address);
    struct segment segment = {event->address, event->size, event->segment.pool, event->stream, event->flags};
    if (old)
        segment =
            (struct segment){event->address, event->size ? event->size : old->size, old->pool, old->stream, old->flags};
    segment_set_apply(&history->segments, event);
    if (old || (adds && (history->entries.batch || !(event->flags & MEMORY_PREEXISTING))))
        put_segment(history, segment, adds);
}

static void put_failure(struct history *history, const struct event *event) {
    uint64_t capacity = process_capacity(history->writer->process, history->device);
    uint64_t reserved = history->moment->devices[history->device].reserved;
    struct pickler *pickler = begin_entry(history, "oom", event->size, event->stream);
    pickler_field(pickler, "device_free",
                  event->flags & MEMORY_DEVICE_FREE ? event->failure.device_free
                                                    : capacity - MINIMUM(reserved, capacity));
    snapshot_put_frames(history->writer, history->moment->instant.context.stack,
                        history->moment->instant.context.phase == PHASE_BACKWARD);
    pickler_end_dict(pickler);
}

/* A snapshot cannot jump over a cut or damage, so all that was live goes, and all that is live comes. */
static void restart(struct history *history, bool is_first) {
    for (size_t i = 0; i < history->sizes.capacity; i++) {
        const struct map_entry *entry = &history->sizes.entries[i];
        if (entry->value) put_death(history, &(struct block){.address = entry->key, .size = entry->value - 1});
    }
    map_empty(&history->sizes);
    array_each (segment, &history->segments) put_segment(history, *segment, false);
    history->segments.count = 0;
    array_each (segment, &history->moment->segments) {
        if (segment->device != history->device) continue;
        *array_push(&history->segments) = *segment;
        if (!is_first) put_segment(history, *segment, true);
    }
    moment_each_holding (holding, history->moment) {
        if (holding->block.device == history->device) put_birth(history, holding, is_first);
    }
}

static void put_step(struct history *history, const struct step *step) {
    const struct event *event = step->event;
    if (step->kind == STEP_RESTART) restart(history, !history->entries.batch && !history->sizes.count);
    if (event->device != history->device) return;
    if (step->kind == STEP_BIRTH)
        put_birth(history, step->holding, event->flags & MEMORY_PREEXISTING && !history->entries.batch);
    if (step->kind == STEP_DEATH) {
        map_remove(&history->sizes, step->holding->block.address);
        put_death(history, &step->holding->block);
    }
    if (step->kind != STEP_EVENT) return;
    if (event->kind == EVENT_SEGMENT_ADD || event->kind == EVENT_SEGMENT_REMOVE) change_segment(history, event);
    if (event->kind == EVENT_OUT_OF_MEMORY) put_failure(history, event);
}

static void note_annotation(struct annotations *annotations, struct map *classes, const struct step *step,
                            uint64_t time) {
    const struct event *event = step->event;
    if (step->kind != STEP_EVENT || annotations->count >= MOST_ANNOTATIONS) return;
    if (event->kind == EVENT_OPTIMIZER && event->label.name) map_put(classes, event->optimizer, event->label.name);
    if (event->kind == EVENT_STEP_BEGIN || event->kind == EVENT_STEP_END)
        *array_push(annotations) = (struct annotation){time, (uint32_t)map_get(classes, event->optimizer),
                                                       event->kind == EVENT_STEP_BEGIN, true};
    if (event->kind == EVENT_SPAN_BEGIN || event->kind == EVENT_SPAN_END)
        *array_push(annotations) =
            (struct annotation){time, (uint32_t)event->label.name, event->kind == EVENT_SPAN_BEGIN};
}

static void put_history(struct snapshot_writer *writer, unsigned device, struct range range,
                        struct annotations *annotations) {
    struct history history = {writer, pickler_begin_list(&writer->pickler), .device = device,
                              .lacks_segments = snapshot_lacks_segments(writer->process, device)};
    struct map classes = {0};
    struct replay *replay = replay_open(writer->process, range.first);
    history.moment = replay_moment(replay);
    annotations->count = 0;
    for (const struct step *step; (step = replay_next_until(replay, range.last));) {
        put_step(&history, step);
        note_annotation(annotations, &classes, step, history.moment->instant.time);
    }
    pickler_end_list(&writer->pickler, &history.entries);
    replay_close(replay);
    map_clear(&classes);
    map_clear(&history.sizes);
    array_clear(&history.segments);
}

static void put_annotations(struct snapshot_writer *writer, const struct annotations *annotations) {
    struct pickler *pickler = &writer->pickler;
    pickler_word(pickler, "external_annotations");
    struct pickler_list list = pickler_begin_list(pickler);
    array_each (annotation, annotations) {
        const char *name = catalog_string(writer->process->catalog, annotation->name);
        char *text = annotation->is_step ? text_format("Optimizer.step#%s.step", *name ? name : "Optimizer")
                                         : memory_string(name);
        pickler_item(pickler, &list);
        pickler_begin_dict(pickler);
        pickler_word(pickler, "name");
        pickler_text(pickler, text);
        pickler_word_field(pickler, "stage", annotation->starts ? "START" : "END");
        pickler_field(pickler, "device", 0);
        pickler_field(pickler, "time_us", writer->wall_clock + annotation->time);
        pickler_end_dict(pickler);
        free(text);
    }
    pickler_end_list(pickler, &list);
}

static void put_legend_and_settings(struct snapshot_writer *writer) {
    struct pickler *pickler = &writer->pickler;
    pickler_word(pickler, "categories");
    struct pickler_list list = pickler_begin_list(pickler);
    for (enum category category = 0; category < CATEGORY_COUNT && category_applies(writer->process, category);
         category++) {
        pickler_item(pickler, &list);
        pickler_word(pickler, category_name(category));
    }
    pickler_end_list(pickler, &list);
    const char *settings = catalog_fact(writer->process->catalog, FACT_ALLOCATOR_SETTINGS);
    pickler_word(pickler, "allocator_settings");
    pickler_begin_dict(pickler);
    pickler_word(pickler, "PYTORCH_CUDA_ALLOC_CONF");
    pickler_text(pickler, settings ? settings : "");
    pickler_end_dict(pickler);
}

static bool is_wanted(const struct process *process, int wanted, unsigned device) {
    if (!process_uses(process, device)) return false;
    if (wanted >= 0) return (int)device == wanted;
    return !strcmp(device_type_name(device), device_type_name(process_main_device(process))); /* it holds one type */
}

void export_snapshot(const struct process *process, int device, struct range range, FILE *stream) {
    /* A time of 0 would read as none. */
    int64_t wall_clock = catalog_fact_integer(process->catalog, FACT_WALL_CLOCK, 1);
    struct snapshot_writer writer = {.process = process, .wall_clock = (uint64_t)MAXIMUM(wall_clock, 1)};
    struct pickler *pickler = &writer.pickler;
    struct annotations annotations = {0};
    pickler_begin(pickler, stream);
    pickler_begin_dict(pickler);

    unsigned shown = device >= 0 ? (unsigned)device : process_main_device(process);
    if (device_kind(shown) == DEVICE_KIND_ACCELERATOR) {
        pickler_word(pickler, "device_type");
        pickler_text(pickler, device_type_name(shown));
    }

    pickler_word(pickler, "device_traces");
    struct pickler_list list = pickler_begin_list(pickler);
    for (unsigned next = 0; next < DEVICE_COUNT; next++) {
        while (is_wanted(process, device, next) && list.batch <= device_index(next)) {
            pickler_item(pickler, &list);
            if (list.batch > device_index(next) && range.first <= range.last)
                put_history(&writer, next, range, &annotations);
            else
                pickler_begin_list(pickler);
        }
    }
    pickler_end_list(pickler, &list);

    pickler_word(pickler, "segments");
    list = pickler_begin_list(pickler);
    struct replay *replay = replay_open_after(process, range.last);
    for (unsigned next = 0; next < DEVICE_COUNT; next++)
        if (is_wanted(process, device, next)) snapshot_put_segments(&writer, replay_moment(replay), next, &list);
    replay_close(replay);
    pickler_end_list(pickler, &list);

    put_annotations(&writer, &annotations);
    put_legend_and_settings(&writer);
    pickler_end_dict(pickler);
    pickler_end(pickler);
    array_clear(&annotations);
}
