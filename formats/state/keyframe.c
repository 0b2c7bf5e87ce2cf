#include "formats/state/keyframe.h"

#include "formats/base/limits.h"
#include "formats/state/internal.h"

enum { TURN_EXPECTED = 1, TURN_STEPPED = 2, TURN_FRESH = 4 };
enum { FORWARD_OPEN = 1, FORWARD_AWAITS_BACKWARD = 2, FORWARD_EVALUATING = 4, RECOMPUTE_ENDING = 8 };
enum { DEVICE_HAS_RESERVED = 1 };

struct sink {
    void (*emit)(const struct event *event, void *context);
    void *context;
};

#define EMIT(sink, ...) (sink)->emit(&(struct event){__VA_ARGS__}, (sink)->context)

static void restate_counters(const struct tracker *tracker, const struct sink *sink) {
    const struct iteration_counter *counter = &tracker->iterations;
    EMIT(sink, .kind = EVENT_RESTATE_COUNTERS, .time = tracker->time, .module = counter->opener,
         .address = counter->after_last_step,
         .values = {counter->current[0], counter->current[1], counter->current[2]});
    array_each (turn, &counter->turns) {
        EMIT(sink, .kind = EVENT_RESTATE_OPTIMIZER, .optimizer = turn->optimizer,
             .flags = turn->expected * TURN_EXPECTED | turn->stepped * TURN_STEPPED | turn->fresh * TURN_FRESH);
    }
    for (size_t i = 0; i < TRACKER_SITE_WORDS; i += 2)
        if (tracker->sites[i] | tracker->sites[i + 1])
            EMIT(sink, .kind = EVENT_RESTATE_SITES, .subject = (uint32_t)i, .size = tracker->sites[i],
                 .address = tracker->sites[i + 1]);
}

static void restate_pass(const struct tracker *tracker, const struct sink *sink) {
    EMIT(sink, .kind = EVENT_RESTATE_PASS, .module = tracker->forward.opener, .stack = tracker->backward_stack,
         .flags = tracker->forward.open * FORWARD_OPEN | tracker->forward.awaits_backward * FORWARD_AWAITS_BACKWARD |
                  tracker->forward.evaluating * FORWARD_EVALUATING | tracker->recompute.ending * RECOMPUTE_ENDING,
         .size = tracker->step_depth,
         .values = {tracker->step_backward_depth, tracker->recent_steps[0], tracker->recent_steps[1]});
}

static void restate_thread(const struct tracker_thread *thread, uint32_t id, const struct sink *sink) {
    array_each (call, &thread->log) {
        EMIT(sink, .kind = EVENT_RESTATE_CALL, .thread = id, .module = call->module, .stack = call->stack,
             .flags = call->flags, .size = call->parent_distance,
             .values = {call->position, call->enter_sequence, call->exit_sequence});
    }
    array_each (activity, &thread->running) {
        EMIT(sink, .kind = EVENT_RESTATE_RUNNING, .thread = id, .module = activity->module, .stack = activity->stack,
             .flags = activity->flags, .values = {activity->call, activity->pass, activity->log_index});
    }
    array_each (level, &thread->levels) {
        EMIT(sink, .kind = EVENT_BACKWARD_BEGIN, .thread = id, .stack = level->stack, .size = level->base);
    }
}

static int by_birth(const void *a, const void *b) {
    return COMPARE((*(struct block *const *)a)->birth, (*(struct block *const *)b)->birth);
}

static void restate_blocks(const struct tracker *tracker, const struct sink *sink) {
    struct pending_blocks live = {0};
    for (size_t i = 0; i < tracker->blocks.capacity; i++)
        if (tracker->blocks.entries[i].value) *array_push(&live) = tracker_block_of(tracker->blocks.entries[i].value);
    array_sort(&live, by_birth);
    for (size_t i = 0; i < live.count; i++) {
        const struct block *block = live.items[i];
        bool pending = block->marks & BLOCK_PENDING;
        EMIT(sink, .kind = EVENT_RESTATE_BIRTH, .module = block->module, .flags = block->marks, .size = block->phase,
             .stack = pending ? (uint32_t)block->sites[1] << 16 | block->sites[0] : 0,
             .values = {block->birth, block->iteration, block->time});
        EMIT(sink, .kind = EVENT_ALLOCATE, .device = block->device, .thread = block->thread, .stack = block->stack,
             .stream = block->stream, .address = block->address, .size = block->size,
             .memory.requested = block->requested);
        if (block->shape || block->operation)
            EMIT(sink, .kind = EVENT_ANNOTATION, .device = block->device, .address = block->address,
                 .annotation = {block->shape, block->operation});
        array_each (role, &block->roles) {
            EMIT(sink, .kind = EVENT_ROLE, .device = block->device, .module = role->module, .address = block->address,
                 .size = role->size, .role = {role->category, role->offset, role->label});
        }
    }
    array_clear(&live);
}

/* Each is born and freed again. */
static void restate_held(const struct map *held, const struct sink *sink) {
    for (size_t i = 0; i < held->capacity; i++) {
        uint64_t size = held->entries[i].value;
        if (!size) continue;
        uint8_t device = (uint8_t)(held->entries[i].key >> 56);
        uint64_t address = tracker_key(device, held->entries[i].key); /* the key is its own inverse */
        EMIT(sink, .kind = EVENT_RESTATE_BIRTH);
        EMIT(sink, .kind = EVENT_ALLOCATE, .device = device, .address = address, .size = size);
        EMIT(sink, .kind = EVENT_FREE, .device = device, .flags = MEMORY_HELD, .address = address, .size = size);
    }
}

