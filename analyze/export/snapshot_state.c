#include "analyze/export/snapshot_parts.h"

#include "analyze/allocator/segment_map.h"
#include "formats/base/limits.h"
#include "formats/import/places.h"

enum memo_kind { MEMO_STRING, MEMO_FRAME, MEMO_STACK, MEMO_BACKWARD_STACK };

static uint64_t memo_key(enum memo_kind kind, uint32_t id) { return (uint64_t)kind << 32 | id; }

bool snapshot_lacks_segments(const struct process *process, unsigned device) {
    return !device_has_caching_allocator(device) || !(process->trace->flags & CHUNK_HAS_SEGMENT);
}

static void put_string(struct snapshot_writer *writer, const char *key, uint32_t id, const char *otherwise) {
    pickler_word(&writer->pickler, key);
    if (otherwise) {
        pickler_word(&writer->pickler, otherwise);
    } else if (!pickler_recall(&writer->pickler, memo_key(MEMO_STRING, id))) {
        pickler_text(&writer->pickler, catalog_string(writer->process->catalog, id));
        pickler_remember(&writer->pickler, memo_key(MEMO_STRING, id));
    }
}

/* Frame 0 stands for autograd. */
static void put_frame(struct snapshot_writer *writer, uint32_t id) {
    struct pickler *pickler = &writer->pickler;
    if (pickler_recall(pickler, memo_key(MEMO_FRAME, id))) return;
    const struct frame *frame = catalog_frame(writer->process->catalog, id);
    pickler_begin_dict(pickler);
    put_string(writer, "name", frame->function, id ? NULL : "backward");
    put_string(writer, "filename", frame->file, id ? NULL : PLACE_AUTOGRAD_FILE);
    pickler_field(pickler, "line", frame->line);
    pickler_end_dict(pickler);
    pickler_remember(pickler, memo_key(MEMO_FRAME, id));
}

void snapshot_put_frames(struct snapshot_writer *writer, uint32_t stack, bool in_backward) {
    struct pickler *pickler = &writer->pickler;
    uint64_t key = memo_key(in_backward ? MEMO_BACKWARD_STACK : MEMO_STACK, stack);
    pickler_word(pickler, "frames");
    if (pickler_recall(pickler, key)) return;
    struct pickler_list list = pickler_begin_list(pickler);
    if (in_backward) {
        pickler_item(pickler, &list);
        put_frame(writer, 0);
    }
    for (; stack && list.batch < LIMIT_STACK_DEPTH; stack = catalog_frame(writer->process->catalog, stack)->caller) {
        pickler_item(pickler, &list);
        put_frame(writer, stack);
    }
    pickler_end_list(pickler, &list);
    pickler_remember(pickler, key);
}

void snapshot_put_pool(struct snapshot_writer *writer, const char *key, uint64_t pool) {
    pickler_word(&writer->pickler, key);
    pickler_pair(&writer->pickler, pool >> 32, (uint32_t)pool);
}

/* A gap, where `holding` is NULL. */
static void put_block(struct snapshot_writer *writer, struct pickler_list *list, uint64_t address, uint64_t size,
                      const struct holding *holding) {
    struct pickler *pickler = &writer->pickler;
    if (!size && !holding) return;
    pickler_item(pickler, list);
    pickler_begin_dict(pickler);
    pickler_field(pickler, "address", address);
    pickler_field(pickler, "size", size);
    pickler_field(pickler, "requested_size", size);
    pickler_word_field(pickler, "state", holding ? "active_allocated" : "inactive");
    if (holding) pickler_word_field(pickler, "category", category_name(holding_main_share(holding)->category));
    snapshot_put_frames(writer, holding ? holding->block.stack : 0, holding && holding->block.phase == PHASE_BACKWARD);
    pickler_end_dict(pickler);
}

static void put_segment(struct snapshot_writer *writer, struct pickler_list *list, const struct segment *segment,
                        const struct holding *const *holdings, size_t count) {
    struct pickler *pickler = &writer->pickler;
    uint64_t next = segment->address, used = 0;
    pickler_item(pickler, list);
    pickler_begin_dict(pickler);
    pickler_word(pickler, "blocks");
    struct pickler_list blocks = pickler_begin_list(pickler);
    for (size_t i = 0; i < count; i++) {
        const struct block *block = &holdings[i]->block;
        put_block(writer, &blocks, next, block->address - next, NULL);
        put_block(writer, &blocks, block->address, block->size, holdings[i]);
        next = block->address + block->size;
        used += block->size;
    }
    put_block(writer, &blocks, next, segment->address + segment->size - next, NULL);
    pickler_end_list(pickler, &blocks);
    pickler_field(pickler, "device", device_index(segment->device));
    pickler_field(pickler, "address", segment->address);
    pickler_field(pickler, "total_size", segment->size);
    pickler_field(pickler, "allocated_size", used);
    pickler_field(pickler, "active_size", used);
    pickler_field(pickler, "requested_size", used);
    pickler_field(pickler, "stream", segment->stream);
    pickler_word_field(
        pickler, "segment_type",
        segment_is_small(&writer->stated.settings, segment, count ? holdings[0]->block.size : 0) ? "small" : "large");
    snapshot_put_pool(writer, "segment_pool_id", segment->pool);
    pickler_word(pickler, "is_expandable");
    pickler_boolean(pickler, segment->flags & MEMORY_EXPANDABLE);
    snapshot_put_frames(writer, 0, false);
    pickler_end_dict(pickler);
}

static void put_alone(struct snapshot_writer *writer, struct pickler_list *list, const struct holding *holding) {
    const struct block *block = &holding->block;
    struct segment own = {block->address, block->size, .stream = block->stream, .device = block->device};
    put_segment(writer, list, &own, &holding, 1);
}

static int by_address(const void *a, const void *b) {
    return COMPARE((*(const struct holding *const *)a)->block.address,
                   (*(const struct holding *const *)b)->block.address);
}

void snapshot_put_segments(struct snapshot_writer *writer, const struct moment *moment, unsigned device,
                           struct pickler_list *list) {
    ARRAY(const struct holding *) live = {0}, inside = {0};
    moment_each_holding (holding, moment) {
        if (holding->block.device == device) *array_push(&live) = holding;
    }
    array_sort(&live, by_address);
    writer->stated = in_force_stated(writer->process, device, moment->instant.position);
    size_t next = 0;
    array_each (segment, &moment->segments) {
        if (segment->device != device) continue;
        uint64_t from = segment->address, end = from + segment->size;
        for (inside.count = 0; next < live.count && live.items[next]->block.address < end; next++) {
            const struct block *block = &live.items[next]->block;
            if (block->address < from || block->size > end - block->address) {
                put_alone(writer, list, live.items[next]);
                continue;
            }
            *array_push(&inside) = live.items[next];
            from = block->address + block->size;
        }
        put_segment(writer, list, segment, inside.items, inside.count);
    }
    for (; next < live.count; next++) put_alone(writer, list, live.items[next]);
    array_clear(&live);
    array_clear(&inside);
}
