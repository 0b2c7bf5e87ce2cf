#include "analyze/allocator/segment_map.h"
#include "analyze/replay/replay.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <inttypes.h>

enum { MOMENTS_FOR_PEOPLE = 8, MOMENTS_FOR_DATA = 64, SEGMENTS_SHOWN = 12, MAP_WIDTH = 40, STATED_GAP = 1 << 12 };

#define POOL_COLUMNS                                                                                                   \
    {"pool", COLUMN_TEXT, "small (blocks of up to 1 MiB) or large; `private N` marks a CUDA graph's or a MemPool"}, {  \
        "stream", COLUMN_INTEGER, "0 is the default stream, and others are numbered as they appear", COLUMN_HIDE_EMPTY \
    }
#define USAGE_COLUMNS(flags)                                                                                           \
    {"reserved", COLUMN_BYTES, "Held from the device"}, {"allocated", COLUMN_BYTES, "In live blocks", flags},          \
        {"held", COLUMN_BYTES, "Freed, but kept from reuse by record_stream", COLUMN_HIDE_EMPTY | (flags)},            \
        {"largest_free", COLUMN_BYTES, "The largest free block"}, {                                                    \
        "releasable", COLUMN_BYTES, "What torch.cuda.empty_cache() would return", COLUMN_MINOR | (flags)               \
    }

static const struct column pool_columns[] = {POOL_COLUMNS, {"segments", COLUMN_INTEGER, "How many"}, USAGE_COLUMNS(0)};

static const struct column history_columns[] = {
    {"time", COLUMN_SECONDS, "Seconds into the trace", COLUMN_HIDE_EMPTY},
    {"iteration", COLUMN_INTEGER, "At whose peak; a run with few iterations is sampled evenly", COLUMN_HIDE_EMPTY},
    POOL_COLUMNS,
    USAGE_COLUMNS(0),
    {"position", COLUMN_INTEGER, "The moment, for --at #POSITION", COLUMN_DATA_ONLY},
};

static const struct column segment_columns[] = {
    {"address", COLUMN_INTEGER, "Where the segment starts", COLUMN_DATA_ONLY},
    POOL_COLUMNS,
    USAGE_COLUMNS(COLUMN_DATA_ONLY),
    {"expandable", COLUMN_BOOLEAN, "It is a mapped range of an expandable segment", COLUMN_DATA_ONLY},
    {"map", COLUMN_PATH, "From its start: # used, . free, + some of each, ~ held"},
};

static const struct table_spec pools_table = {"pools", NULL, COLUMNS(pool_columns), TABLE_OF_DEVICES},
                               history_table = {"history", "Over time", COLUMNS(history_columns), TABLE_OF_DEVICES},
                               segments_table = {"segments", "The map (# used, . free, + some of each, ~ held)",
                                                 COLUMNS(segment_columns), TABLE_OF_DEVICES};

struct pool {
    const struct mapped_segment *example;
    struct segment_usage usage;
    size_t segments;
};

struct pools {
    struct pool *items;
    size_t count, capacity;
};

static int by_pool(const void *first, const void *second) {
    const struct mapped_segment *a = ((const struct pool *)first)->example, *b = ((const struct pool *)second)->example;
    if (a->segment.pool != b->segment.pool) return COMPARE(a->segment.pool, b->segment.pool);
    return a->segment.stream != b->segment.stream ? COMPARE(a->segment.stream, b->segment.stream)
                                                  : COMPARE(a->small, b->small);
}

static struct pools pools_of(const struct segment_map *map) {
    struct pools pools = {0};
    array_each (mapped, &map->segments) *array_push(&pools) = (struct pool){mapped, mapped->usage, 1};
    array_sort(&pools, by_pool);
    size_t kept = 0;
    array_each (pool, &pools) {
        if (!kept || by_pool(pool, &pools.items[kept - 1])) {
            pools.items[kept++] = *pool;
            continue;
        }
        segment_usage_add(&pools.items[kept - 1].usage, &pool->usage);
        pools.items[kept - 1].segments++;
    }
    pools.count = kept;
    return pools;
}

static void put_pool(struct row *row, const struct mapped_segment *mapped) {
    const char *size = mapped->small ? "small" : "large";
    row_text(row, mapped->segment.pool ? phrase_make("private %" PRIu64 " %s", mapped->segment.pool, size).text : size);
    row_integer(row, mapped->segment.stream);
}

static void put_usage(struct row *row, const struct segment_usage *usage) {
    row_integer(row, (int64_t)usage->reserved);
    row_integer(row, (int64_t)usage->allocated);
    row_integer(row, (int64_t)usage->held);
    row_integer(row, (int64_t)usage->largest_free);
    row_integer(row, (int64_t)usage->releasable);
}

