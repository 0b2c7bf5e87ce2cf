/* The allocator's segments at the cursor, each with a map of its used and free pieces. */
#include "tui/views/view.h"

#include "analyze/allocator/segment_map.h"
#include "formats/base/text.h"

#include <inttypes.h>
#include <math.h>

enum { LEAST_HEIGHT_FOR_OVERVIEW = 14 };

static const struct column columns[] = {
    {"reserved", COLUMN_BYTES, "The segment's size"},
    {"free", COLUMN_BYTES, "The part of it that no live block holds"},
    {"largest_free", COLUMN_BYTES, "Its largest free piece"},
    {"allocated", COLUMN_BYTES, "The part that live blocks hold", COLUMN_MINOR},
    {"blocks", COLUMN_INTEGER, "How many those are", COLUMN_MINOR},
    {"pool", COLUMN_TEXT, "small, large, or the number of a private pool", COLUMN_MINOR},
    {"stream", COLUMN_INTEGER, "The stream whose requests it serves", COLUMN_MINOR | COLUMN_HIDE_EMPTY},
    {"address", COLUMN_TEXT, "Where it starts", COLUMN_MINOR},
};

static const struct table_spec table = {"segments", NULL, COLUMNS(columns), TABLE_OF_DEVICES};

static const struct mapped_segment *segment_at(const struct segment_map *map, uint64_t address) {
    array_each (segment, &map->segments) {
        if (segment->segment.address == address) return segment;
    }
    return NULL;
}

static void add_row(const struct scene *scene, struct pane *pane, const struct mapped_segment *mapped) {
    const struct segment_map *map = pane->state;
    const struct segment *segment = &mapped->segment;
    struct origin origin = scene_origin(scene);
    struct row *row = table_add_row(document_table(&pane->document, &table), &origin);
    int64_t blocks = 0;
    for (size_t i = 0; i < mapped->piece_count; i++)
        blocks += map->pieces.items[mapped->first_piece + i].state == PIECE_USED;
    row->key = segment->address;
    row_integer(row, (int64_t)mapped->usage.reserved);
    row_integer(row, (int64_t)(mapped->usage.reserved - mapped->usage.allocated));
    row_integer(row, (int64_t)mapped->usage.largest_free);
    row_integer(row, (int64_t)mapped->usage.allocated);
    row_integer(row, blocks);
    char text[64];
    int length = snprintf(text, sizeof text, "%s%s", mapped->small ? "small" : "large",
                          segment->flags & MEMORY_EXPANDABLE ? ", expandable" : "");
    if (segment->pool) snprintf(text + length, sizeof text - (size_t)length, ", private %" PRIu64, segment->pool);
    row_text(row, text);
    row_integer(row, segment->stream);
    snprintf(text, sizeof text, "0x%" PRIx64, segment->address);
    row_text(row, text);
}

/* Lays pieces end to end, a cell at a time. */
struct walk {
    const struct piece *next, *end;
    double into; /* bytes of `next` that are behind us */
};

/* A small block in a free stretch is what pins a segment, so it is never rounded away. */
static void draw_cell(struct pen *pen, struct walk *walk, double bytes, bool highlighted) {
    double parts[CATEGORY_COUNT] = {0}, used = 0;
    enum category main = CATEGORY_OTHER;
    for (double left = bytes; left >= 0.5 && walk->next < walk->end;) {
        const struct piece *piece = walk->next;
        double part = fmin(left, (double)piece->size - walk->into);
        if (piece->state == PIECE_USED) {
            used += part;
            if ((parts[piece->category] += part) > parts[main]) main = piece->category;
        }
        left -= part;
        walk->into += part;
        if (walk->into > (double)piece->size - 0.5) *walk = (struct walk){piece + 1, walk->end};
    }
    const char *shape = !used                                           ? glyph("·", ".")
                        : used < bytes / 8                              ? glyph("▏", "|")
                        : used < bytes * 0.6 && category_is_solid(main) ? "▄"
                        : category_is_solid(main)                       ? "▇"
                                                                        : category_glyph(main);
    pen_repeat(pen, highlighted ? STYLE_SELECTED : used ? category_style(main) : STYLE_FAINT, shape, 1);
}

static void paint(struct pen *pen, int width, const struct row *row, const void *context) {
    const struct segment_map *map = context;
    const struct mapped_segment *segment = segment_at(map, row->key);
    const struct piece *first = &map->pieces.items[segment->first_piece];
    struct walk walk = {first, first + segment->piece_count};
    for (int cell = 0; cell < width; cell++) draw_cell(pen, &walk, (double)segment->segment.size / width, false);
}

