#include "analyze/measure/ranks/stages.h"

enum work { WORK_NONE, WORK_FORWARD, WORK_EVALUATE, WORK_LOSS, WORK_BACKWARD, WORK_MERGE };

/* After backward_input a microbatch is still held, for its backward_weight. */
static const struct {
    const char *name;
    enum work work;
} works[] = {{"forward", WORK_FORWARD},   {"evaluate", WORK_EVALUATE},        {"loss", WORK_LOSS},
             {"backward", WORK_BACKWARD}, {"backward_weight", WORK_BACKWARD}, {"merge", WORK_MERGE}};

enum { MOST_PLACES = 1 << 12, MOST_STAGES = 1 << 12, PLACE_BITS = 12, PURPOSE_BITS = 2 };

/* Why a block is followed. Its tag is that, its place and its microbatch's serial number. */
enum purpose { PURPOSE_FORWARD, PURPOSE_LOSS, PURPOSE_RECEIVED };

/* A stage's index on this rank, and what is live for it now. */
struct place {
    size_t stage;    /* 1 + the index of the figures that it adds to */
    struct map open; /* from a microbatch in flight to its serial number, which is never reused */
    uint64_t held, kept, received;
};

struct stage_change {
    uint64_t position;
    size_t stage;
};

struct meter {
    const struct scope *scope;
    struct stages *stages;
    ARRAY(struct stage_change) changes;
    size_t changes_made;
    ARRAY(struct place) places;
    struct map place_numbers; /* from a stage's index to 1 + its place */
    struct map tags;          /* by birth */
    struct map bytes;         /* 1 + the live bytes under a tag, while its microbatch is in flight */
    uint64_t serials;

    enum work work; /* under way, on `thread`, for the microbatch `serial` of `place` */
    uint32_t thread;
    size_t place;
    uint64_t serial, merged;
};

static uint64_t tag_of(uint64_t serial, size_t place, enum purpose purpose) {
    return (serial << PLACE_BITS | place) << PURPOSE_BITS | purpose;
}

static uint32_t small(const struct record *record, const char *name) {
    int64_t value = record_integer(record, name, 0);
    return value > 0 && value <= INT32_MAX ? (uint32_t)value : 0;
}

static bool read_stage(const struct record *record, void *context) {
    struct meter *meter = context;
    struct stage stage = {.index = small(record, "stage"), .stages = small(record, "stages")};
    stage.ranks = small(record, "ranks");
    stage.microbatches = small(record, "microbatches");
    stage.node = tree_node_of(&meter->scope->process->tree, small(record, "module"));
    const char *schedule = record_text(record, "schedule", "?");
    size_t i = 0;
    for (; i < meter->stages->count; i++) {
        const struct stage *known = &meter->stages->items[i];
        if (known->index == stage.index && known->stages == stage.stages && known->node == stage.node &&
            known->microbatches == stage.microbatches && !strcmp(known->schedule, schedule))
            break;
    }
    if (i == MOST_STAGES) return false;
    if (i == meter->stages->count) {
        stage.schedule = memory_string(schedule);
        *array_push(meter->stages) = stage;
    }
    *array_push(&meter->changes) = (struct stage_change){record->position, i};
    return true;
}

static struct place *find_place(struct meter *meter, uint32_t index) {
    uint64_t number = map_get(&meter->place_numbers, index);
    if (number) return &meter->places.items[number - 1];
    if (meter->places.count == MOST_PLACES) return NULL;
    map_put(&meter->place_numbers, index, meter->places.count + 1);
    return array_push(&meter->places);
}

static void follow_changes(struct meter *meter, uint64_t position) {
    for (; meter->changes_made < meter->changes.count; meter->changes_made++) {
        const struct stage_change *change = &meter->changes.items[meter->changes_made];
        if (change->position > position) return;
        struct place *place = find_place(meter, meter->stages->items[change->stage].index);
        if (place) place->stage = change->stage + 1;
    }
}

static uint64_t take_bytes(struct meter *meter, uint64_t tag) {
    uint64_t stored = map_remove(&meter->bytes, tag);
    return stored ? stored - 1 : 0;
}

/* The microbatch is no longer in flight. Returns the bytes of its forward pass that live on. */
static uint64_t land(struct meter *meter, struct place *place, uint64_t microbatch) {
    uint64_t serial = map_remove(&place->open, microbatch);
    size_t number = (size_t)(place - meter->places.items);
    uint64_t kept = take_bytes(meter, tag_of(serial, number, PURPOSE_FORWARD));
    place->held -= kept + take_bytes(meter, tag_of(serial, number, PURPOSE_LOSS));
    place->kept += kept;
    return kept;
}

static void take_off(struct meter *meter, struct place *place, uint64_t microbatch) {
    land(meter, place, microbatch); /* it is there still if the last step failed */
    map_put(&place->open, microbatch, ++meter->serials);
    map_put(&meter->bytes, tag_of(meter->serials, meter->place, PURPOSE_FORWARD), 1);
    map_put(&meter->bytes, tag_of(meter->serials, meter->place, PURPOSE_LOSS), 1);
}

static enum work work_of(const struct meter *meter, const struct event *event) {
    for (size_t i = 0; i < COUNT_OF(works); i++)
        if (!strcmp(catalog_string(meter->scope->process->catalog, event->label.name), works[i].name))
            return works[i].work;
    return WORK_NONE;
}

