#include "formats/import/snapshot_history.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"
#include "formats/import/snapshot_ahead.h"
#include "formats/import/snapshot_order.h"
#include "formats/import/unseen.h"

enum { LOOKS_AN_EVENT = 32, LAST_TEMPORARIES = 8 };

struct teller {
    struct snapshot_import *import;
    struct inference *inference;
    struct snapshot_history annotations;
    struct snapshot_order order;

    ARRAY(uint32_t) calls, wanted; /* modules, outermost first */
    uint16_t call_flags;
    uint32_t first_stack, first_line; /* of the running root's first allocation */
    bool has_moved_on;

    uint32_t annotated_steps, annotated_optimizer; /* how many are open, and the outermost one's */
    bool clears_gradients, has_annotated_steps;
    uint64_t passes_since_step, steps;
    uint64_t allocating_steps, passes_before_step; /* in the whole history; and before the first of them */
    uint32_t first_closure_call;                   /* of the running step */
    bool has_worked;                               /* the step has allocated since that call */
    uint64_t backward_allocations[LAST_TEMPORARIES], backward_count; /* the latest positions */
    enum { NEXT_UNSEEN, NEXT_IN_BACKWARD, NEXT_ELSEWHERE } next_allocation;
};

static void leave_calls(struct teller *teller, size_t depth) {
    while (teller->calls.count > depth)
        inference_emit(teller->inference, (struct event){.kind = EVENT_CALL_EXIT,
                                                         .module = teller->calls.items[--teller->calls.count],
                                                         .flags = teller->inference->failed ? CALL_FAILED : 0});
}

static void begin_root(struct teller *teller, struct place place, uint32_t stack) {
    teller->first_stack = stack;
    teller->first_line = place.root_line;
    teller->has_moved_on = false;
    teller->call_flags = teller->import->places.modules.items[place.root].has_parameters ? CALL_HAS_PARAMETERS : 0;
    if (teller->inference->in_backward)
        teller->call_flags |= CALL_IN_BACKWARD | CALL_GRAD_ENABLED | CALL_TRAINING;
    else if (snapshot_builds_graph(teller->import, &teller->order.current->row, teller->order.current->walk))
        teller->call_flags |= CALL_GRAD_ENABLED | CALL_TRAINING;
    if (teller->call_flags & CALL_HAS_PARAMETERS) inference_inputs(teller->inference);
}

/* In a loop of inference, nothing may come between two calls but the return to the first one's first line. */
static bool starts_again(struct teller *teller, struct place place, uint32_t stack) {
    teller->has_moved_on |= place.root_line != teller->first_line;
    return stack == teller->first_stack && teller->has_moved_on && !(teller->call_flags & CALL_GRAD_ENABLED);
}

static void enter_calls(struct teller *teller, struct place place, uint32_t stack) {
    if (teller->calls.count && starts_again(teller, place, stack)) leave_calls(teller, 0);
    if (teller->calls.count ? *array_last(&teller->calls) == place.module : !place.module) return;
    const struct catalog *catalog = teller->import->places.catalog;
    teller->wanted.count = 0;
    for (uint32_t module = place.module; module;
         module = module == place.root ? 0 : catalog_module(catalog, module)->parent)
        *array_push(&teller->wanted) = module;
    size_t depth = 0, count = teller->wanted.count;
    while (depth < MINIMUM(count, teller->calls.count) &&
           teller->calls.items[depth] == teller->wanted.items[count - 1 - depth])
        depth++;
    leave_calls(teller, depth);
    if (!depth && count) begin_root(teller, place, stack);
    for (; depth < count; depth++) {
        uint32_t module = *array_push(&teller->calls) = teller->wanted.items[count - 1 - depth];
        uint16_t flags = teller->call_flags | (catalog_module(catalog, module)->parent ? 0 : CALL_ROOT);
        inference_emit(teller->inference, (struct event){.kind = EVENT_CALL_ENTER,
                                                         .module = module,
                                                         .flags = flags,
                                                         .stack = teller->import->places.modules.items[module].stack});
    }
}

