#include "analyze/export/copy.h"

#include "formats/event/facts.h"
#include "formats/state/keyframe.h"
#include "formats/trace/cursor.h"

enum { FEWEST_SAMPLES = 64 };

struct copier {
    struct copy *copy;
    const struct process *process;
    struct trace_writer *writer;
    struct trace_stream *stream;
    struct tracker *skipped; /* follows the events that lead up to a part; NULL once the stream has caught up */
    struct error *error;
};

struct process_list copy_everyone(const struct run *run) {
    struct process_list list = {0};
    array_each (process, &run->processes) *array_push(&list) = *process;
    array_each (process, &run->helpers) *array_push(&list) = *process;
    return list;
}

static uint64_t position_of(const struct copier *copier) { return trace_stream_tracker(copier->stream)->position; }

static bool is_too_large(const struct copier *copier) {
    return copier->copy->most_bytes && trace_writer_size(copier->writer) > copier->copy->most_bytes;
}

static void follow_from(struct copier *copier, uint64_t position) {
    tracker_destroy(copier->skipped);
    copier->skipped = tracker_create(trace_process_rule(copier->process->trace), NULL);
    keyframe_restore_begin(copier->skipped, position);
}

static void put(struct copier *copier, struct event event) {
    const struct copy_editor *editor = copier->copy->editor;
    if (editor) editor->edit_event(editor->owner, &event);
    trace_stream_event(copier->stream, &event);
}

static void catch_up(struct copier *copier) {
    keyframe_restore_end(copier->skipped);
    if (copier->skipped->position && copier->skipped->position >= position_of(copier))
        trace_stream_resume(copier->stream, copier->skipped, copier->process->trace->flags);
    struct copy_loss *loss = copier->copy->losses.count ? array_last(&copier->copy->losses) : NULL;
    if (loss && loss->to_time == UINT64_MAX) loss->to_time = copier->skipped->time;
    tracker_destroy(copier->skipped);
    copier->skipped = NULL;
}

static void note_loss(struct copier *copier, uint64_t events) {
    uint64_t time = trace_stream_tracker(copier->stream)->time;
    *array_push(&copier->copy->losses) = (struct copy_loss){events, time, UINT64_MAX};
    put(copier, (struct event){.kind = EVENT_LOST, .time = time, .size = events});
}

static bool take_batch(struct copier *copier, const struct event_batch *batch, struct range range) {
    const struct copy_editor *editor = copier->copy->editor;
    if (batch->lost && (batch->position > range.first || !batch->count || !copier->skipped))
        note_loss(copier, batch->lost);
    if (batch->restart) follow_from(copier, batch->position);
    if (!batch->restated && copier->skipped) keyframe_restore_end(copier->skipped);
    for (size_t i = 0; i < batch->count && (batch->restated || batch->position + i <= range.last); i++) {
        struct event event = batch->events[i];
        if (!batch->restated && batch->position + i >= range.first) {
            if (copier->skipped) catch_up(copier);
            put(copier, event);
            copier->copy->kept_events++;
        } else if (copier->skipped) {
            if (editor) editor->edit_event(editor->owner, &event);
            if (!tracker_apply(copier->skipped, &event, copier->error)) return false;
        }
    }
    return progress_advance(copier->copy->progress, batch->count) || error_set(copier->error, "cancelled");
}

static bool copy_range(struct copier *copier, struct range range) {
    struct trace_cursor *cursor = trace_cursor_open(copier->process->trace, range.first);
    follow_from(copier, 0);
    bool done = true;
    for (struct event_batch batch;
         done && !is_too_large(copier) && trace_cursor_next(cursor, &batch) && batch.position <= range.last;)
        done = take_batch(copier, &batch, range);
    trace_cursor_close(cursor);
    return done;
}

static void add_role(struct copier *copier, const struct block *block, struct block_role role, uint64_t next_position) {
    if (position_of(copier) < next_position)
        put(copier, (struct event){.kind = EVENT_ROLE,
                                   .device = block->device,
                                   .module = role.module,
                                   .time = trace_stream_tracker(copier->stream)->time,
                                   .address = block->address,
                                   .size = role.size,
                                   .role = {role.category, role.offset, role.label}});
}

