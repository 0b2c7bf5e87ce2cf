#include "formats/base/limits.h"
#include "formats/state/held.h"
#include "formats/state/internal.h"
#include "formats/state/keyframe.h"

enum { MOST_OUTSIDE = 1 << 18 };

struct tracker *tracker_create(enum iteration_rule rule, const struct tracker_observer *observer) {
    struct tracker *tracker = memory_zeroed(1, sizeof *tracker);
    tracker->rule = rule;
    if (observer) tracker->observer = *observer;
    tracker->observer.block_size = MAXIMUM(tracker->observer.block_size, sizeof(struct block));
    return tracker;
}

void tracker_release(struct tracker *tracker, struct block *block) {
    if (--block->references) return;
    if (block->roles.items) array_clear(&block->roles);
    array_reserve(&tracker->spare, tracker->spare.count + 1);
    tracker->spare.items[tracker->spare.count++] = block;
}

void tracker_destroy(struct tracker *tracker) {
    if (!tracker) return;
    struct pending_blocks *lists[] = {&tracker->forward.fresh, &tracker->forward.returned, &tracker->recompute.fresh};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        array_each (block, lists[i]) tracker_release(tracker, *block);
        array_clear(lists[i]);
    }
    for (size_t i = 0; i < tracker->blocks.capacity; i++)
        if (tracker->blocks.entries[i].value)
            tracker_release(tracker, tracker_block_of(tracker->blocks.entries[i].value));
    array_each (block, &tracker->spare) free(*block);
    array_each (thread, &tracker->threads) {
        array_clear(&thread->log);
        array_clear(&thread->running);
        array_clear(&thread->levels);
    }
    array_clear(&tracker->spare);
    array_clear(&tracker->threads);
    array_clear(&tracker->segments);
    array_clear(&tracker->brackets);
    array_clear(&tracker->iterations.turns);
    array_clear(&tracker->outside);
    map_clear(&tracker->outside_indices);
    map_clear(&tracker->blocks);
    map_clear(&tracker->held);
    free(tracker);
}

struct tracker_thread *tracker_thread(struct tracker *tracker, uint32_t thread) {
    if (thread < tracker->threads.count) return &tracker->threads.items[thread];
    array_resize(&tracker->threads, MINIMUM((size_t)thread + 1, LIMIT_THREADS));
    return array_last(&tracker->threads);
}

static const struct activity *innermost(const struct tracker *tracker, uint32_t thread_id) {
    if (thread_id >= tracker->threads.count) return NULL;
    const struct tracker_thread *thread = &tracker->threads.items[thread_id];
    return thread->running.count ? array_last(&thread->running) : NULL;
}

void tracker_context(const struct tracker *tracker, const struct event *event, struct context *context) {
    *context = (struct context){.iteration = tracker->iterations.current[tracker->rule], .stack = event->stack};
    const struct activity *activity = innermost(tracker, event->thread);
    bool in_call = activity && activity->pass != PASS_BACKWARD;
    if (activity) context->module = activity->module;

    if (in_call && activity->pass == PASS_RECOMPUTE) {
        context->phase = PHASE_BACKWARD;
        context->recomputing = true;
    } else if (tracker->step_depth && tracker->step_backward_depth == tracker->backward_depth &&
               !tracker->forward.open) {
        context->phase = PHASE_OPTIMIZER;
    } else if (tracker->backward_depth && (!in_call || tracker->threads.items[event->thread].levels.count)) {
        context->phase = PHASE_BACKWARD;
        if (activity && activity->stack) context->stack = activity->stack;
        if (!context->stack) context->stack = tracker->backward_stack;
    } else if (tracker->forward.open) {
        context->phase = PHASE_FORWARD;
        context->evaluating = tracker->forward.evaluating;
    } else {
        context->phase = context->iteration ? PHASE_OTHER : PHASE_SETUP;
    }
    if (!context->stack && activity) context->stack = activity->stack;
}

static void take_totals(struct tracker *tracker, const struct event *event) {
    struct device_totals *totals = &tracker->devices[event->device];
    totals->used = true;
    if (!(event->flags & MEMORY_TOTALS)) return;
    totals->reserved = event->memory.reserved;
    totals->has_reserved = true;
}

static void bury(struct tracker *tracker, const struct event *event, struct block *block) {
    tracker->devices[block->device].allocated -= block->size;
    block->marks |= BLOCK_FREED;
    held_note_free(&tracker->held, event, block->size);
    if (tracker->brackets.count && brackets_innermost(&tracker->brackets, EVENT_COLLECT_BEGIN))
        block->marks |= BLOCK_COLLECTED;
    passes_death(tracker, block);
    tracker_tell(tracker, TRACKER_DEATH, event, block, NULL);
    tracker_release(tracker, block);
}

