#include "analyze/predict/pipeline/pipeline.h"

#include "analyze/predict/script/lifetime.h"
#include "formats/base/text.h"

static const struct action *action_at(const struct script *script, uint32_t place) {
    return &script->actions.items[place];
}

/* The iteration's first backward pass, and the forward pass that it belongs to. */
static bool find_pass(struct stage_span *pass, const struct script *script, const struct stage_cuts *cuts) {
    uint32_t place = cuts->iteration_first;
    while (place < cuts->iteration_end && action_at(script, place)->event.kind != EVENT_BACKWARD_BEGIN) place++;
    *pass = (struct stage_span){NEVER, place, place + 1};
    if (place == cuts->iteration_end) return false;
    pass->backward_end = place = script_backward_end(script, place);
    array_each (call, &script->calls) {
        if (!call->parent && call->enter >= cuts->iteration_first && call->enter < pass->forward_end &&
            call->backward_begin < place)
            pass->forward = MINIMUM(pass->forward, call->enter);
    }
    return place < cuts->iteration_end && pass->forward != NEVER;
}

/* The earlier stages get one more where the layers do not divide evenly. */
static bool share_layers(uint32_t *first_calls, const struct script *script, const struct layers *layers,
                         const struct stage_span *pass, uint32_t stages, struct error *error) {
    uint32_t *is_layer = layers_by_node(layers, script);
    ARRAY(uint32_t) calls = {0};
    for (uint32_t place = pass->forward; place < pass->forward_end; place++) {
        const struct action *action = action_at(script, place);
        const struct script_call *call = &script->calls.items[action->call];
        if (action->event.kind == EVENT_CALL_ENTER && is_layer[call->node] && call_is_outermost_of_node(script, call))
            *array_push(&calls) = action->call;
    }
    size_t count = calls.count;
    for (uint32_t stage = 0; count >= stages && stage < stages; stage++)
        first_calls[stage] = calls.items[stage * (count / stages) + MINIMUM(stage, count % stages)];
    free(is_layer);
    array_clear(&calls);
    return count >= stages || error_set(error, "%zu layer%s cannot fill %u stages", count, text_plural(count), stages);
}

static bool has_input(const struct stage_span *span, uint32_t block) {
    array_each (input, &span->inputs) {
        if (*input == block) return true;
    }
    return false;
}

/* What needs a gradient passes through every stage up to the last that takes it. Masks and position tables are made,
 * or received, by each stage that takes them. */
static void find_inputs(struct stage_span *span, const struct script *script, const struct stage_span *pass) {
    for (uint32_t place = span->forward; place < pass->forward_end; place++) {
        const struct action *action = action_at(script, place);
        const struct script_block *block = &script->blocks.items[action->block];
        bool trained = action->event.flags & (TENSOR_REQUIRES_GRAD | TENSOR_HAS_GRAPH);
        if (action->event.kind != EVENT_CALL_INPUT || block->birth < pass->forward || block->birth >= span->forward ||
            block->flags & SCRIPT_ROLE || (!trained && place >= span->forward_end) || has_input(span, action->block))
            continue;
        size_t index = trained ? span->sent++ : span->inputs.count;
        *array_insert(&span->inputs, index) = action->block;
    }
}

/* A pre-norm layer first adds to its residual's gradient as the backward pass leaves a norm: the addend is freed there,
 * and no sum is allocated. */
static bool is_added_in_place(const struct script *script, uint32_t place, uint64_t size) {
    const struct action *action = action_at(script, place), *before = action - 1;
    const struct script_block *addend = &script->blocks.items[action->block];
    if (action->event.kind != EVENT_FREE || addend->size != size || !script->calls.items[addend->call].is_leaf ||
        !call_in_backward(&script->calls.items[addend->call], addend->birth) ||
        !call_in_backward(&script->calls.items[addend->call], place) || !script_has_weights(script, addend->call) ||
        weights_matrix(script, script->calls.items[addend->call].node))
        return false;
    return action[1].event.kind == EVENT_BACKWARD_MARKER && before->event.kind != EVENT_ALLOCATE;
}

