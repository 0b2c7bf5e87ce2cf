#include "formats/import/snapshot_rows.h"

#include "formats/base/buffer.h"
#include "formats/base/text.h"
#include "formats/import/limits.h"
#include "formats/import/pickle.h"
#include "formats/import/places.h"
#include "formats/import/snapshot_words.h"

enum made {
    MADE_TEXT = PICKLE_FIRST_MADE,
    MADE_FRAME,
    MADE_STACK,
    MADE_ROWS,
    MADE_HISTORIES,
    MADE_PAIR,
    MADE_SETTINGS
};
enum { ROWS_RESIDENT_BYTES = 32 << 20, FEW_STRINGS = 1 << 16, HINTS_SHIFT = 32, FREE_REPEATS = 1 << 20 };

struct builder {
    struct snapshot *snapshot;
    struct error *error;
    struct buffer text; /* the latest, which every event may repeat */
    uint32_t text_id;
    uint64_t text_bytes, listed_rows;
    struct map stacks; /* from the hash of a list of frames to 1 + its MADE_STACK */
};

/* A dict's values, by their keys. */
struct fields {
    uint64_t present;
    struct pickle_value values[WORD_active_size];
};

static bool has(const struct fields *fields, enum snapshot_word key) { return fields->present >> key & 1; }

static bool has_as(const struct fields *fields, enum snapshot_word key, uint32_t type) {
    return has(fields, key) && fields->values[key].type == type;
}

static uint64_t field(const struct fields *fields, enum snapshot_word key, uint32_t type) {
    return has_as(fields, key, type) ? fields->values[key].number : 0;
}

static uint64_t integer(const struct fields *fields, enum snapshot_word key) {
    return field(fields, key, PICKLE_INTEGER);
}

static bool make(struct pickle_value *made, uint32_t type, uint64_t number) {
    made->type = type;
    made->number = number;
    return true;
}

static bool past_limit(struct builder *builder, const char *what) {
    return error_set(builder->error, "the snapshot has %s, which is past our limit", what);
}

static bool build_text(void *owner, const char *text, size_t size, struct pickle_value previous,
                       struct pickle_value *made) {
    struct builder *builder = owner;
    struct catalog *words = &builder->snapshot->words;
    /* Metadata can differ for every event. It is kept at first only in case the memo shares it with a name. */
    if (previous.type == MADE_TEXT && previous.number >= WORD_compile_context && previous.number < WORD_alloc &&
        words->strings.count > FEW_STRINGS)
        return true;
    if (!size) return make(made, MADE_TEXT, 0);
    if (size == builder->text.size && !memcmp(text, builder->text.bytes, size))
        return make(made, MADE_TEXT, builder->text_id);
    builder->text.size = 0;
    buffer_append(&builder->text, text, size);
    size_t before = words->strings.count;
    uint32_t id = builder->text_id = catalog_intern_string(words, buffer_text(&builder->text));
    if (words->strings.count != before) builder->text_bytes += size + 32;
    if (builder->text_bytes > LIMIT_DUMP_TEXT_BYTES) return past_limit(builder, "too many different strings");
    return make(made, MADE_TEXT, id);
}

static bool build_stack(struct builder *builder, const struct pickle_value *items, size_t count,
                        struct pickle_value *made) {
    count = MINIMUM(count, LIMIT_STACK_DEPTH);
    /* Two independent products, so that one need not wait for the other. */
    uint64_t first = count, second = 0;
    for (size_t i = 0; i < count; i++) {
        first = (first + items[i].number) * 0x9e3779b97f4a7c15U;
        second = ((second << 7 | second >> 57) ^ items[i].number) * 0xc2b2ae3d27d4eb4fU;
    }
    uint64_t key = first ^ (second << 32 | second >> 32), known = map_get(&builder->stacks, key);
    if (known) return make(made, MADE_STACK, known - 1);

    struct stack_builder stack = {.catalog = builder->snapshot->catalog};
    const struct catalog *words = &builder->snapshot->words;
    for (size_t i = count; i--;) {
        if (items[i].type != MADE_FRAME) continue;
        const struct frame *frame = catalog_frame(words, (uint32_t)items[i].number);
        stack_builder_add(&stack, catalog_string(words, frame->file), catalog_string(words, frame->function),
                          frame->line);
    }
    uint64_t number = stack_builder_finish(&stack) | (uint64_t)stack.hints << HINTS_SHIFT;
    if (stack.first_device) builder->snapshot->first_device = stack.first_device;
    if (stack.catalog->frames.count >= LIMIT_DEFINITIONS || builder->stacks.count >= LIMIT_DEFINITIONS)
        return past_limit(builder, "too many different stacks");
    map_put(&builder->stacks, key, number + 1);
    return make(made, MADE_STACK, number);
}

