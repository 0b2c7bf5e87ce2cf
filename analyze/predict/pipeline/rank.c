/* One rank of a predicted pipeline: each pass of each microbatch is a copy of its stage's part of the recorded one. */
#include "analyze/predict/pipeline/pipeline.h"

enum { STEPS = 2 }; /* the second shows what one step leaves to the next */

struct block_list {
    uint32_t *items;
    size_t count, capacity;
};

/* One microbatch on one stage. */
struct flight {
    struct map blocks, calls; /* the copies of the whole model's */
    struct block_list inputs, outputs, received, sent, saved;
};

struct writer {
    struct script *script;
    const struct pipeline_plan *plan;
    const struct script *whole;
    uint32_t rank;
    enum phase phase;
    uint32_t *residents;
    struct script_blocks optimizer_state;
    struct flight *flights;
    struct block_list gradients, kept, batch;
    struct block_list added;       /* gradients that go once they are added to those that are there */
    uint32_t added_since;          /* the place where the first of those was born */
    struct block_list last_inputs; /* the last stage's, which the latest loss holds through its graph */
    struct map gradient_nodes;     /* how many of this step's gradients each node has */
};

static void append(struct writer *writer, struct action action) {
    action.phase = writer->phase;
    action.event.thread = 0;
    script_append(writer->script, action);
}

static uint32_t allocate(struct writer *writer, struct script_block block, enum category category,
                         struct block_list *list) {
    bool has_role = category == CATEGORY_GRADIENT || category == CATEGORY_OPTIMIZER;
    block.address = 0;
    block.category = category;
    block.flags = (block.flags & ~SCRIPT_ROLE) | (has_role ? SCRIPT_ROLE : 0);
    uint32_t added = script_add_block(writer->script, block);
    append(writer, (struct action){{EVENT_ALLOCATE, .stack = block.stack}, added});
    if (has_role)
        append(writer, (struct action){{EVENT_ROLE, .module = script_module_of(writer->whole, block.node),
                                        .role.category = category},
                                       added});
    if (list) *array_push(list) = added;
    return added;
}

static void release_all(struct writer *writer, struct block_list *list) {
    array_each (block, list) append(writer, (struct action){{EVENT_FREE}, *block});
    array_clear(list);
}

static const struct stage_span *span_of(const struct writer *writer, uint32_t stage) {
    return stage < writer->plan->shape.stages ? &writer->plan->cuts->stages.items[stage] : NULL;
}

static bool is_sent_to(const struct stage_span *span, uint32_t block) {
    for (size_t i = 0; span && i < span->sent; i++)
        if (span->inputs.items[i] == block) return true;
    return false;
}

static uint32_t copy_call(struct writer *writer, struct flight *flight, uint32_t index) {
    struct script_call call = writer->whole->calls.items[index];
    call.origin = (uint32_t)map_get(&flight->calls, call.origin);
    uint32_t copy = script_add_call(writer->script, call);
    map_put(&flight->calls, index, copy);
    return copy;
}

static void enter_callers(struct writer *writer, struct flight *flight, uint32_t index) {
    if (!index) return;
    const struct script_call *call = &writer->whole->calls.items[index];
    enter_callers(writer, flight, call->parent);
    append(writer,
           (struct action){writer->whole->actions.items[call->enter].event, 0, copy_call(writer, flight, index)});
}

/* Any action but a birth. */
static void copy_action(struct writer *writer, struct flight *flight, struct action action) {
    enum event_kind kind = action.event.kind;
    uint32_t block = (uint32_t)map_get(&flight->blocks, action.block);
    if (kind == EVENT_FREE) append(writer, (struct action){{EVENT_FREE}, block});
    if (!event_is(&action.event, EVENTS_OF_PASS)) {
        array_last(&writer->script->actions)->event.time += action.event.time;
        return;
    }
    if (kind == EVENT_CALL_ENTER) copy_call(writer, flight, action.call);
    while (action.call && !map_get(&flight->calls, action.call))
        action.call = writer->whole->calls.items[action.call].parent;
    action.call = (uint32_t)map_get(&flight->calls, action.call);
    action.block = block ? block : writer->residents[action.block];
    if (!action.block) action.event.address = 0;
    append(writer, action);
}

