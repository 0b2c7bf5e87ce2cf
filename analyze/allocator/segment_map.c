#include "analyze/allocator/segment_map.h"

#include "analyze/replay/replay.h"
#include "formats/event/facts.h"

struct pieces {
    struct piece *items;
    size_t count, capacity;
};

void segment_usage_add(struct segment_usage *total, const struct segment_usage *part) {
    total->reserved += part->reserved;
    total->allocated += part->allocated;
    total->held += part->held;
    total->releasable += part->releasable;
    total->largest_free = MAXIMUM(total->largest_free, part->largest_free);
}

static int by_address(const void *a, const void *b) {
    return COMPARE(((const struct piece *)a)->address, ((const struct piece *)b)->address);
}

static void gather_taken(struct pieces *taken, const struct moment *moment, unsigned device) {
    moment_each_holding (holding, moment) {
        const struct block *block = &holding->block;
        if (block->device != device || !block->size) continue;
        enum category category = holding_main_share(holding)->category;
        *array_push(taken) =
            (struct piece){block->address, block->size, PIECE_USED, category, block->birth, block->stack};
    }
    const struct map *held = &moment->held;
    for (size_t i = 0; i < held->capacity; i++) {
        uint64_t address = tracker_key(device, held->entries[i].key); /* the key is its own inverse */
        if (held->entries[i].value && segment_set_find(&moment->segments, device, address))
            *array_push(taken) = (struct piece){address, held->entries[i].value, PIECE_HELD};
    }
    array_sort(taken, by_address);
}

bool segment_is_small(const struct allocator_settings *settings, const struct segment *segment, uint64_t first_block) {
    if (!(segment->flags & MEMORY_EXPANDABLE)) return segment->size <= ALLOCATOR_SMALL_SEGMENT;
    return segment->size % allocator_page_size(settings, false) ||
           (first_block && first_block <= ALLOCATOR_SMALL_REQUEST);
}

static void add_piece(struct segment_map *map, struct mapped_segment *mapped, struct piece piece) {
    if (!piece.size) return;
    *array_push(&map->pieces) = piece;
    mapped->piece_count++;
    if (piece.state == PIECE_USED) mapped->usage.allocated += piece.size;
    if (piece.state == PIECE_HELD) mapped->usage.held += piece.size;
    if (piece.state == PIECE_FREE) mapped->usage.largest_free = MAXIMUM(mapped->usage.largest_free, piece.size);
}

/* empty_cache() waits for held blocks, and leaves alone a private pool that is still in use. */
static uint64_t releasable(const struct segment_map *map, const struct mapped_segment *mapped) {
    const struct segment *segment = &mapped->segment;
    if (segment->pool) return 0;
    if (!(segment->flags & MEMORY_EXPANDABLE)) return mapped->usage.allocated ? 0 : segment->size;
    uint64_t page = allocator_page_size(&map->stated.settings, mapped->small), total = 0, start = 0;
    for (size_t i = 0; i <= mapped->piece_count; i++) {
        const struct piece *piece = i < mapped->piece_count ? &map->pieces.items[mapped->first_piece + i] : NULL;
        if (piece && piece->state != PIECE_USED) continue;
        uint64_t offset = piece ? piece->address - segment->address : segment->size, end = offset - offset % page;
        if (end > start) total += end - start;
        if (piece) start = DIVIDE_UP(offset + piece->size, page) * page;
    }
    return total;
}

static void map_segment(struct segment_map *map, const struct segment *segment, const struct piece *taken,
                        size_t count) {
    struct allocator_settings settings = map->stated.settings;
    settings.expandable = segment->flags & MEMORY_EXPANDABLE;
    struct mapped_segment mapped = {
        *segment, {segment->size}, segment_is_small(&settings, segment, count ? taken->size : 0), map->pieces.count};
    uint64_t reached = segment->address, end = segment->address + segment->size;
    for (size_t i = 0; i < count; i++) {
        struct piece piece = taken[i];
        uint64_t room = (i + 1 < count ? taken[i + 1].address : end) - piece.address;
        piece.size = map->rounded ? allocator_block_size(&settings, piece.size, room) : MINIMUM(piece.size, room);
        add_piece(map, &mapped, (struct piece){reached, piece.address - reached, PIECE_FREE});
        add_piece(map, &mapped, piece);
        reached = piece.address + piece.size;
    }
    add_piece(map, &mapped, (struct piece){reached, end - reached, PIECE_FREE});
    mapped.usage.releasable = releasable(map, &mapped);
    segment_usage_add(&map->usage, &mapped.usage);
    *array_push(&map->segments) = mapped;
}

void segment_map_build(struct segment_map *map, const struct process *process, const struct moment *moment,
                       unsigned device) {
    struct pieces taken = {0};
    segment_map_clear(map);
    in_force_follow(&map->stated, process, device, moment->instant.position);
    map->rounded = catalog_fact(process->catalog, FACT_SIZE_BASIS) &&
                   !strcmp(catalog_fact(process->catalog, FACT_SIZE_BASIS), "requested");
    gather_taken(&taken, moment, device);
    size_t next = 0;
    array_each (segment, &moment->segments) {
        if (segment->device != device) continue;
        while (next < taken.count && taken.items[next].address < segment->address)
            map->unplaced += taken.items[next++].size;
        size_t first = next;
        while (next < taken.count && taken.items[next].address - segment->address < segment->size) next++;
        map_segment(map, segment, next > first ? &taken.items[first] : NULL, next - first);
    }
    while (next < taken.count) map->unplaced += taken.items[next++].size;
    array_clear(&taken);
}

void segment_map_clear(struct segment_map *map) {
    array_clear(&map->segments);
    array_clear(&map->pieces);
    *map = (struct segment_map){.stated = map->stated};
}

struct segment_offer segment_map_offer(const struct segment_map *map, const struct allocator_settings *settings,
                                       uint64_t requested, uint32_t stream) {
    uint64_t usable = 0, free_end = 0;
    array_each (mapped, &map->segments) {
        const struct segment *segment = &mapped->segment;
        if (mapped->small != (requested <= ALLOCATOR_SMALL_REQUEST) || segment->pool || segment->stream != stream ||
            !mapped->piece_count)
            continue;
        usable = MAXIMUM(usable, mapped->usage.largest_free);
        const struct piece *last = &map->pieces.items[mapped->first_piece + mapped->piece_count - 1];
        if (segment->flags & MEMORY_EXPANDABLE) free_end = last->state == PIECE_FREE ? last->size : 0;
    }
    return (struct segment_offer){usable, allocator_growth(settings, requested, free_end)};
}
