#include "formats/import/snapshot_start.h"

#include "formats/base/limits.h"

enum presence { ABSENT, LIVE, FREED, REQUESTED /* only a request to free it has been seen */ };
enum { CUBLAS_WORKSPACE_BYTES = 8519680, FEW_REQUESTS = 16 /* so many may all be waiting for other streams */ };

/* What one device's history does to its addresses. */
struct survey {
    struct map presence;
    ARRAY(struct snapshot_row) orphans; /* frees of blocks that are older than the history */
    ARRAY(struct snapshot_row) segment_changes;
};

struct event snapshot_event(struct snapshot_import *import, unsigned device, const struct snapshot_row *row) {
    uint64_t stream = row->stream ? map_get(&import->streams, row->stream) : 0;
    if (row->stream && !stream && import->streams.count < LIMIT_THREADS)
        map_put(&import->streams, row->stream, stream = import->streams.count + 1);
    return (struct event){.device = (uint8_t)(import->snapshot.first_device + device),
                          .stack = row->stack,
                          .stream = (uint32_t)stream,
                          .address = row->address,
                          .size = row->size};
}

struct place snapshot_place(struct snapshot_import *import, const struct snapshot_row *row) {
    struct place place = places_find(&import->places, row->stack);
    /* Where only Python is recorded, autograd's own threads are the ones that show no stack. */
    bool lacks_stack = !row->stack && !row->hints && import->has_stacks;
    if (row->hints & PLACE_HINT_BACKWARD || lacks_stack) place.phase = PLACE_BACKWARD;
    return place;
}

enum category snapshot_category(const struct snapshot_import *import, const struct snapshot_row *row,
                                struct place place) {
    if (row->category) return (enum category)(row->category - 1);
    /* Where anything trains, a parameter shows by a gradient of its size. */
    if (place.may_be_data && import->backward_passes && !map_get(&import->backward_sizes, row->size))
        return CATEGORY_COUNT;
    bool is_workspace = row->hints & PLACE_HINT_WORKSPACE || (!row->hints && row->size == CUBLAS_WORKSPACE_BYTES);
    return is_workspace ? CATEGORY_WORKSPACE : place.category;
}

void snapshot_restate_block(struct snapshot_import *import, const struct snapshot_row *block, uint16_t flags) {
    struct place place = places_find(&import->places, block->stack);
    enum category category = snapshot_category(import, block, place);
    if (category == CATEGORY_COUNT && place.phase == PLACE_FORWARD) category = CATEGORY_ACTIVATION;
    if (category == CATEGORY_COUNT && place.phase == PLACE_BACKWARD) category = CATEGORY_GRADIENT;
    if (category == CATEGORY_COUNT && place.phase == PLACE_OPTIMIZER) category = CATEGORY_OPTIMIZER;
    struct event event = snapshot_event(import, block->device, block);
    event.flags = flags;
    event.memory.requested = block->size;
    import->older_bytes += block->size;
    place.category = category;
    inference_allocate(&import->inference, event, place, place.module);
}

static struct snapshot_walk history_of(const struct snapshot *snapshot, unsigned device) {
    return snapshot_walk_start(snapshot, device < snapshot->histories.count ? snapshot->histories.items[device] : 0);
}

/* How a history was recorded shows in its first events, so this seldom reads far. */
static void survey_settings(struct snapshot_import *import, unsigned device) {
    struct snapshot_walk walk = history_of(&import->snapshot, device);
    uint64_t requests = 0;
    bool completes = false;
    for (struct snapshot_row row;
         !(completes && import->has_stacks) && snapshot_walk_next(&import->snapshot, &walk, &row);) {
        import->has_stacks |= row.kind == SNAPSHOT_ALLOCATE && row.stack;
        requests += row.kind == SNAPSHOT_FREE_REQUESTED;
        completes |= row.kind == SNAPSHOT_FREE;
    }
    import->frees_on_request[device] = requests > FEW_REQUESTS && !completes;
}