static void update(struct scene *scene, struct pane *pane) {
    struct subject *subject = &scene->subject;
    struct segment_map *map = pane->state;
    if (!pane_renew(pane, scene, FOLLOWS_CURSOR, 0)) return;
    segment_map_build(map, subject->process, subject_cursor(subject)->moment, subject->device);
    array_each (segment, &map->segments) add_row(scene, pane, segment);
    if (!pane->sheet.sort_name) pane->sheet.sort_name = "free";
    pane->sheet.bar_name = "reserved";
    pane->sheet.paint = paint;
    pane->sheet.context = map;
    sheet_show(&pane->sheet, document_find(&pane->document, table.name));
}

static void draw_totals(const struct scene *scene, const struct segment_map *map, struct area *area) {
    const struct request *request = &scene->request;
    const struct segment_usage *usage = &map->usage;
    struct pager words = {0};
    struct buffer text = {0};
    buffer_print(&text,
                 "%s reserved in %zu segment%s, %s free. The largest free block is %s; empty_cache() would return %s.",
                 request_size(request, usage->reserved).text, map->segments.count, text_plural(map->segments.count),
                 request_size(request, usage->reserved - usage->allocated).text,
                 request_size(request, usage->largest_free).text, request_size(request, usage->releasable).text);
    if (map->rounded) buffer_print(&text, " Block sizes are inferred.");
    if (map->unplaced) buffer_print(&text, " %s lies in no known segment.", request_size(request, map->unplaced).text);
    pager_paragraph(&words, STYLE_PLAIN, area->width, buffer_text(&text));
    pager_draw(&words, area_take_top(area, (int)words.lines.count));
    pager_empty(&words);
    buffer_clear(&text);
}

/* All of the reserved memory to one scale, in order of address. */
static void draw_overview(const struct segment_map *map, const struct row *selected, struct area area) {
    area_take_left(&area, 1);
    area_take_right(&area, 1);
    if (!area.width || !area.height) return;
    double bytes = (double)map->usage.reserved / (area.width * area.height), start = 0;
    const struct mapped_segment *chosen = segment_at(map, selected->key);
    for (const struct mapped_segment *segment = map->segments.items; segment < chosen; segment++)
        start += (double)segment->segment.size;
    struct walk walk = {map->pieces.items, map->pieces.items + map->pieces.count};
    for (int row = 0, cell = 0; row < area.height; row++)
        for (struct pen pen = pen_at(area, row); pen_room(&pen); cell++)
            draw_cell(&pen, &walk, bytes,
                      (cell + 1) * bytes > start && cell * bytes < start + (double)chosen->segment.size);
}

static void draw(struct scene *scene, struct pane *pane, struct area area) {
    const struct subject *subject = &scene->subject;
    scene_draw_strip(scene, &area);
    if (!pane->sheet.table) {
        draw_notice(area, !device_has_caching_allocator(subject->device)
                              ? "The CPU has no caching allocator, and so no segments."
                          : subject->process->trace->flags & CHUNK_HAS_SEGMENT
                              ? "The allocator holds no segment at the cursor."
                              : "This file has no segments. A trace from memcap has them, and so does a snapshot from "
                                "torch.cuda.memory._dump_snapshot().");
        return;
    }
    draw_totals(scene, pane->state, &area);
    if (area.height >= LEAST_HEIGHT_FOR_OVERVIEW)
        draw_overview(pane->state, sheet_selected(&pane->sheet), area_take_top(&area, area.height / 5));
    sheet_draw(&pane->sheet, area, scene->request.render.unit);
}

static bool act(struct scene *scene, struct pane *pane, enum key_action action) {
    const struct row *row = sheet_selected(&pane->sheet);
    if (!row || (action != ACTION_OPEN && action != ACTION_BLOCKS)) return false;
    scene->focus = (struct focus){.address = row->key, .size = segment_at(pane->state, row->key)->segment.size};
    scene->next_view = &live_view;
    return true;
}

static void clear(struct pane *pane) { segment_map_clear(pane->state); }

const struct view segments_view = {
    .name = "Segments",
    .hints = {ACTION_OPEN, ACTION_SORT, ACTION_LEFT, ACTION_FAILURE, ACTION_PEAK, ACTION_SAVE},
    .state_size = sizeof(struct segment_map),
    .update = update,
    .draw = draw,
    .act = act,
    .clear = clear,
};