void keyframe_restate(const struct tracker *tracker, void (*emit)(const struct event *event, void *context),
                      void *context) {
    const struct sink *sink = &(struct sink){emit, context};
    restate_counters(tracker, sink);
    array_each (role, &tracker->outside) {
        if (role->size) emit(role, context);
    }
    restate_held(&tracker->held, sink);
    restate_blocks(tracker, sink);
    array_each (segment, &tracker->segments) {
        EMIT(sink, .kind = EVENT_SEGMENT_ADD, .device = segment->device, .flags = segment->flags,
             .stream = segment->stream, .address = segment->address, .size = segment->size,
             .segment.pool = segment->pool);
    }
    for (size_t device = 0; device < DEVICE_COUNT; device++) {
        const struct device_totals *totals = &tracker->devices[device];
        if (totals->used)
            EMIT(sink, .kind = EVENT_RESTATE_DEVICE, .device = (uint8_t)device, .size = totals->reserved,
                 .flags = totals->has_reserved * DEVICE_HAS_RESERVED);
    }
    array_each (bracket, &tracker->brackets) emit(bracket, context);
    restate_pass(tracker, sink);
    for (uint32_t id = 0; id < tracker->threads.count; id++) restate_thread(&tracker->threads.items[id], id, sink);
}

void keyframe_restore_begin(struct tracker *tracker, uint64_t position) {
    tracker->position = position;
    tracker->restating = true;
}

void keyframe_restore_end(struct tracker *tracker) { tracker->restating = false; }

void keyframe_describe_birth(struct tracker *tracker, struct block *block) {
    const struct event *birth = &tracker->restated_birth;
    block->module = birth->module;
    block->marks = birth->flags & ~(BLOCK_FREED | BLOCK_COLLECTED);
    if (block->marks & BLOCK_RECOMPUTED) block->marks &= ~BLOCK_RETURNED;
    block->phase = (uint8_t)MINIMUM(birth->size, PHASE_OTHER);
    block->sites[0] = (uint16_t)birth->stack;
    block->sites[1] = (uint16_t)(birth->stack >> 16);
    block->birth = birth->values[0];
    block->iteration = (uint32_t)birth->values[1];
    block->time = birth->values[2];
    if (block->marks & BLOCK_PENDING) passes_adopt(tracker, block);
}

static void restore_pass(struct tracker *tracker, const struct event *event) {
    tracker->forward.open = event->flags & FORWARD_OPEN;
    tracker->forward.awaits_backward = event->flags & FORWARD_AWAITS_BACKWARD;
    tracker->forward.evaluating = event->flags & FORWARD_EVALUATING;
    tracker->recompute.ending = event->flags & RECOMPUTE_ENDING;
    tracker->forward.opener = event->module;
    tracker->backward_stack = event->stack;
    tracker->step_depth = (uint32_t)event->size;
    tracker->step_backward_depth = (uint32_t)event->values[0];
    tracker->recent_steps[0] = event->values[1];
    tracker->recent_steps[1] = event->values[2];
}

static void restore_thread(struct tracker *tracker, const struct event *event) {
    struct tracker_thread *thread = tracker_thread(tracker, event->thread);
    if (event->kind == EVENT_RESTATE_CALL) {
        *array_push(&thread->log) =
            (struct call){event->values[0], event->values[1],      event->values[2], event->module,
                          event->stack,     (uint32_t)event->size, event->flags};
    } else if (event->kind == EVENT_BACKWARD_BEGIN && thread->levels.count < LIMIT_NESTING) {
        *array_push(&thread->levels) = (struct backward_level){(uint32_t)event->size, event->stack};
        tracker->backward_depth++;
    } else if (event->kind == EVENT_RESTATE_RUNNING && thread->running.count < LIMIT_NESTING &&
               event->values[1] < PASS_COUNT) {
        running_push(tracker, event,
                     (struct activity){event->values[0], event->module, event->stack, (uint32_t)event->values[2],
                                       event->flags, (uint8_t)event->values[1]});
    }
}

void keyframe_apply(struct tracker *tracker, const struct event *event) {
    switch (event->kind) {
    case EVENT_RESTATE_BIRTH: tracker->restated_birth = *event; return;
    case EVENT_RESTATE_CALL:
    case EVENT_RESTATE_RUNNING:
    case EVENT_BACKWARD_BEGIN: restore_thread(tracker, event); return;
    case EVENT_RESTATE_SITES:
        if (event->subject >= TRACKER_SITE_WORDS - 1) return;
        tracker->sites[event->subject] = event->size;
        tracker->sites[event->subject + 1] = event->address;
        return;
    case EVENT_RESTATE_OPTIMIZER:
        *array_push(&tracker->iterations.turns) = (struct optimizer_turn){
            event->optimizer, event->flags & TURN_EXPECTED, event->flags & TURN_STEPPED, event->flags & TURN_FRESH};
        return;
    case EVENT_RESTATE_COUNTERS:
        for (int rule = 0; rule < ITERATE_RULE_COUNT; rule++)
            tracker->iterations.current[rule] = (uint32_t)event->values[rule];
        tracker->iterations.opener = event->module;
        tracker->iterations.after_last_step = event->address;
        break;
    case EVENT_RESTATE_DEVICE:
        tracker->devices[event->device].reserved = event->size;
        tracker->devices[event->device].has_reserved = event->flags & DEVICE_HAS_RESERVED;
        tracker->devices[event->device].used = true;
        break;
    case EVENT_RESTATE_PASS: restore_pass(tracker, event); break;
    default: return;
    }
    tracker_tell(tracker, TRACKER_EVENT, event, NULL, NULL);
}