static void add_pools(const struct scope *scope, const struct segment_map *map, struct document *document) {
    struct pools pools = pools_of(map);
    array_each (pool, &pools) {
        struct row *row = table_add_row(document_table(document, &pools_table), &scope->origin);
        put_pool(row, pool->example);
        row_integer(row, (int64_t)pool->segments);
        put_usage(row, &pool->usage);
    }
    array_clear(&pools);
}

static void draw(char *cells, const struct segment_map *map, const struct mapped_segment *mapped) {
    static const char letters[] = {[PIECE_USED] = '#', [PIECE_FREE] = '.', [PIECE_HELD] = '~'};
    double scale = MAP_WIDTH / (double)mapped->segment.size;
    for (size_t i = 0; i < mapped->piece_count; i++) {
        const struct piece *piece = &map->pieces.items[mapped->first_piece + i];
        uint64_t offset = piece->address - mapped->segment.address;
        size_t last = (size_t)((double)(offset + piece->size - 1) * scale);
        for (size_t cell = (size_t)(((double)offset + 0.5) * scale); cell <= last && cell < MAP_WIDTH; cell++)
            cells[cell] = !cells[cell] || cells[cell] == letters[piece->state] ? letters[piece->state] : '+';
    }
}

static int most_free_first(const void *first, const void *second) {
    const struct mapped_segment *a = first, *b = second;
    uint64_t free_a = a->usage.reserved - a->usage.allocated, free_b = b->usage.reserved - b->usage.allocated;
    return free_a != free_b ? COMPARE(free_b, free_a) : COMPARE(a->segment.address, b->segment.address);
}

static void add_map(const struct request *request, const struct scope *scope, struct segment_map *map,
                    struct document *document) {
    bool folds = !request_shows_all(request);
    if (folds) array_sort(&map->segments, most_free_first);
    size_t shown = folds ? MINIMUM(map->segments.count, SEGMENTS_SHOWN) : map->segments.count;
    for (size_t i = 0; i < shown; i++) {
        const struct mapped_segment *mapped = &map->segments.items[i];
        struct row *row = table_add_row(document_table(document, &segments_table), &scope->origin);
        char cells[MAP_WIDTH + 1] = "";
        draw(cells, map, mapped);
        row_integer(row, (int64_t)mapped->segment.address);
        put_pool(row, mapped);
        put_usage(row, &mapped->usage);
        row_integer(row, !!(mapped->segment.flags & MEMORY_EXPANDABLE));
        row_text(row, cells);
    }
    if (shown < map->segments.count)
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "Those are the %zu with most room, of %zu segments; --unfold shows all.", shown,
                     map->segments.count);
}

static void add_moment(const struct scope *scope, struct replay *replay, uint64_t position, struct segment_map *map,
                       struct document *document) {
    const struct moment *moment = replay_seek_after(replay, position);
    segment_map_build(map, scope->process, moment, scope->device);
    struct pools pools = pools_of(map);
    array_each (pool, &pools) {
        struct row *row = table_add_row(document_table(document, &history_table), &scope->origin);
        row->key = position;
        row->data_only = pool->usage.reserved < scope->levels->peak_reserved / 20;
        if (catalog_fact(scope->process->catalog, FACT_NO_TIMES))
            row_null(row);
        else
            row_number(row, (double)moment->instant.time / 1e6);
        row_maybe(row, process_knows_phases(scope->process), moment->instant.context.iteration);
        put_pool(row, pool->example);
        put_usage(row, &pool->usage);
        row_integer(row, (int64_t)position);
    }
    array_clear(&pools);
}

/* What was there before recording began is stated a block at a time, and those moments never were. */
static uint64_t first_real_position(struct replay *replay, const struct scope *scope) {
    uint64_t position = scope->range.first;
    const struct moment *moment = replay_seek(replay, position);
    for (const struct step *step;
         (step = replay_next_until(replay, MINIMUM(scope->range.last, position + STATED_GAP)));)
        if (step->event->device == scope->device && step->event->flags & MEMORY_PREEXISTING &&
            (step->kind == STEP_BIRTH || step->event->kind == EVENT_SEGMENT_ADD))
            position = moment->instant.position;
    return position;
}

static void add_history(const struct request *request, const struct scope *scope, struct document *document) {
    size_t most = request_shows_all(request) ? MOMENTS_FOR_DATA : MOMENTS_FOR_PEOPLE;
    size_t rows = scope->survey->iterations.count, count = rows > 2 ? MINIMUM(rows, most) : MOMENTS_FOR_PEOPLE;
    struct replay *replay = replay_create(scope->process);
    struct segment_map map = {0};
    uint64_t first = first_real_position(replay, scope), span = MAXIMUM(scope->survey->end.position, first) - first,
             last = POSITION_END;
    for (size_t i = 0; i < count; i++) {
        uint64_t position = rows > 2 ? scope->levels->iterations.items[(rows - 1) * i / (count - 1)].peak_position
                                     : first + span - span / count * (count - 1 - i);
        position = MAXIMUM(position, first);
        if (position != last) add_moment(scope, replay, last = position, &map, document);
    }
    segment_map_clear(&map);
    replay_close(replay);
}