static void find_residual(struct stage_span *span, const struct script *script, const struct stage_span *next) {
    uint64_t size = next->sent ? script->blocks.items[next->inputs.items[0]].size : 0;
    uint32_t place = span->backward;
    while (place < span->backward_end && !is_added_in_place(script, place, size)) place++;
    if (place >= span->backward_end) return;
    span->first_addition = place;
    /* What is added to is the newest gradient of that size. In a recorded pipeline, it may be the stage's own. */
    while (action_at(script, --place)->phase == PHASE_BACKWARD && place) {
        const struct script_block *block = &script->blocks.items[action_at(script, place)->block];
        if (block->birth != place || block->size != size || block->category != CATEGORY_TEMPORARY ||
            block->death <= span->first_addition)
            continue;
        if (place < span->backward) span->residual = action_at(script, place)->block;
        return;
    }
}

static uint32_t find_output(const struct script *script, const struct stage_span *last) {
    uint32_t output = 0, returner = 0;
    for (uint32_t place = last->forward; place < last->forward_end; place++) {
        const struct action *action = action_at(script, place);
        const struct script_call *call = &script->calls.items[action->call];
        if (action->event.kind != EVENT_CALL_OUTPUT || !action->call || call->parent ||
            !(action->event.flags & TENSOR_HAS_GRAPH) ||
            !(action_at(script, call->enter)->event.flags & CALL_HAS_PARAMETERS) ||
            script->blocks.items[action->block].birth < last->forward)
            continue;
        if (returner != action->call || script->blocks.items[action->block].size > script->blocks.items[output].size)
            output = action->block;
        returner = action->call;
    }
    return output;
}

bool cuts_make(struct stage_cuts *cuts, const struct script *script, const struct layers *layers,
               const uint32_t *first_calls, uint32_t stages, struct error *error) {
    *cuts = (struct stage_cuts){0};
    script_iteration(script, script->last_iteration, &cuts->iteration_first, &cuts->iteration_end);
    struct stage_span pass;
    if (!find_pass(&pass, script, cuts))
        return error_set(error,
                         "a pipeline is predicted from a forward pass and its backward pass, and the trace has none");
    uint32_t *shared = memory_zeroed(stages, sizeof *shared);
    bool made = first_calls || share_layers(shared, script, layers, &pass, stages, error);
    *array_push(&cuts->stages) = pass;
    for (uint32_t stage = 1; made && stage < stages; stage++) {
        const struct script_call *first = &script->calls.items[(first_calls ? first_calls : shared)[stage]];
        struct stage_span *previous = array_last(&cuts->stages);
        /* Frozen layers have no backward pass, and nor has anything before them. */
        uint32_t middle = MAXIMUM(MINIMUM(first->backward_end, previous->backward_end), pass.backward);
        struct stage_span span = {first->enter, pass.forward_end, pass.backward, middle, first->parent};
        previous->forward_end = first->enter;
        previous->backward = middle;
        *array_push(&cuts->stages) = span;
    }
    array_each (span, &cuts->stages) find_inputs(span, script, &pass);
    for (uint32_t stage = 0; made && !first_calls && stage + 1 < stages; stage++)
        find_residual(&cuts->stages.items[stage], script, &cuts->stages.items[stage + 1]);
    cuts->output = find_output(script, array_last(&cuts->stages));
    free(shared);
    return made;
}

bool cuts_is_target(const struct stage_cuts *cuts, const struct script *script, const struct script_block *block) {
    const struct script_block *blocks = script->blocks.items;
    return block->category == CATEGORY_OTHER && !action_at(script, block->birth)->iteration &&
           (block->size == blocks[cuts->output].size ||
            block->size == blocks[action_at(script, cuts->stages.items[0].forward + 1)->block].size);
}

void cuts_clear(struct stage_cuts *cuts) {
    array_each (span, &cuts->stages) array_clear(&span->inputs);
    array_clear(&cuts->stages);
}