/* A list of rows holds runs of them, and a list of histories holds each one's list as a run's `first`. */
static bool keep_list(struct builder *builder, const struct pickle_value *items, size_t count, uint32_t type,
                      struct pickle_value *made) {
    struct snapshot *snapshot = builder->snapshot;
    size_t first_run = snapshot->runs.count;
    for (size_t i = 0; i < count; i++) {
        if (type == MADE_HISTORIES) {
            *array_push(&snapshot->runs) = (struct snapshot_run){items[i].type == MADE_ROWS ? items[i].number : 0};
        } else if (items[i].type == PICKLE_ROW) {
            *array_push(&snapshot->runs) = (struct snapshot_run){items[i].number, items[i].count};
            builder->listed_rows += items[i].count;
        }
    }
    if (snapshot->runs.count > LIMIT_DUMP_HELD_VALUES) return past_limit(builder, "too many lists");
    if (builder->listed_rows > FREE_REPEATS + LIMIT_DUMP_REPEATS * snapshot->rows.count)
        return past_limit(builder, "the same events over and over");
    *array_push(&snapshot->lists) = (struct snapshot_list){first_run, snapshot->runs.count - first_run};
    return make(made, type, snapshot->lists.count - 1);
}

static bool build_list(void *owner, const struct pickle_value *items, size_t count, struct pickle_value *made) {
    if (!count) return make(made, MADE_ROWS, 0);
    if (count == 2 && items[0].type == PICKLE_INTEGER && items[1].type == PICKLE_INTEGER)
        return make(made, MADE_PAIR, (items[0].number & 0xffffff) << 32 | (uint32_t)items[1].number);
    for (size_t i = 0; i < count; i++) {
        if (items[i].type == MADE_FRAME) return build_stack(owner, items, count, made);
        if (items[i].type == PICKLE_ROW) return keep_list(owner, items, count, MADE_ROWS, made);
        if (items[i].type == MADE_ROWS && items[i].number) return keep_list(owner, items, count, MADE_HISTORIES, made);
    }
    return true;
}

static void count_unknown(struct snapshot *snapshot, uint64_t word) {
    map_put(&snapshot->unknown, word, map_get(&snapshot->unknown, word) + 1);
}

static enum snapshot_kind kind_of_action(struct snapshot *snapshot, uint64_t action) {
    switch (action) {
    case WORD_alloc: return SNAPSHOT_ALLOCATE;
    case WORD_free_requested: return SNAPSHOT_FREE_REQUESTED;
    case WORD_free:
    case WORD_free_completed: return SNAPSHOT_FREE;
    case WORD_segment_alloc:
    case WORD_segment_map: return SNAPSHOT_SEGMENT_ADD;
    case WORD_segment_free:
    case WORD_segment_unmap: return SNAPSHOT_SEGMENT_REMOVE;
    case WORD_oom: return SNAPSHOT_OUT_OF_MEMORY;
    case WORD_snapshot: /* its size is a running total, and no allocation */
    case WORD_annotate: return SNAPSHOT_IGNORED;
    default: count_unknown(snapshot, action); return SNAPSHOT_IGNORED;
    }
}

static bool is_size(const struct fields *fields, enum snapshot_word key) {
    return has_as(fields, key, PICKLE_INTEGER) && fields->values[key].number >> 56 == 0;
}

/* Our own exports name one, and so does PyTorch's profile_plot(). */
static uint64_t category_of(const struct snapshot *snapshot, const struct fields *fields) {
    if (!has(fields, WORD_category)) return 0;
    const char *name = catalog_string(&snapshot->words, field(fields, WORD_category, MADE_TEXT));
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (text_starts_with(name, category_name(category))) return category + 1;
    return 0;
}

static void describe_event(struct snapshot *snapshot, const struct fields *fields, struct snapshot_row *row) {
    uint64_t action = field(fields, WORD_action, MADE_TEXT);
    row->kind = kind_of_action(snapshot, action);
    row->address = integer(fields, WORD_addr);
    row->pool = row->kind == SNAPSHOT_ALLOCATE ? category_of(snapshot, fields) : field(fields, WORD_pool_id, MADE_PAIR);
    if (action == WORD_segment_map || action == WORD_segment_unmap) row->flags |= SNAPSHOT_EXPANDABLE;
    if (row->kind == SNAPSHOT_OUT_OF_MEMORY) {
        row->device_free = integer(fields, WORD_device_free);
        if (is_size(fields, WORD_device_free)) row->flags |= SNAPSHOT_HAS_DEVICE_FREE;
    } else if (row->kind && (!has_as(fields, WORD_addr, PICKLE_INTEGER) || !is_size(fields, WORD_size))) {
        row->kind = SNAPSHOT_IGNORED;
        snapshot->malformed++;
    }
}