static uint32_t copy_birth(struct writer *writer, struct flight *flight, const struct action *action,
                           enum category category, struct block_list *list) {
    size_t place = writer->script->actions.count;
    uint32_t copy = allocate(writer, writer->whole->blocks.items[action->block], category, list);
    writer->script->actions.items[place].event.time = action->event.time;
    /* One that a list holds goes with the list, whatever became of it in the recorded pass. */
    if (!list || list == &flight->saved) map_put(&flight->blocks, action->block, copy);
    return copy;
}

static void receive(struct writer *writer, const struct stage_span *span, size_t count, struct block_list *list) {
    for (size_t i = 0; span && i < count; i++) {
        struct script_block block = writer->whole->blocks.items[span->inputs.items[i]];
        block.stack = block.flags = 0;
        allocate(writer, block, CATEGORY_INPUT, list);
    }
}

static void run_forward(struct writer *writer, struct flight *flight, uint32_t stage) {
    const struct stage_span *span = span_of(writer, stage), *next = span_of(writer, stage + 1);
    struct block_list locals = {0};
    bool sends_outlast_backward =
        writer->plan->behaviour.preallocates || writer->plan->shape.kind == SCHEDULE_INTERLEAVED;
    enter_callers(writer, flight, span->caller);
    for (size_t i = span->sent; i < span->inputs.count; i++)
        allocate(writer, writer->whole->blocks.items[span->inputs.items[i]], CATEGORY_ACTIVATION, &flight->saved);
    for (uint32_t place = span->forward; place < span->forward_end; place++) {
        const struct action *action = &writer->whole->actions.items[place];
        const struct script_block *block = &writer->whole->blocks.items[action->block];
        if (action->event.kind != EVENT_ALLOCATE) {
            copy_action(writer, flight, *action);
            continue;
        }
        if (block_is_state(block)) continue;
        bool saved = block->death >= span->backward && block->death < span->backward_end;
        struct block_list *list = saved ? &flight->saved : NULL;
        if (action->block == writer->plan->cuts->output && writer->plan->behaviour.keeps_outputs)
            list = &writer->kept;
        else if (is_sent_to(next, action->block) && (!saved || sends_outlast_backward))
            list = &flight->outputs;
        else if (block->death >= span->forward_end && !saved)
            list = next && block->death < span->backward ? &locals : &flight->saved;
        copy_birth(writer, flight, action, block->category, list);
    }
    for (uint32_t open = next ? next->caller : 0; open; open = writer->whole->calls.items[open].parent)
        append(writer, (struct action){{EVENT_CALL_EXIT, .module = writer->whole->calls.items[open].module},
                                       0,
                                       (uint32_t)map_get(&flight->calls, open)});
    release_all(writer, &locals);
}

static void count_gradient(struct writer *writer, uint32_t node, uint64_t bytes, int64_t change) {
    uint64_t key = script_size_key(node, bytes), count = map_remove(&writer->gradient_nodes, key) + (uint64_t)change;
    if (count) map_put(&writer->gradient_nodes, key, count);
}

/* The node whose gradient a block of a backward pass is, or 0. That of a tied parameter waits for the other's. */
static uint32_t gradient_owner(const struct writer *writer, const struct stage_span *span,
                               const struct script_block *block) {
    const struct weight *end, *weight = weights_of(writer->whole, writer->whole->calls.items[block->call].node, &end);
    while (weight != end && !(weight->tied && weight->bytes == block->size)) weight++;
    if (weight != end && block->death >= span->backward_end) return weight->node;
    return block->category == CATEGORY_GRADIENT ? block->node : 0;
}

static bool fits_input(const struct writer *writer, const struct stage_span *span, uint64_t size) {
    for (size_t i = 0; i < span->sent; i++)
        if (writer->whole->blocks.items[span->inputs.items[i]].size == size) return true;
    return false;
}