static void survey_phase(struct snapshot_import *import, const struct snapshot_row *row, enum place_phase *latest) {
    enum place_phase phase = snapshot_place(import, row).phase;
    if (phase == PLACE_BACKWARD && import->backward_sizes.count < LIMIT_LIVE_BLOCKS)
        map_put(&import->backward_sizes, row->size, 1);
    if (phase == PLACE_UNKNOWN || phase == *latest) return;
    *latest = phase;
    import->backward_passes += phase == PLACE_BACKWARD;
}

static void survey_block(struct snapshot_import *import, struct survey *survey, const struct snapshot_row *row) {
    if (row->kind == SNAPSHOT_FREE_REQUESTED) {
        if (!map_get(&survey->presence, row->address)) map_put(&survey->presence, row->address, REQUESTED);
        return;
    }
    uint64_t before = map_put(&survey->presence, row->address, row->kind == SNAPSHOT_ALLOCATE ? LIVE : FREED);
    if (row->kind == SNAPSHOT_FREE && (before == ABSENT || before == REQUESTED))
        *array_push(&survey->orphans) = *row;
    else
        import->contradictions += before == (row->kind == SNAPSHOT_ALLOCATE ? LIVE : FREED);
}

static bool survey_history(struct snapshot_import *import, unsigned device, struct survey *survey) {
    struct snapshot_walk walk = history_of(&import->snapshot, device);
    enum place_phase phase = PLACE_UNKNOWN;
    for (struct snapshot_row row; snapshot_walk_next(&import->snapshot, &walk, &row);) {
        if (!row.kind || row.kind > SNAPSHOT_OUT_OF_MEMORY) continue;
        import->event_count++;
        if (row.kind == SNAPSHOT_FREE_REQUESTED && import->frees_on_request[device]) row.kind = SNAPSHOT_FREE;
        if (row.flags & SNAPSHOT_TIMED && (!import->first_time || row.time < import->first_time))
            import->first_time = row.time;
        if (row.kind == SNAPSHOT_ALLOCATE) survey_phase(import, &row, &phase);
        if (row.kind == SNAPSHOT_ALLOCATE) import->born_bytes += row.size;
        if (row.kind <= SNAPSHOT_FREE)
            survey_block(import, survey, &row);
        else if (row.kind == SNAPSHOT_OUT_OF_MEMORY)
            import->has_failure = true;
        else
            *array_push(&survey->segment_changes) = row;
        if (survey->presence.count > LIMIT_LIVE_BLOCKS || survey->segment_changes.count > LIMIT_LIVE_BLOCKS)
            return false;
    }
    return true;
}

static void take_block(struct snapshot_import *import, struct survey *survey, struct snapshot_row block) {
    uint64_t presence = map_get(&survey->presence, block.address);
    block.size = block.requested;
    if (presence == LIVE) return;
    /* As in PyTorch's viewer, a block that was freed before the history does not count while it waits. */
    if (block.flags & SNAPSHOT_PENDING && presence == ABSENT) import->pending_bytes += block.size;
    if (!(block.flags & SNAPSHOT_ACTIVE) && !(block.flags & SNAPSHOT_PENDING && presence == REQUESTED)) return;
    if (presence == FREED)
        *array_push(&import->latecomers) = block;
    else
        snapshot_restate_block(import, &block, MEMORY_PREEXISTING);
}

static void write_blocks(struct snapshot_import *import, unsigned device, struct survey *survey) {
    struct snapshot *snapshot = &import->snapshot;
    struct snapshot_walk segments = snapshot_walk_start(snapshot, snapshot->segments);
    for (struct snapshot_row segment; snapshot_walk_next(snapshot, &segments, &segment);) {
        if (segment.kind != SNAPSHOT_SEGMENT || segment.device != device) continue;
        struct snapshot_walk blocks = snapshot_walk_start(snapshot, segment.blocks);
        uint64_t next = segment.address; /* older releases give blocks no address */
        for (struct snapshot_row block; snapshot_walk_next(snapshot, &blocks, &block);
             next = block.address + block.size) {
            if (!block.address) block.address = next;
            block.device = segment.device;
            block.stream = segment.stream;
            if (block.kind == SNAPSHOT_BLOCK) take_block(import, survey, block);
        }
    }
    array_each (orphan, &survey->orphans) {
        /* Its stack is where it was freed, and says nothing of where it came from. */
        struct snapshot_row block = {
            .address = orphan->address, .size = orphan->size, .stream = orphan->stream, .device = (uint8_t)device};
        snapshot_restate_block(import, &block, MEMORY_PREEXISTING);
    }
}