static void describe_segment(const struct fields *fields, struct snapshot_row *row) {
    row->kind = SNAPSHOT_SEGMENT;
    row->size = integer(fields, WORD_total_size);
    row->blocks = field(fields, WORD_blocks, MADE_ROWS);
    row->pool = field(fields, WORD_segment_pool_id, MADE_PAIR);
    if (integer(fields, WORD_is_expandable)) row->flags |= SNAPSHOT_EXPANDABLE;
}

static void describe_block(struct snapshot *snapshot, const struct fields *fields, struct snapshot_row *row) {
    uint64_t state = field(fields, WORD_state, MADE_TEXT);
    row->kind = SNAPSHOT_BLOCK;
    row->category = category_of(snapshot, fields);
    row->requested = is_size(fields, WORD_requested_size) ? integer(fields, WORD_requested_size) : row->size;
    if (state == WORD_active_allocated) row->flags |= SNAPSHOT_ACTIVE;
    if (state == WORD_active_pending_free || state == WORD_active_awaiting_free) row->flags |= SNAPSHOT_PENDING;
    /* PyTorch 2.0 keeps the stack and the requested size in a list of what last lay there. */
    struct snapshot_walk walk = snapshot_walk_start(snapshot, field(fields, WORD_history, MADE_ROWS));
    struct snapshot_row latest;
    if (!snapshot_walk_next(snapshot, &walk, &latest) || latest.kind != SNAPSHOT_BLOCK_HISTORY) return;
    if (!has(fields, WORD_requested_size)) row->requested = latest.size;
    row->stack = latest.stack;
    row->hints = latest.hints;
}

static bool build_row(struct snapshot *snapshot, const struct fields *fields, struct pickle_value *made) {
    uint64_t stack = field(fields, WORD_frames, MADE_STACK);
    struct snapshot_row row = {.address = integer(fields, WORD_address),
                               .size = integer(fields, WORD_size),
                               .stream = integer(fields, WORD_stream),
                               .time = integer(fields, WORD_time_us),
                               .stack = (uint32_t)stack,
                               .hints = (uint8_t)(stack >> HINTS_SHIFT),
                               .device = (uint8_t)MINIMUM(integer(fields, WORD_device), UINT8_MAX)};
    if ((int64_t)row.time > 0) row.flags = SNAPSHOT_TIMED;
    if (has(fields, WORD_action)) {
        describe_event(snapshot, fields, &row);
    } else if (is_size(fields, WORD_total_size) && has(fields, WORD_address)) {
        describe_segment(fields, &row);
    } else if (has(fields, WORD_state) && is_size(fields, WORD_size)) {
        describe_block(snapshot, fields, &row);
    } else if (is_size(fields, WORD_real_size)) {
        row.kind = SNAPSHOT_BLOCK_HISTORY;
        row.size = integer(fields, WORD_real_size);
    } else if (has(fields, WORD_stage) && has(fields, WORD_name)) {
        row.kind = SNAPSHOT_ANNOTATION;
        row.name = field(fields, WORD_name, MADE_TEXT);
        if (field(fields, WORD_stage, MADE_TEXT) == WORD_START) row.flags |= SNAPSHOT_STARTS;
    } else {
        return false;
    }
    make(made, PICKLE_ROW, snapshot->rows.count);
    *(struct snapshot_row *)spool_write(&snapshot->rows, snapshot->rows.count) = row;
    return true;
}

static void take_whole(struct snapshot *snapshot, const struct fields *fields) {
    snapshot->found = true;
    unsigned device; /* our own exports name it */
    if (device_parse(catalog_string(&snapshot->words, field(fields, WORD_device_type, MADE_TEXT)), &device) &&
        device_is_accelerator(device))
        snapshot->first_device = (uint8_t)(device - device_index(device));
    snapshot->segments = field(fields, WORD_segments, MADE_ROWS);
    snapshot->annotations = field(fields, WORD_external_annotations, MADE_ROWS);
    snapshot->settings = (uint32_t)field(fields, WORD_allocator_settings, MADE_SETTINGS);
    const struct snapshot_list *list = &snapshot->lists.items[field(fields, WORD_device_traces, MADE_HISTORIES)];
    array_resize(&snapshot->histories, list->run_count);
    for (size_t i = 0; i < list->run_count; i++)
        snapshot->histories.items[i] = snapshot->runs.items[list->first_run + i].first;
}