static void backward_birth(struct writer *writer, struct flight *flight, const struct schedule_step *step,
                           const struct action *action) {
    const struct stage_span *span = span_of(writer, step->stage);
    struct script_block block = writer->whole->blocks.items[action->block];
    if (block_is_state(&block)) return;
    uint32_t owner = gradient_owner(writer, span, &block);
    if (owner && !step->microbatch) {
        block.node = owner;
        allocate(writer, block, CATEGORY_GRADIENT, &writer->gradients);
        count_gradient(writer, owner, block.size, 1);
    } else if (owner) {
        if (!writer->added.count) writer->added_since = block.birth;
        copy_birth(writer, flight, action, CATEGORY_TEMPORARY, &writer->added);
    } else {
        bool sent = block.death >= span->backward_end && flight->sent.count < span->sent &&
                    fits_input(writer, span, block.size);
        copy_birth(writer, flight, action, block.category, sent ? &flight->sent : &flight->saved);
    }
}

/* A node's gradients are added up once it has let go of what it was given, and not when its own scratch goes. */
static bool ends_node(const struct writer *writer, const struct action *action) {
    return action->event.kind == EVENT_BACKWARD_MARKER ||
           (action->event.kind == EVENT_FREE && writer->whole->blocks.items[action->block].birth < writer->added_since);
}

/* On one device, a residual's gradient is added to in place, from layer to layer. One that was received cannot be. */
static void add_to_received(struct writer *writer, struct flight *flight, const struct stage_span *span) {
    const struct script_block *gradient = &writer->whole->blocks.items[span->residual];
    bool sent = gradient->death >= span->backward_end && fits_input(writer, span, gradient->size);
    uint32_t sum = allocate(writer, *gradient, CATEGORY_TEMPORARY, sent ? &flight->sent : &flight->saved);
    if (!sent) map_put(&flight->blocks, span->residual, sum);
}

static void run_backward(struct writer *writer, struct flight *flight, const struct schedule_step *step) {
    const struct stage_span *span = span_of(writer, step->stage);
    append(writer, (struct action){{EVENT_BACKWARD_BEGIN}});
    for (uint32_t place = span->backward; place < span->backward_end; place++) {
        const struct action *action = &writer->whole->actions.items[place];
        if (span->residual && place == span->first_addition) add_to_received(writer, flight, span);
        if (action->event.kind != EVENT_ALLOCATE) {
            if (ends_node(writer, action)) release_all(writer, &writer->added);
            copy_action(writer, flight, *action);
        } else {
            backward_birth(writer, flight, step, action);
        }
    }
    release_all(writer, &writer->added);
    /* Any other that crossed the stage unseen. */
    while (flight->sent.count < span->sent)
        allocate(writer, writer->whole->blocks.items[span->inputs.items[flight->sent.count]], CATEGORY_TEMPORARY,
                 &flight->sent);
    append(writer, (struct action){{EVENT_BACKWARD_END}});
    release_all(writer, &flight->saved);
    map_clear(&flight->blocks);
    map_clear(&flight->calls);
}

/* Those that the recorded pass did not allocate here: it kept them from before, or another stage made them. */
static void add_missing_gradients(struct writer *writer) {
    array_each (weight, &writer->script->weights) {
        if (!weight->trained || weight->tied) continue;
        if (map_get(&writer->gradient_nodes, script_size_key(weight->node, weight->bytes)))
            count_gradient(writer, weight->node, weight->bytes, -1);
        else if (weight->bytes > SMALLEST_KNOWN_REQUEST || !device_has_caching_allocator(weight->device))
            allocate(writer, (struct script_block){weight->bytes, .node = weight->node, .device = weight->device},
                     CATEGORY_GRADIENT, &writer->gradients);
    }
    map_clear(&writer->gradient_nodes);
}