static void begin_work(struct meter *meter, struct place *place, const struct event *event) {
    if (!place->stage) {
        array_push(meter->stages)->index = event->stage;
        place->stage = meter->stages->count;
    }
    meter->work = work_of(meter, event);
    meter->thread = event->thread;
    meter->place = (size_t)(place - meter->places.items);
    meter->merged = 0;
    if (meter->work == WORK_FORWARD || meter->work == WORK_EVALUATE) take_off(meter, place, event->label.number);
    meter->serial = map_get(&place->open, event->label.number);
    struct stage *stage = &meter->stages->items[place->stage - 1];
    stage->held = MAXIMUM(stage->held, (uint32_t)place->open.count);
    stage->trained |= meter->work == WORK_FORWARD;
    /* When the last pass ended, its own variables still held the outputs. */
    stage->kept_bytes = MAXIMUM(stage->kept_bytes, place->kept);
}

/* Bytes are read between passes, so that scratch memory inside one does not count. */
static void end_work(struct meter *meter, struct place *place, const struct event *event) {
    if (!place->stage) return;
    struct stage *stage = &meter->stages->items[place->stage - 1];
    stage->held_bytes = MAXIMUM(stage->held_bytes, place->held);
    if (meter->work == WORK_BACKWARD || meter->work == WORK_EVALUATE) {
        uint64_t kept = land(meter, place, event->label.number);
        stage->kept_by_one = MAXIMUM(stage->kept_by_one, kept);
    }
    stage->merged_bytes = MAXIMUM(stage->merged_bytes, meter->merged);
    stage->received_bytes = MAXIMUM(stage->received_bytes, place->received);
    meter->work = WORK_NONE;
}

/* `change` wraps around for a free. */
static void count_block(struct meter *meter, uint64_t tag, uint64_t change) {
    struct place *place = &meter->places.items[tag >> PURPOSE_BITS & (MOST_PLACES - 1)];
    enum purpose purpose = (enum purpose)(tag & ((1U << PURPOSE_BITS) - 1));
    uint64_t stored = map_get(&meter->bytes, tag);
    if (purpose == PURPOSE_RECEIVED) {
        place->received += change;
    } else if (stored) {
        map_put(&meter->bytes, tag, MAXIMUM(stored + change, 1));
        place->held += change;
    } else if (purpose == PURPOSE_FORWARD) {
        place->kept += change;
    }
}

/* Parameters that FSDP gathers, and cuBLAS's workspace, are born in a forward pass too. */
static bool is_working_memory(const struct meter *meter, const struct step *step) {
    if (!step->holding || step->holding->block.device != meter->scope->device) return false;
    return step->event->thread == meter->thread && !step->holding->block.roles.count;
}

static void follow_block(struct meter *meter, const struct block *block, enum purpose purpose) {
    if (!meter->serial || map_get(&meter->tags, block->birth)) return;
    uint64_t tag = tag_of(meter->serial, meter->place, purpose);
    map_put(&meter->tags, block->birth, tag);
    count_block(meter, tag, block->size);
}

static void note_work(struct meter *meter, const struct step *step, const struct moment *now) {
    const struct block *block = &step->holding->block;
    bool forward = meter->work == WORK_FORWARD || meter->work == WORK_EVALUATE;
    if (step->kind == STEP_BIRTH && meter->work == WORK_MERGE)
        meter->merged += block->size;
    else if (step->kind == STEP_BIRTH && (forward || meter->work == WORK_LOSS))
        follow_block(meter, block, forward ? PURPOSE_FORWARD : PURPOSE_LOSS);
    else if (forward && step->event->kind == EVENT_CALL_INPUT && now->running.count == 1 &&
             meter->stages->items[meter->places.items[meter->place].stage - 1].index)
        follow_block(meter, block, PURPOSE_RECEIVED);
}

static void forget_blocks(struct meter *meter) {
    array_each (place, &meter->places) {
        map_clear(&place->open);
        *place = (struct place){.stage = place->stage};
    }
    map_clear(&meter->tags);
    map_clear(&meter->bytes);
    meter->work = WORK_NONE;
}

static void note_step(struct meter *meter, const struct step *step, const struct moment *now) {
    const struct event *event = step->event;
    if (step->kind == STEP_RESTART) {
        forget_blocks(meter);
    } else if (step->kind == STEP_DEATH) {
        uint64_t tag = map_remove(&meter->tags, step->holding->block.birth);
        if (tag) count_block(meter, tag, 0 - step->holding->block.size);
    } else if (event->kind == EVENT_MICROBATCH_BEGIN || event->kind == EVENT_MICROBATCH_END) {
        follow_changes(meter, now->instant.position);
        struct place *place = find_place(meter, event->stage);
        if (place) (event->kind == EVENT_MICROBATCH_BEGIN ? begin_work : end_work)(meter, place, event);
    } else if (meter->work && is_working_memory(meter, step)) {
        note_work(meter, step, now);
    }
}

void stages_measure(struct stages *stages, const struct scope *scope) {
    struct meter meter = {scope, stages};
    *stages = (struct stages){0};
    if (!(scope->process->trace->flags & CHUNK_HAS_MICROBATCH)) return;
    trace_process_records(scope->process->trace, "pipeline.stage", read_stage, &meter);
    struct replay *replay = replay_open(scope->process, scope->range.first);
    const struct moment *now = replay_moment(replay);
    for (const struct step *step; (step = replay_next_until(replay, scope->range.last));) note_step(&meter, step, now);
    replay_close(replay);
    size_t ran = 0;
    array_each (stage, stages) {
        if (stage->held && tree_contains(&scope->process->tree, scope->root, stage->node))
            stages->items[ran++] = *stage;
        else
            free(stage->schedule);
    }
    stages->count = ran;
    forget_blocks(&meter);
    map_clear(&meter.place_numbers);
    array_clear(&meter.places);
    array_clear(&meter.changes);
}

void stages_clear(struct stages *stages) {
    array_each (stage, stages) free(stage->schedule);
    array_clear(stages);
}