static void describe_birth(struct tracker *tracker, const struct event *event, struct block *block) {
    if (event->flags & MEMORY_PREEXISTING) {
        block->marks = BLOCK_PREEXISTING | BLOCK_OUTSIDE_MODULES;
        return;
    }
    struct context context;
    tracker_context(tracker, event, &context);
    block->stack = context.stack;
    block->module = context.module;
    block->iteration = context.iteration;
    block->phase = context.phase;
    /* Data transforms are often modules too, with no parameters, and what they make is still an input. */
    if (!context.module || !(tracker->threads.items[event->thread].running.items[0].flags & CALL_HAS_PARAMETERS))
        block->marks |= BLOCK_OUTSIDE_MODULES;
    if (context.recomputing) block->marks |= BLOCK_RECOMPUTED;
    if (context.evaluating) block->marks |= BLOCK_EVALUATION;
    if (context.phase == PHASE_FORWARD && tracker->forward.awaits_backward) block->marks |= BLOCK_GRAD_ENABLED;
    passes_birth(tracker, block);
}

static bool allocate(struct tracker *tracker, const struct event *event, struct error *error) {
    if (tracker->blocks.count >= LIMIT_LIVE_BLOCKS)
        return error_set(error, "more than %d blocks are live at once, which is past our limit", LIMIT_LIVE_BLOCKS);
    struct block *block = tracker->spare.count ? tracker->spare.items[--tracker->spare.count]
                                               : memory_resize(NULL, 1, tracker->observer.block_size);
    memset(block, 0, tracker->observer.block_size);
    block->birth = tracker->position;
    block->time = tracker->time;
    block->address = event->address;
    block->size = event->size;
    block->requested = event->memory.requested;
    block->stack = event->stack;
    block->stream = event->stream;
    block->thread = event->thread;
    block->device = event->device;
    block->references = 1;

    held_note_reuse(&tracker->held, event);
    uint64_t replaced = map_put(&tracker->blocks, tracker_key(event->device, event->address), (uintptr_t)block);
    if (replaced) { /* its free was lost */
        struct event implied = {.kind = EVENT_FREE, .device = event->device, .thread = event->thread};
        implied.address = event->address;
        bury(tracker, &implied, tracker_block_of(replaced));
    }
    if (tracker->restating)
        keyframe_describe_birth(tracker, block);
    else
        describe_birth(tracker, event, block);
    tracker->devices[event->device].allocated += event->size;
    take_totals(tracker, event);
    tracker_tell(tracker, TRACKER_BIRTH, event, block, NULL);
    return true;
}

static void release_address(struct tracker *tracker, const struct event *event) {
    uint64_t block = map_remove(&tracker->blocks, tracker_key(event->device, event->address));
    if (block || event->flags & MEMORY_TOTALS) take_totals(tracker, event);
    if (block)
        bury(tracker, event, tracker_block_of(block));
    else
        tracker_tell(tracker, TRACKER_EVENT, event, NULL, NULL);
}

static struct block *named_block(const struct tracker *tracker, const struct event *event) {
    return tracker_block_of(map_get(&tracker->blocks, tracker_key(event->device, event->address)));
}

/* Nothing reports the end of such storage, so each tensor's latest role replaces its earlier one. */
static void note_outside(struct tracker *tracker, const struct event *event, bool is_outside) {
    uint64_t key = map_mix(map_mix(event->role.label) + event->module) + event->role.category;
    uint64_t place = map_get(&tracker->outside_indices, key);
    if (!place) {
        if (!is_outside || tracker->outside.count >= MOST_OUTSIDE) return;
        array_resize(&tracker->outside, tracker->outside.count + 1);
        map_put(&tracker->outside_indices, key, place = tracker->outside.count);
    }
    tracker->outside.items[place - 1] = *event;
    if (!is_outside) tracker->outside.items[place - 1].size = 0;
}

static void give_role(struct tracker *tracker, const struct event *event) {
    struct block *block = named_block(tracker, event);
    if (event->role.category < CATEGORY_COUNT) {
        if (!block || tracker->outside.count) note_outside(tracker, event, !block);
        struct block_role role = {event->role.offset, event->size, event->module, (uint32_t)event->role.label,
                                  (enum category)event->role.category};
        if (block && block_add_role(block, role)) {
            if (role.category == CATEGORY_GRADIENT && !tracker->restating) passes_gradient(tracker, block);
            tracker_tell(tracker, TRACKER_REVISION, NULL, block, NULL);
        }
    }
    tracker_tell(tracker, TRACKER_EVENT, event, block, NULL);
}