static void begin_step(struct teller *teller, uint32_t stack) {
    if (teller->inference->in_step) return;
    teller->steps++;
    teller->passes_since_step = teller->first_closure_call = 0;
    teller->has_worked = false;
    inference_begin_step(teller->inference, MAXIMUM(teller->annotated_optimizer, 1), stack);
}

static void end_step(struct teller *teller) {
    if (teller->inference->in_step) teller->passes_since_step = 0;
    inference_end_step(teller->inference);
}

static void end_backward(struct teller *teller) {
    if (!teller->inference->in_backward) return;
    leave_calls(teller, 0);
    inference_end_backward(teller->inference);
    teller->passes_since_step++;
    /* With no module and no optimizer, backward passes are all that can count iterations. */
    if (!teller->import->places.modules.count && !teller->allocating_steps && !teller->has_annotated_steps &&
        !teller->inference->failed)
        inference_emit(teller->inference, (struct event){.kind = EVENT_USER_STEP});
}

/* A fused optimizer allocates only in its first step. With no annotations, the rest are taken to come as often. */
static void add_silent_step(struct teller *teller) {
    if (teller->has_annotated_steps || teller->allocating_steps != 1 || !teller->steps || teller->inference->in_step ||
        teller->passes_since_step < MAXIMUM(teller->passes_before_step, 1))
        return;
    begin_step(teller, 0);
    end_step(teller);
}

/* A step lasts through its closure, which it may call many times. With no annotations, the next step shows by coming
 * back to the line from which this one first called it. */
static bool stays_in_step(const struct teller *teller, enum place_phase phase, struct place place) {
    if (phase == PLACE_OPTIMIZER || teller->annotated_steps) return true;
    if (phase == PLACE_BACKWARD) return teller->first_closure_call;
    bool has_stepped = teller->has_worked || (teller->passes_since_step && teller->allocating_steps <= 1);
    return place.closure_call && !(place.closure_call == teller->first_closure_call && has_stepped);
}

static void move_to(struct teller *teller, struct place place, uint32_t stack) {
    struct inference *inference = teller->inference;
    enum place_phase phase = place.phase;
    if (teller->annotated_steps && phase == PLACE_OUTSIDE && !place.closure_call) phase = PLACE_OPTIMIZER;
    if (teller->annotated_steps && phase == PLACE_UNKNOWN && !teller->import->has_stacks) phase = PLACE_OPTIMIZER;
    if (phase == PLACE_UNKNOWN) return;
    if (phase != PLACE_BACKWARD) end_backward(teller);
    if (!stays_in_step(teller, phase, place)) end_step(teller);
    if (phase == PLACE_OPTIMIZER || (phase == PLACE_BACKWARD && !inference->in_backward)) leave_calls(teller, 0);
    if (phase == PLACE_OPTIMIZER || place.closure_call)
        begin_step(teller, place.closure_call ? place.closure_call : stack);
    if (!teller->first_closure_call) teller->first_closure_call = place.closure_call;
    teller->has_worked |= phase == PLACE_OPTIMIZER && teller->first_closure_call;
    if (phase == PLACE_FORWARD && !teller->calls.count) add_silent_step(teller);
    /* Blocks with no stack of their own are shown at this one, so it must be the user's call, and no node's. */
    if (phase == PLACE_BACKWARD) inference_begin_backward(inference, place.calls_backward ? stack : 0);
    if (phase != PLACE_OPTIMIZER) enter_calls(teller, place, stack);
}

static void annotate(struct teller *teller, const struct snapshot_row *row, bool is_before_history) {
    const char *name = catalog_string(&teller->import->snapshot.words, row->name);
    bool starts = row->flags & SNAPSHOT_STARTS;
    uint32_t optimizer = inference_optimizer(teller->inference, name);
    if (text_starts_with(name, "Optimizer.zero_grad#")) {
        teller->clears_gradients = starts;
        if (starts) end_backward(teller);
    } else if (optimizer && starts) {
        if (!teller->annotated_steps++) teller->annotated_optimizer = optimizer;
        end_backward(teller);
    } else if (optimizer) {
        if (!teller->annotated_steps) teller->annotated_optimizer = optimizer;
        if (teller->annotated_steps && --teller->annotated_steps) return;
        if (!is_before_history) move_to(teller, (struct place){.phase = PLACE_OPTIMIZER}, 0);
        end_step(teller);
    } else if (!is_before_history) {
        inference_emit(teller->inference,
                       (struct event){.kind = starts ? EVENT_SPAN_BEGIN : EVENT_SPAN_END,
                                      .label.name = catalog_intern_string(teller->import->places.catalog, name)});
    }
}