static uint64_t settings_of(struct snapshot *snapshot, const struct fields *fields) {
    snapshot->has_brief_settings |= has(fields, WORD_PYTORCH_ALLOC_CONF) && !has(fields, WORD_max_split_size);
    uint64_t text = MAXIMUM(field(fields, WORD_PYTORCH_ALLOC_CONF, MADE_TEXT),
                            field(fields, WORD_PYTORCH_CUDA_ALLOC_CONF, MADE_TEXT));
    if (text || !integer(fields, WORD_expandable_segments)) return text;
    return catalog_intern_string(&snapshot->words, "expandable_segments:True");
}

static bool build_dict(void *owner, const struct pickle_value *items, size_t count, struct pickle_value *made) {
    struct builder *builder = owner;
    struct snapshot *snapshot = builder->snapshot;
    struct fields fields;
    fields.present = 0;
    bool has_unknown = false;
    for (size_t i = 0; i < count; i += 2) {
        if (items[i].type != MADE_TEXT) continue;
        has_unknown |= items[i].number >= WORD_alloc;
        if (items[i].number >= WORD_active_size) continue;
        fields.present |= (uint64_t)1 << items[i].number;
        fields.values[items[i].number] = items[i + 1];
    }
    if (has(&fields, WORD_filename)) {
        struct frame frame = {0, field(&fields, WORD_filename, MADE_TEXT), field(&fields, WORD_name, MADE_TEXT),
                              integer(&fields, WORD_line) <= INT32_MAX ? integer(&fields, WORD_line) : 0};
        make(made, MADE_FRAME, catalog_intern_frame(&snapshot->words, frame));
        if (!made->number) return past_limit(builder, "too many different frames");
    } else if (has_as(&fields, WORD_segments, MADE_ROWS) || has(&fields, WORD_device_traces)) {
        take_whole(snapshot, &fields);
    } else if (!build_row(snapshot, &fields, made)) {
        return make(made, MADE_SETTINGS, settings_of(snapshot, &fields));
    }
    for (size_t i = 0; has_unknown && i < count; i += 2)
        if (items[i].type == MADE_TEXT && items[i].number >= WORD_alloc) count_unknown(snapshot, items[i].number);
    return true;
}

/* The oldest releases, and torch.cuda.memory_snapshot(), give the segments alone. */
static void take_bare_list(struct snapshot *snapshot, uint64_t list) {
    struct snapshot_walk walk = snapshot_walk_start(snapshot, list);
    struct snapshot_row first;
    snapshot->found = !snapshot_walk_next(snapshot, &walk, &first) || first.kind == SNAPSHOT_SEGMENT;
    snapshot->segments = list;
}

/* XPU's snapshots have only two settings, and for a stream the address of a queue, where CUDA's default is 0. */
static unsigned first_device_by_form(struct snapshot *snapshot) {
    struct snapshot_walk walk = snapshot_walk_start(snapshot, snapshot->segments);
    bool is_xpu = snapshot->has_brief_settings && walk.run != walk.end_run;
    for (struct snapshot_row row; is_xpu && snapshot_walk_next(snapshot, &walk, &row);) is_xpu = row.stream;
    return is_xpu ? DEVICE_FIRST_XPU : DEVICE_FIRST_CUDA;
}

bool snapshot_read(struct snapshot *snapshot, struct source *source, struct catalog *catalog, struct error *error) {
#define SNAPSHOT_WORD_TEXT(word) #word,
    static const char *const words[] = {SNAPSHOT_WORDS(SNAPSHOT_WORD_TEXT)};
    *snapshot = (struct snapshot){.catalog = catalog};
    spool_init(&snapshot->rows, sizeof(struct snapshot_row), ROWS_RESIDENT_BYTES);
    array_resize(&snapshot->lists, 1);
    for (size_t i = 0; i < COUNT_OF(words); i++) catalog_intern_string(&snapshot->words, words[i]);

    struct builder builder = {.snapshot = snapshot, .error = error};
    struct pickle_value whole;
    bool done =
        pickle_read(source, &(struct pickle_builder){build_text, build_list, build_dict, &builder}, &whole, error);
    buffer_clear(&builder.text);
    map_clear(&builder.stacks);
    if (!done) return false;
    if (!snapshot->found && whole.type == MADE_ROWS) take_bare_list(snapshot, whole.number);
    if (!snapshot->first_device) snapshot->first_device = (uint8_t)first_device_by_form(snapshot);
    return snapshot->found || error_set(error, "it is a pickle, but no memory snapshot: it has no 'segments'; "
                                               "write one with torch.cuda.memory._dump_snapshot()");
}

void snapshot_clear(struct snapshot *snapshot) {
    catalog_clear(&snapshot->words);
    spool_clear(&snapshot->rows);
    array_clear(&snapshot->runs);
    array_clear(&snapshot->lists);
    array_clear(&snapshot->histories);
    map_clear(&snapshot->unknown);
}