static void annotate(struct tracker *tracker, const struct event *event) {
    struct block *block = named_block(tracker, event);
    if (block) {
        if (event->annotation.shape) block->shape = (uint32_t)event->annotation.shape;
        if (event->annotation.operation) block->operation = (uint32_t)event->annotation.operation;
        if (event->module && event->module != block->module) {
            block->module = event->module;
            tracker_tell(tracker, TRACKER_REVISION, NULL, block, NULL);
        }
    }
    tracker_tell(tracker, TRACKER_EVENT, event, block, NULL);
}

static void pass_tensor(struct tracker *tracker, const struct event *event) {
    struct block *block = named_block(tracker, event);
    const struct tracker_thread *thread = tracker_thread(tracker, event->thread);
    if (block && event->kind == EVENT_CALL_INPUT && thread->running.count == 1 && !(event->flags & TENSOR_HAS_GRAPH) &&
        thread->running.items[0].pass == PASS_FORWARD && !(block->marks & BLOCK_PASSED_TO_ROOT)) {
        block->marks |= BLOCK_PASSED_TO_ROOT;
        tracker_tell(tracker, TRACKER_REVISION, NULL, block, NULL);
    }
    tracker_tell(tracker, TRACKER_EVENT, event, block, NULL);
}

static void change_segment(struct tracker *tracker, const struct event *event) {
    struct device_totals *totals = &tracker->devices[event->device];
    uint64_t change = segment_set_apply(&tracker->segments, event);
    bool below_zero = (int64_t)change < 0 && 0 - change > totals->reserved;
    totals->reserved = below_zero ? 0 : totals->reserved + change;
    totals->used = totals->has_reserved = true;
    tracker_tell(tracker, TRACKER_EVENT, event, NULL, NULL);
}

static void fail_allocation(struct tracker *tracker, const struct event *event) {
    take_totals(tracker, event);
    tracker_tell(tracker, TRACKER_EVENT, event, NULL, NULL);
    /* Outside any call, as in a loss, no failed exit will say that the pass is over. */
    if (tracker->forward.open && !tracker->forward.calls) passes_abandon_forward(tracker);
}

static bool dispatch(struct tracker *tracker, const struct event *event, struct error *error) {
    if (event->kind == EVENT_ANNOTATION) {
        annotate(tracker, event);
        return true;
    }
    if (event_is(event, EVENTS_OF_SAVING)) {
        tracker_tell(tracker, TRACKER_EVENT, event, named_block(tracker, event), NULL);
        return true;
    }
    if (tracker->recompute.ending && event->kind != EVENT_FREE && !tracker->restating) passes_end_recompute(tracker);
    switch (event->kind) {
    case EVENT_ALLOCATE: return allocate(tracker, event, error);
    case EVENT_FREE: release_address(tracker, event); break;
    case EVENT_ROLE: give_role(tracker, event); break;
    case EVENT_CALL_INPUT:
    case EVENT_CALL_OUTPUT: pass_tensor(tracker, event); break;
    case EVENT_SEGMENT_ADD:
    case EVENT_SEGMENT_REMOVE: change_segment(tracker, event); break;
    case EVENT_OUT_OF_MEMORY: fail_allocation(tracker, event); break;
    case EVENT_RELEASE:
        held_note_reuse(&tracker->held, event);
        tracker_tell(tracker, TRACKER_EVENT, event, NULL, NULL);
        break;
    default:
        if (event_is(event, EVENTS_OF_BRACKET)) {
            brackets_apply(&tracker->brackets, event);
            tracker_tell(tracker, TRACKER_EVENT, event, NULL, NULL);
        } else if (tracker->restating) {
            keyframe_apply(tracker, event);
        } else {
            running_apply(tracker, event);
        }
    }
    return true;
}

bool tracker_apply(struct tracker *tracker, const struct event *event, struct error *error) {
    if (event->time > tracker->time) tracker->time = event->time;
    bool done = event->device >= DEVICE_COUNT || dispatch(tracker, event, error);
    tracker->position += !tracker->restating;
    return done;
}

void tracker_finish(struct tracker *tracker) {
    if (tracker->forward.calls)
        passes_abandon_forward(tracker);
    else
        passes_end_forward(tracker, false);
    if (tracker->backward_depth) passes_abandon_backward(tracker);
    passes_end_recompute(tracker);
}