static void say_caveats(const struct request *request, const struct scope *scope, const struct segment_map *map,
                        struct document *document) {
    bool expandable = false, private = false;
    array_each (mapped, &map->segments) {
        expandable |= mapped->segment.flags & MEMORY_EXPANDABLE;
        private |= mapped->segment.pool != 0;
    }
    if (expandable)
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "Segments are expandable: each shown is a run of mapped pages, which can grow, so a request may "
                     "exceed the largest free block. empty_cache() returns whole free pages, taken to be %u MiB, or %u "
                     "MiB in the small pool.",
                     (unsigned)(allocator_page_size(&map->stated.settings, false) >> 20),
                     (unsigned)(allocator_page_size(&map->stated.settings, true) >> 20));
    if (private)
        document_say(
            document, &scope->origin, SENTENCE_NOTE,
            "A private pool's free blocks serve only its CUDA graph or MemPool. empty_cache() returns them "
            "only once that is deleted, which the trace does not show, so they are not counted as releasable.");
    if (map->usage.held)
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "%s was freed, but record_stream keeps it from reuse until another stream is done with it.",
                     request_size(request, map->usage.held).text);
    if (map->rounded)
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "This file gives requested sizes, so each block's own was inferred by the allocator's rounding.");
    if (map->unplaced)
        document_say(document, &scope->origin, SENTENCE_WARNING,
                     "%s of live blocks lies in no recorded segment, so the map is incomplete.",
                     request_size(request, map->unplaced).text);
}

static void say_no_segments(const struct request *request, const struct scope *scope, struct document *document) {
    const char *how = device_is_cuda(scope->device)
                          ? ": record with memcap, or take a snapshot with torch.cuda.memory._dump_snapshot()"
                          : "";
    if (!device_has_caching_allocator(scope->device))
        document_say(document, &scope->origin, SENTENCE_LEAD, "The CPU has no caching allocator, and so no segments.");
    else if (scope->levels->has_reserved)
        document_say(document, &scope->origin, SENTENCE_LEAD,
                     "%s reserved at most %s, for a peak of %s allocated. This input has only those totals, and no "
                     "segments to map%s.",
                     device_name(scope->device), request_size(request, scope->levels->peak_reserved).text,
                     request_size(request, scope->levels->peak_allocated).text, how);
    else
        document_say(document, &scope->origin, SENTENCE_LEAD, "This input says nothing of what %s reserved%s.",
                     device_name(scope->device), how);
}

static void say_usage(const struct request *request, const struct scope *scope, const struct moment *moment,
                      const struct segment_map *map, struct document *document) {
    const struct segment_usage *usage = &map->usage;
    say_moment(request, scope, moment, document);
    document_say(document, &scope->origin, SENTENCE_TEXT,
                 "The allocator had reserved %s in %zu segment%s, of which %s (%s) was not in use. The largest free "
                 "block was %s, and empty_cache() would have returned %s. Over the run it reserved at most %s.",
                 request_size(request, usage->reserved).text, map->segments.count, text_plural(map->segments.count),
                 request_size(request, usage->reserved - usage->allocated).text,
                 phrase_percent(usage->reserved - usage->allocated, usage->reserved).text,
                 request_size(request, usage->largest_free).text, request_size(request, usage->releasable).text,
                 request_size(request, scope->levels->peak_reserved).text);
}

static bool build_scope(const struct request *request, const struct scope *scope, struct document *document,
                        struct error *error) {
    uint64_t position;
    if (!scope_position(scope, arguments_value(request->arguments, "at"), &position, error)) return false;
    if (!device_has_caching_allocator(scope->device) || !(scope->process->trace->flags & CHUNK_HAS_SEGMENT)) {
        say_no_segments(request, scope, document);
        return true;
    }
    struct replay *replay = replay_open_after(scope->process, position);
    struct segment_map map = {0};
    const struct moment *moment = replay_moment(replay);
    segment_map_build(&map, scope->process, moment, scope->device);
    say_usage(request, scope, moment, &map, document);
    replay_close(replay);
    add_pools(scope, &map, document);
    add_map(request, scope, &map, document);
    add_history(request, scope, document);
    say_caveats(request, scope, &map, document);
    segment_map_clear(&map);
    return true;
}

static const struct option_spec options[] = {AT_OPTION};

const struct report segments_report = {
    .name = "segments",
    .about = "Reserved against allocated memory, and the map of the allocator's segments",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = {&pools_table, &segments_table, &history_table},
    .build_scope = build_scope,
};