static void set_time(struct teller *teller, uint64_t time) {
    uint64_t first = teller->import->first_time;
    if (!first)
        teller->inference->time++;
    else if (time > first + teller->inference->time)
        teller->inference->time = time - first;
}

/* An event in the very microsecond of an annotation's start or end is inside it. */
static void annotate_until(struct teller *teller, uint64_t time) {
    struct snapshot_history *next = &teller->annotations;
    for (; !next->ended; snapshot_history_advance(&teller->import->snapshot, next)) {
        if (next->time > time || (next->time == time && !(next->row.flags & SNAPSHOT_STARTS))) return;
        set_time(teller, next->time);
        if (next->row.kind == SNAPSHOT_ANNOTATION)
            annotate(teller, &next->row, next->time < teller->import->first_time);
    }
}

/* Between a backward pass's last allocation and whatever comes next, its last temporaries go, and then, where no
 * stack or annotation shows the pass to be over, the gradients. */
static bool is_late_gradient(struct teller *teller, const struct block *block) {
    if (!teller->inference->in_backward || block->phase != PHASE_BACKWARD || block->marks & BLOCK_RECOMPUTED ||
        block->birth >= teller->backward_allocations[teller->backward_count % LAST_TEMPORARIES])
        return false;
    if (teller->next_allocation == NEXT_UNSEEN) {
        bool goes_on = snapshot_next_phase(teller->import, teller->order.current->walk) == PLACE_BACKWARD;
        teller->next_allocation = goes_on ? NEXT_IN_BACKWARD : NEXT_ELSEWHERE;
    }
    return teller->next_allocation == NEXT_ELSEWHERE && !teller->inference->failed;
}

static void write_free(struct teller *teller, const struct snapshot_row *row, struct event event) {
    const struct block *block = inference_block(teller->inference, event.device, event.address);
    if (!block) return;
    /* Unless frees were given stacks of their own, each repeats its allocation's. */
    struct place place = {0};
    if (row->stack != block->stack && !(row->hints & PLACE_HINT_BACKWARD) && !(block->marks & BLOCK_PREEXISTING))
        place = places_find(&teller->import->places, row->stack);
    /* Where devices are only lined up, another may still be in the pass that this one has left. */
    if (place.phase == PLACE_OUTSIDE && !teller->annotated_steps && !teller->order.by_passes) {
        end_backward(teller);
        if (!place.closure_call) end_step(teller);
        leave_calls(teller, 0);
    }
    if (teller->clears_gradients || place.clears_gradients || is_late_gradient(teller, block))
        inference_role(teller->inference, block, CATEGORY_GRADIENT, block->module);
    event.size = block->size;
    inference_free(teller->inference, block, event);
}

static void write_request(struct teller *teller, const struct snapshot_row *row, struct event event) {
    struct snapshot_import *import = teller->import;
    struct place place = snapshot_place(import, row);
    move_to(teller, place, row->stack);
    const struct tracker *tracker = trace_stream_tracker(teller->inference->stream);
    if (row->kind == SNAPSHOT_ALLOCATE) {
        teller->next_allocation = NEXT_UNSEEN;
        teller->backward_allocations[teller->backward_count++ % LAST_TEMPORARIES] = tracker->position;
        event.memory.requested = row->size;
        place.category = snapshot_category(import, row, place);
        inference_allocate(teller->inference, event, place, 0);
        return;
    }
    event.kind = EVENT_OUT_OF_MEMORY;
    event.address = 0;
    event.flags = row->flags & SNAPSHOT_HAS_DEVICE_FREE ? MEMORY_DEVICE_FREE : 0;
    event.failure.allocated = tracker->devices[event.device].allocated;
    event.failure.reserved = tracker->devices[event.device].reserved;
    event.failure.device_free = row->device_free;
    inference_emit(teller->inference, event);
}