static void apply_segment(struct snapshot_import *import, struct segment_set *set, unsigned device,
                          const struct snapshot_row *row, enum event_kind kind) {
    struct event event = snapshot_event(import, device, row);
    event.kind = kind;
    event.flags = row->flags & SNAPSHOT_EXPANDABLE ? MEMORY_EXPANDABLE : 0;
    event.segment.pool = row->pool;
    segment_set_apply(set, &event);
}

static void write_segments(struct snapshot_import *import, unsigned device, const struct survey *survey) {
    struct segment_set set = {0};
    struct snapshot_walk walk = snapshot_walk_start(&import->snapshot, import->snapshot.segments);
    for (struct snapshot_row row; snapshot_walk_next(&import->snapshot, &walk, &row);)
        if (row.kind == SNAPSHOT_SEGMENT && row.device == device)
            apply_segment(import, &set, device, &row, EVENT_SEGMENT_ADD);
    for (size_t i = survey->segment_changes.count; i--;) {
        const struct snapshot_row *undone = &survey->segment_changes.items[i];
        apply_segment(import, &set, device, undone,
                      undone->kind == SNAPSHOT_SEGMENT_ADD ? EVENT_SEGMENT_REMOVE : EVENT_SEGMENT_ADD);
    }
    array_each (segment, &set) {
        inference_emit(&import->inference, (struct event){.kind = EVENT_SEGMENT_ADD,
                                                          .device = segment->device,
                                                          .stream = segment->stream,
                                                          .flags = segment->flags | MEMORY_PREEXISTING,
                                                          .address = segment->address,
                                                          .size = segment->size,
                                                          .segment.pool = segment->pool});
    }
    array_clear(&set);
}

/* Whether they are within the limit. Segments can share one list of blocks through the memo, so rows are no guide. */
static bool count_blocks(struct snapshot *snapshot, bool *used) {
    uint64_t count = 0;
    struct snapshot_walk walk = snapshot_walk_start(snapshot, snapshot->segments);
    for (struct snapshot_row row; count <= LIMIT_LIVE_BLOCKS && snapshot_walk_next(snapshot, &walk, &row); count++) {
        if (row.kind != SNAPSHOT_SEGMENT) continue;
        used[MINIMUM(row.device, SNAPSHOT_DEVICES)] = true;
        struct snapshot_walk blocks = snapshot_walk_start(snapshot, row.blocks);
        for (; blocks.run < blocks.end_run; blocks.run++) count += snapshot->runs.items[blocks.run].count;
    }
    for (size_t device = 0; device < snapshot->histories.count; device++)
        if (snapshot->histories.items[device]) used[MINIMUM(device, SNAPSHOT_DEVICES)] = true;
    return count <= LIMIT_LIVE_BLOCKS;
}

bool snapshot_start(struct snapshot_import *import, struct error *error) {
    bool used[SNAPSHOT_DEVICES + 1] = {0}, done = count_blocks(&import->snapshot, used);
    unsigned first = import->snapshot.first_device, count = device_type_count(first);
    if (memchr(used + count, true, sizeof used - count))
        return error_set(error, "the snapshot has a device beyond %s, which is past our limit",
                         device_name(first + count - 1));
    for (unsigned device = 0; device < SNAPSHOT_DEVICES; device++) survey_settings(import, device);
    for (unsigned device = 0; done && device < SNAPSHOT_DEVICES; device++) {
        struct survey survey = {0};
        if (used[device] && (done = survey_history(import, device, &survey))) {
            write_segments(import, device, &survey);
            write_blocks(import, device, &survey);
        }
        map_clear(&survey.presence);
        array_clear(&survey.orphans);
        array_clear(&survey.segment_changes);
    }
    return done ||
           error_set(error, "the snapshot has blocks at over %d addresses, which is past our limit", LIMIT_LIVE_BLOCKS);
}