static void run_pass(struct writer *writer, struct flight *flight, const struct schedule_step *step) {
    bool forward = step->kind == SCHEDULE_STEP_FORWARD;
    struct event event = {EVENT_MICROBATCH_BEGIN, .stage = step->stage,
                          .label = {forward ? STRING_FORWARD : STRING_BACKWARD, step->microbatch}};
    writer->phase = forward ? PHASE_FORWARD : PHASE_BACKWARD;
    append(writer, (struct action){event});
    if (!forward) release_all(writer, &writer->last_inputs);
    if (forward)
        run_forward(writer, flight, step->stage);
    else
        run_backward(writer, flight, step);
    if (!forward && !step->microbatch && step->stage == writer->rank) add_missing_gradients(writer);
    event.kind = EVENT_MICROBATCH_END;
    append(writer, (struct action){event});
    writer->phase = PHASE_OTHER;
    if (forward) return;
    release_all(writer, &flight->received);
    if (step->stage + 1 == writer->plan->shape.stages && writer->plan->shape.kind != SCHEDULE_INTERLEAVED) {
        writer->last_inputs = flight->inputs;
        flight->inputs = (struct block_list){0};
    }
    release_all(writer, &flight->inputs);
}

/* Releases that allocate every receive buffer at the start also keep the handles of most sends until the step ends,
 * and so what was sent. 1f1b keeps only two: the last that its warm-up sends, and the last of all. */
static bool is_held_by_its_send(const struct pipeline_shape *shape, const struct schedule_step *step) {
    uint32_t warm_up = MINIMUM(shape->microbatches, shape->stages - step->stage);
    return shape->kind != SCHEDULE_1F1B || step->microbatch + 2 == warm_up ||
           step->microbatch + 1 == shape->microbatches;
}

static void take_step(struct writer *writer, const struct schedule_step *step) {
    const struct pipeline_shape *shape = &writer->plan->shape;
    struct flight *flight = &writer->flights[step->stage / shape->ranks * shape->microbatches + step->microbatch];
    const struct stage_span *span = span_of(writer, step->stage), *next = span_of(writer, step->stage + 1);
    bool lazy = !writer->plan->behaviour.preallocates;
    switch (step->kind) {
    case SCHEDULE_STEP_RECEIVE_INPUT: receive(writer, span, lazy ? span->sent : 0, &flight->inputs); break;
    case SCHEDULE_STEP_RECEIVE_GRADIENT: receive(writer, next, lazy && next ? next->sent : 0, &flight->received); break;
    case SCHEDULE_STEP_FREE_SENT_GRADIENT: release_all(writer, &flight->sent); break;
    case SCHEDULE_STEP_FREE_OUTPUT:
        if (lazy) release_all(writer, &flight->outputs);
        break;
    default:
        run_pass(writer, flight, step);
        if (step->kind == SCHEDULE_STEP_BACKWARD && !lazy && !is_held_by_its_send(shape, step))
            release_all(writer, &flight->outputs);
    }
}

/* Unless a recorded pipeline shows otherwise, the first rank is given the first input, and the last the targets. */
static void add_batch(struct writer *writer) {
    const struct script *whole = writer->whole;
    const struct stage_cuts *cuts = writer->plan->cuts;
    uint32_t start = cuts->stages.items[0].forward, targets = 0;
    const struct action *input = &whole->actions.items[start + 1];
    unsigned here =
        (writer->rank ? 0 : SCRIPT_ON_FIRST) | (writer->rank + 1 < writer->plan->shape.ranks ? 0 : SCRIPT_ON_LAST);
    for (uint32_t i = (uint32_t)whole->blocks.count; --i;) {
        struct script_block block = whole->blocks.items[i];
        if (block.birth >= start || block.death <= start || writer->residents[i] || block.flags & SCRIPT_ROLE ||
            (block.birth < cuts->iteration_first && block.category != CATEGORY_INPUT &&
             !cuts_is_target(cuts, whole, &block)))
            continue;
        unsigned where = block.flags & (SCRIPT_ON_FIRST | SCRIPT_ON_MIDDLE | SCRIPT_ON_LAST);
        targets += i != input->block && block.device == whole->blocks.items[input->block].device &&
                   block.size > sizeof(double);
        /* Token ids that came with no targets are their own. */
        bool is_own_target = !targets && strstr(catalog_string(whole->catalog, input->event.shape), "int");
        if (!where) where = i != input->block ? SCRIPT_ON_LAST : SCRIPT_ON_FIRST | (is_own_target ? SCRIPT_ON_LAST : 0);
        block.size *= writer->plan->shape.microbatches;
        if (where & (here ? here : SCRIPT_ON_MIDDLE)) allocate(writer, block, CATEGORY_INPUT, &writer->batch);
    }
}