/* What a block is for is often learnt from later events, so where those are cut away, it is stated. */
static void pin_categories(struct copier *copier, uint64_t last, uint64_t next_position) {
    const struct tracker *tracker = trace_stream_tracker(copier->stream);
    struct replay *replay = replay_open_after(copier->process, last);
    moment_each_holding (holding, replay_moment(replay)) {
        const struct block *known = &holding->block;
        const struct block *kept =
            tracker_block_of(map_get(&tracker->blocks, tracker_key(known->device, known->address)));
        if (!kept) continue;
        if (known->roles.count > kept->roles.count) {
            array_each (role, &known->roles) add_role(copier, known, *role, next_position);
        } else if (!known->roles.count &&
                   (kept->marks & BLOCK_PENDING ||
                    (kept->marks ^ known->marks) & (BLOCK_PASSED_TO_ROOT | BLOCK_LIKE_GRADIENT))) {
            add_role(copier, known, (struct block_role){.module = known->module, .category = holding->shares->category},
                     next_position);
        }
    }
    replay_close(replay);
}

struct record_copier {
    struct copier *copier;
    struct record_field *fields;
    uint64_t stride, samples;
};

/* The host's samples grow with the run, so those of what was cut are thinned. A worker's go with their sample. */
static bool keeps_record(struct record_copier *records, const struct record *record) {
    bool is_sample = !strcmp(record->topic, "host");
    if (!records->copier->copy->ranges || (!is_sample && strcmp(record->topic, "worker") != 0)) return true;
    records->samples += is_sample;
    array_each (range, records->copier->copy->ranges) {
        if (record->position >= range->first && record->position - 1 <= range->last) return true;
    }
    return records->samples <= FEWEST_SAMPLES || records->samples % records->stride == 0;
}

static bool copy_record(const struct record *record, void *context) {
    struct record_copier *records = context;
    const struct copy_editor *editor = records->copier->copy->editor;
    if (!keeps_record(records, record)) return true;
    struct record copy = *record;
    if (editor) {
        copy.fields = memcpy(records->fields, record->fields, record->field_count * sizeof *record->fields);
        if (!editor->edit_record(editor->owner, record->topic, records->fields, record->field_count)) return true;
    }
    trace_stream_record(records->copier->stream, &copy);
    return !is_too_large(records->copier);
}

/* They go first: the writer takes a position of 0 to mean its own. */
static void copy_records(struct copier *copier) {
    const struct trace_process *trace = copier->process->trace;
    struct record_copier records = {copier, memory_zeroed(RECORD_MOST_FIELDS, sizeof *records.fields), 1};
    uint64_t kept = 1;
    if (copier->copy->ranges) {
        array_each (range, copier->copy->ranges) kept += MINIMUM(range->last, trace->end_position) - range->first;
        records.stride = 1 + trace->end_position / MAXIMUM(kept, 1);
    }
    trace_process_records(trace, NULL, copy_record, &records);
    free(records.fields);
}

/* The copy is a sound file, and must not pass for a whole run when it is not one. */
static void note_doubts(const struct copier *copier) {
    struct trace_damage damage = trace_reader_damage(copier->process->trace->reader);
    struct catalog *catalog = trace_stream_catalog(copier->stream);
    if (damage.skipped_bytes || damage.bad_chunks)
        catalog_set_fact(catalog, FACT_INEXACT_PREFIX "damaged",
                         "This is a copy of a damaged trace, of which some parts could not be read.");
    else if (damage.unfinished || damage.torn_bytes)
        catalog_set_fact(catalog, FACT_INEXACT_PREFIX "unfinished",
                         "This is a copy of a trace that ended early. The figures cover what it held.");
    const struct ranges *ranges = copier->copy->ranges;
    if (ranges && copier->copy->kept_events < copier->process->trace->event_count)
        catalog_set_fact(catalog, FACT_WARNING_PREFIX "cut",
                         "This trace holds only a part of the run: some iterations were left out.");
}

bool copy_process(struct copy *copy, const struct process *process, struct trace_writer *writer, struct error *error) {
    struct copier copier = {copy, process, writer, trace_writer_add_process(writer), .error = error};
    if (copy->editor)
        copy->editor->begin(copy->editor->owner, process, trace_stream_catalog(copier.stream));
    else
        catalog_copy(trace_stream_catalog(copier.stream), process->catalog);
    copy->kept_events = copy->losses.count = 0;
    copy_records(&copier);
    bool done = copy->ranges || copy_range(&copier, WHOLE_RUN);
    for (size_t i = 0; done && copy->ranges && i < copy->ranges->count && !is_too_large(&copier); i++) {
        struct range range = copy->ranges->items[i];
        done = copy_range(&copier, range);
        if (done && !copier.skipped && range.last < process->trace->end_position - 1)
            pin_categories(&copier, range.last,
                           i + 1 < copy->ranges->count ? copy->ranges->items[i + 1].first : POSITION_END);
    }
    note_doubts(&copier);
    tracker_destroy(copier.skipped);
    trace_stream_finish(copier.stream);
    return done;
}