static void write_segment(struct teller *teller, const struct snapshot_row *row, struct event event) {
    bool adds = row->kind == SNAPSHOT_SEGMENT_ADD;
    struct place place = snapshot_place(teller->import, row);
    if (adds && row->stack) move_to(teller, place, row->stack);
    event.kind = adds ? EVENT_SEGMENT_ADD : EVENT_SEGMENT_REMOVE;
    event.stack = 0;
    event.flags = adds && row->flags & SNAPSHOT_EXPANDABLE ? MEMORY_EXPANDABLE : 0;
    event.segment.pool = adds ? row->pool : 0;
    inference_emit(teller->inference, event);
}

static void write_row(struct teller *teller, const struct snapshot_history *history) {
    const struct snapshot_row *row = &history->row;
    bool frees = row->kind == SNAPSHOT_FREE ||
                 (row->kind == SNAPSHOT_FREE_REQUESTED && teller->import->frees_on_request[history->device]);
    if (!frees && (row->kind == SNAPSHOT_FREE_REQUESTED || !row->kind || row->kind > SNAPSHOT_OUT_OF_MEMORY)) return;
    annotate_until(teller, history->time);
    set_time(teller, history->time);
    struct event event = snapshot_event(teller->import, history->device, row);
    if (frees)
        write_free(teller, row, event);
    else if (row->kind == SNAPSHOT_ALLOCATE || row->kind == SNAPSHOT_OUT_OF_MEMORY)
        write_request(teller, row, event);
    else
        write_segment(teller, row, event);
}

static void count_steps(struct teller *teller) {
    struct snapshot_import *import = teller->import;
    struct snapshot_order order;
    snapshot_order_start(&order, import);
    enum place_phase latest = PLACE_UNKNOWN;
    uint64_t passes = 0;
    for (const struct snapshot_history *next; teller->allocating_steps < 2 && (next = snapshot_order_next(&order));) {
        if (next->row.kind != SNAPSHOT_ALLOCATE) continue;
        enum place_phase phase = snapshot_place(import, &next->row).phase;
        if (phase == PLACE_UNKNOWN || phase == latest) continue;
        latest = phase;
        passes += phase == PLACE_BACKWARD;
        if (phase == PLACE_OPTIMIZER && !teller->allocating_steps++) teller->passes_before_step = passes;
    }
    array_clear(&order.histories);
}

static void start(struct teller *teller) {
    struct snapshot *snapshot = &teller->import->snapshot;
    teller->import->looks_left = LOOKS_AN_EVENT * snapshot->rows.count;
    count_steps(teller);
    /* Annotations are placed by time alone. Every optimizer must be known before the first of them steps. */
    struct snapshot_walk walk = snapshot_walk_start(snapshot, teller->import->first_time ? snapshot->annotations : 0);
    teller->annotations.walk = walk;
    snapshot_history_advance(snapshot, &teller->annotations);
    for (struct snapshot_row row; snapshot_walk_next(snapshot, &walk, &row);)
        if (row.kind == SNAPSHOT_ANNOTATION &&
            inference_optimizer(teller->inference, catalog_string(&snapshot->words, row.name)))
            teller->has_annotated_steps = true;
}

void snapshot_write_history(struct snapshot_import *import) {
    struct teller teller = {.import = import, .inference = &import->inference};
    start(&teller);
    snapshot_order_start(&teller.order, import);
    for (const struct snapshot_history *next; (next = snapshot_order_next(&teller.order));) write_row(&teller, next);
    if (teller.order.by_passes)
        catalog_set_fact(import->places.catalog, FACT_INFERRED_ORDER,
                         "This snapshot has no times, so its devices are lined up by their passes and steps.");
    /* After a failure, all stays open, as it was when the run died. */
    if (!import->inference.failed) {
        annotate_until(&teller, UINT64_MAX);
        end_backward(&teller);
        leave_calls(&teller, 0);
        inference_end_step(&import->inference);
    }
    array_each (block, &import->latecomers) snapshot_restate_block(import, block, 0);
    array_clear(&teller.order.histories);
    array_clear(&teller.calls);
    array_clear(&teller.wanted);
}