static void step_optimizer(struct writer *writer) {
    struct step_scratch scratch = writer->plan->behaviour.scratch;
    struct block_list blocks = {0};
    struct script_block largest = {0};
    writer->phase = PHASE_OPTIMIZER;
    append(writer, (struct action){{EVENT_STEP_BEGIN, .optimizer = 1}});
    /* An optimizer makes its state in its first step, among whatever the passes have left in the allocator's cache. */
    if (writer->script->last_iteration == 1)
        array_each (block, &writer->optimizer_state) allocate(writer, *block, CATEGORY_OPTIMIZER, NULL);
    array_each (weight, &writer->script->weights) {
        struct script_block block = {(uint64_t)((double)weight->bytes * scratch.ratio + 0.5), .device = weight->device};
        if (!weight->trained || weight->tied) continue;
        if (scratch.all_at_once) allocate(writer, block, CATEGORY_TEMPORARY, &blocks);
        if (block.size > largest.size) largest = block;
    }
    if (!scratch.all_at_once) allocate(writer, largest, CATEGORY_TEMPORARY, &blocks);
    release_all(writer, &blocks);
    release_all(writer, &writer->gradients);
    append(writer, (struct action){{EVENT_STEP_END, .optimizer = 1}});
}

static void run_step(struct writer *writer, const struct schedule_steps *steps, size_t flight_count) {
    writer->script->last_iteration++;
    writer->phase = PHASE_OTHER;
    add_batch(writer);
    release_all(writer, &writer->kept);
    array_each (step, steps) take_step(writer, step);
    release_all(writer, &writer->last_inputs);
    for (struct flight *flight = writer->flights; flight < writer->flights + flight_count; flight++) {
        release_all(writer, &flight->sent);
        release_all(writer, &flight->outputs);
    }
    if (writer->kept.count) {
        struct script_block merged = writer->script->blocks.items[writer->kept.items[0]];
        merged.size *= writer->kept.count;
        merged.stack = 0;
        allocate(writer, merged, CATEGORY_OTHER, &writer->batch);
    }
    release_all(writer, &writer->batch);
    step_optimizer(writer);
}

void pipeline_write_rank(struct script *script, const struct pipeline_plan *plan, uint32_t rank,
                         const struct schedule_steps *steps) {
    const struct pipeline_shape *shape = &plan->shape;
    size_t flight_count = (size_t)shape->stages / shape->ranks * shape->microbatches;
    script_start(script, plan->whole->catalog, plan->whole->tree);
    struct writer writer = {script, plan, plan->whole, rank};
    writer.residents = memory_zeroed(plan->whole->blocks.count, sizeof *writer.residents);
    writer.flights = memory_zeroed(flight_count, sizeof *writer.flights);
    pipeline_add_residents(script, plan, rank, writer.residents, &writer.optimizer_state);
    for (size_t i = 0; plan->behaviour.preallocates && i < flight_count; i++) {
        uint32_t stage = (uint32_t)(i / shape->microbatches) * shape->ranks + rank;
        const struct stage_span *span = span_of(&writer, stage), *next = span_of(&writer, stage + 1);
        receive(&writer, span, span->sent, NULL);
        receive(&writer, next, next ? next->sent : 0, NULL);
    }
    while (script->last_iteration < STEPS) run_step(&writer, steps, flight_count);
    script_index(script);
    array_clear(&writer.optimizer_state);
    array_clear(&writer.kept);
    free(writer.residents);
    free(writer.flights);
}
