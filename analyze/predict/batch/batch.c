#include "analyze/predict/batch/batch.h"

#include "analyze/predict/checkpoint/checkpoint.h"
#include "formats/event/shape.h"

#include <math.h>

enum { INDEX_BYTES = 8 };

struct estimator {
    const struct script *script;
    uint64_t batch, length; /* `length` is the second dimension of an input that has two */
    bool *grows;
    uint64_t *cast_doubles;  /* by call: twice the size of autocast's largest copy of a weight */
    bool *embeds_positions;  /* by call */
    struct map weight_sizes; /* in full and half precision */
    struct map local_sizes;  /* of the blocks that a call took or made, by call: 1 fixed, 2 growing */
    struct map growing_sizes, passed_sizes;
    struct map bias_sizes; /* of attention's position biases, which one batch shares */
};

/* Of an outermost call's input; of rank 0 for any other event. */
static struct shape shape_of_input(const struct catalog *catalog, const struct event *event) {
    return shape_parse(event->kind == EVENT_CALL_INPUT ? catalog_string(catalog, event->shape) : "");
}

uint64_t batch_of_input(const struct catalog *catalog, const struct event *event) {
    return shape_of_input(catalog, event).rows;
}

/* The widest first input of an iteration's first pass, as an epoch's last batch is often short. */
static struct shape widest_input(const struct script *script) {
    struct shape widest = {0};
    uint32_t seen_in = 0;
    bool trained = false;
    array_each (action, &script->actions) {
        struct shape shape = shape_of_input(script->catalog, &action->event);
        const struct script_call *call = &script->calls.items[action->call];
        if (!shape.rank || !action->call || call->recomputed || action->iteration == seen_in) continue;
        uint16_t flags = script->actions.items[call->enter].event.flags;
        bool trains = flags & CALL_GRAD_ENABLED;
        if (!(flags & CALL_HAS_PARAMETERS) || trains < trained) continue;
        if (trains) seen_in = action->iteration;
        if (!widest.rank || trains > trained || shape.rows > widest.rows) widest = shape;
        if (!trains) seen_in = 0;
        trained = trains;
    }
    return widest;
}

uint64_t batch_recorded(const struct script *script) { return widest_input(script).rows; }

uint64_t batch_by_comparison(const struct script *script, uint64_t recorded, const struct script *other) {
    double batch = (double)recorded * widest_input(other).elements / widest_input(script).elements;
    return batch >= 1 && batch < INT32_MAX ? (uint64_t)llround(batch) : 0;
}

static bool uses_weight_of(const struct script *script, uint32_t call, uint64_t size) {
    const struct weight *end, *weight = weights_of(script, script->calls.items[call].node, &end);
    while (weight != end && weight->bytes != size && weight->bytes != size * 2) weight++;
    return weight != end;
}

static uint64_t local_kind(const struct estimator *estimator, const struct script_block *block) {
    return map_get(&estimator->local_sizes, script_size_key(block->call, block->size));
}

static bool is_shared_by_batch(const struct estimator *estimator, const struct script_block *block) {
    return estimator->embeds_positions[block->call] ||
           (!estimator->script->calls.items[block->call].is_leaf && map_get(&estimator->bias_sizes, block->size));
}

static bool grows_in_forward(const struct estimator *estimator, const struct script_block *block) {
    if (estimator->batch > 1 && block->size == estimator->length * INDEX_BYTES) return false;
    if (is_shared_by_batch(estimator, block)) return false;
    /* A kernel's own copy of the weights, in its own layout. Under autocast, that is no longer of full precision. */
    return block->holder != block->call || estimator->cast_doubles[block->call] == block->size ||
           !uses_weight_of(estimator->script, block->call, block->size) || local_kind(estimator, block) == 2;
}

static bool gradient_is_born(const struct script *script, const struct script_call *call, uint64_t size) {
    for (uint32_t place = call->backward_begin; place < call->backward_end; place++) {
        const struct script_block *block = &script->blocks.items[script->actions.items[place].block];
        if (block->birth == place && block->flags & SCRIPT_ROLE && block->size == size) return true;
    }
    return false;
}

/* A gradient has the size of what it is the gradient of. */
static bool grows_in_backward(const struct estimator *estimator, const struct script_block *block) {
    const struct script *script = estimator->script;
    const struct script_call *call = &script->calls.items[block->call];
    uint64_t local = local_kind(estimator, block);
    if (is_shared_by_batch(estimator, block)) return false;
    if (!map_get(&estimator->weight_sizes, block->size)) return local != 1;
    if (!uses_weight_of(script, block->call, block->size)) return map_get(&estimator->growing_sizes, block->size);
    if (local != 2) return false;
    /* It could be either's. A weight's that is not kept is added up at once, and an input's is handed on. */
    return !call_in_backward(call, block->death) || gradient_is_born(script, call, block->size);
}

/* It is born and freed within one pass of one call. */
static bool is_passing(const struct script *script, const struct script_block *block) {
    const struct script_call *call = &script->calls.items[block->call];
    return block->death < (block->birth < call->exit ? call->exit : call->backward_end);
}

static bool grows(const struct estimator *estimator, const struct action *birth) {
    const struct script_block *block = &estimator->script->blocks.items[birth->block];
    if (block->flags & (SCRIPT_ROLE | SCRIPT_CAST) || block->category == CATEGORY_WORKSPACE ||
        block->size % estimator->batch ||
        (device_has_caching_allocator(block->device) && block->size <= SMALLEST_KNOWN_REQUEST))
        return false;
    if (is_passing(estimator->script, block) && scratch_unfolds_one_sample(estimator->script, block, estimator->batch))
        return false;
    if (checkpoint_copies_generator(estimator->script, block->stack)) return false;
    if (birth->phase == PHASE_FORWARD || block->flags & SCRIPT_RECOMPUTED) return grows_in_forward(estimator, block);
    if (birth->phase == PHASE_BACKWARD) return grows_in_backward(estimator, block);
    /* In set-up, a data set that batches are cut from is an input too. */
    if (birth->phase == PHASE_SETUP && !block->node && map_get(&estimator->passed_sizes, block->size)) return true;
    if (birth->phase == PHASE_SETUP)
        return block->category == CATEGORY_INPUT && block->death != NEVER &&
               estimator->script->actions.items[block->death].iteration < estimator->script->last_iteration;
    return birth->phase == PHASE_OTHER &&
           (block->category == CATEGORY_INPUT || !map_get(&estimator->weight_sizes, block->size));
}

static void note_size(struct estimator *estimator, uint32_t call, uint32_t block) {
    uint64_t size = estimator->script->blocks.items[block].size, key = script_size_key(call, size);
    if (estimator->script->blocks.items[block].flags & (SCRIPT_ROLE | SCRIPT_CAST)) return;
    map_put(&estimator->local_sizes, key, MAXIMUM(map_get(&estimator->local_sizes, key), 1U + estimator->grows[block]));
    if (estimator->grows[block]) map_put(&estimator->growing_sizes, size, 1);
}

static const struct action *first_save(const struct script *script, const struct script_call *call) {
    for (uint32_t place = call->enter; call->exit != NEVER && place < call->exit; place++)
        if (script->actions.items[place].event.kind == EVENT_SAVE) return &script->actions.items[place];
    return NULL;
}

/* Whether the call returns that many rows of its matrix, in full or half precision, as a lookup in a table does. */
static bool looks_up(const struct script *script, uint32_t call, uint64_t rows) {
    const struct weight *table = weights_matrix(script, script->calls.items[call].node);
    if (!table || !script->calls.items[call].is_leaf) return false;
    uint64_t elements = rows * table->shape.columns;
    return call_output_size(script, call) == elements * 4 || call_output_size(script, call) == elements * 2;
}

/* An embedding that is given one index for each position, or each pair of them, serves the whole batch. */
static bool gives_positions(const struct estimator *estimator, const struct action *input) {
    const struct script *script = estimator->script;
    uint64_t length = estimator->length;
    if (!input->call || !input->block || estimator->batch <= 1 || !length || length >= INT32_MAX) return false;
    uint64_t rows = looks_up(script, input->call, length) ? length : length * length;
    if (!looks_up(script, input->call, rows)) return false;
    /* The indices that it saves tell more than their block does, which may be a longer buffer or a repeated one. */
    const struct action *save = first_save(script, &script->calls.items[input->call]);
    const struct script_block *block = &script->blocks.items[input->block];
    return (save ? save->event.size : block->size) == rows * INDEX_BYTES ||
           (!save && block->category == CATEGORY_BUFFER);
}

/* In full precision and in half, unless something that grows is known to have that size too. */
static void note_bias(struct estimator *estimator, uint64_t size) {
    for (int halved = 0; halved < 2 && size % (estimator->length * estimator->length) == 0; halved++, size /= 2)
        if (!map_get(&estimator->growing_sizes, size)) map_put(&estimator->bias_sizes, size, 1);
}

static void follow(struct estimator *estimator, const struct action *action) {
    const struct script *script = estimator->script;
    const struct script_block *block = &script->blocks.items[action->block];
    if (action->event.kind == EVENT_CALL_INPUT) {
        estimator->embeds_positions[action->call] |= gives_positions(estimator, action);
        note_size(estimator, action->call, action->block);
    }
    if (action->event.kind != EVENT_ALLOCATE) return;
    estimator->grows[action->block] = grows(estimator, action);
    if (estimator->embeds_positions[block->call] && action->phase == PHASE_FORWARD) note_bias(estimator, block->size);
    if (action->phase == PHASE_FORWARD || block->flags & SCRIPT_RECOMPUTED)
        note_size(estimator, block->call, action->block);
}

void batch_estimate(struct batch_fit *fit, const struct script *script, uint64_t recorded) {
    struct estimator estimator = {script, recorded};
    estimator.grows = memory_zeroed(script->blocks.count, sizeof *estimator.grows);
    estimator.embeds_positions = memory_zeroed(script->calls.count, sizeof *estimator.embeds_positions);
    estimator.cast_doubles = memory_zeroed(script->calls.count, sizeof *estimator.cast_doubles);
    struct shape input = widest_input(script);
    if (input.rank == 2) estimator.length = input.columns;
    array_each (weight, &script->weights) {
        map_put(&estimator.weight_sizes, weight->bytes, 1);
        map_put(&estimator.weight_sizes, weight->bytes / 2, 1);
    }
    array_each (action, &script->actions) {
        if (shape_of_input(script->catalog, &action->event).rank)
            map_put(&estimator.passed_sizes, action->event.size, 1);
    }
    array_each (block, &script->blocks) {
        uint64_t *doubled = &estimator.cast_doubles[block->call];
        if (block->flags & SCRIPT_CAST) *doubled = MAXIMUM(*doubled, 2 * block->size);
    }
    array_each (action, &script->actions) follow(&estimator, action);

    *fit = (struct batch_fit){0};
    array_resize(fit, script->blocks.count);
    for (size_t i = 0; i < fit->count; i++) {
        const struct script_block *block = &script->blocks.items[i];
        struct batch_growth *growth = &fit->items[i];
        double size = (double)block->size;
        *growth =
            estimator.grows[i] ? (struct batch_growth){.linear = size / (double)recorded} : (struct batch_growth){size};
        scratch_of_column_sum(script, block, recorded, &growth->sum);
    }
    free(estimator.grows);
    free(estimator.cast_doubles);
    free(estimator.embeds_positions);
    map_clear(&estimator.weight_sizes);
    map_clear(&estimator.local_sizes);
    map_clear(&estimator.growing_sizes);
    map_clear(&estimator.passed_sizes);
    map_clear(&estimator.bias_sizes);
}

static uint64_t whole_bytes(double size) { return (uint64_t)llround(fmin(fmax(size, 1), 0x1p47)); }

static uint64_t size_at(const struct batch_growth *growth, double batch) {
    if (growth->sum.columns) return scratch_size(&growth->sum, batch);
    return whole_bytes(growth->fixed + (growth->linear + growth->square * batch) * batch);
}

/* A saved tensor grows with its block; or by itself, where it repeats one that the whole batch shares. */
static void resize_saves(struct script *script, const struct batch_fit *fit, double recorded, double batch) {
    array_each (action, &script->actions) {
        uint64_t size = script->blocks.items[action->block].size;
        if (!size || !action->event.size || !event_is(&action->event, EVENTS_OF_SAVING)) continue;
        double ratio = (double)size_at(&fit->items[action->block], batch) / (double)size;
        if (ratio == 1 && action->event.flags & SAVED_BROADCAST) ratio = batch / recorded;
        action->event.size = whole_bytes((double)action->event.size * ratio);
    }
}

void batch_apply(struct script *script, const struct batch_fit *fit, uint64_t recorded, uint64_t batch) {
    resize_saves(script, fit, (double)recorded, (double)batch);
    for (size_t i = 1; i < fit->count; i++) {
        struct script_block *block = &script->blocks.items[i];
        uint64_t rounded = size_at(&fit->items[i], (double)batch);
        if (rounded != block->size) block->address = 0;
        block->size = rounded;
    }
    /* Their shapes are no longer true. */
    array_each (action, &script->actions) {
        if (action->event.kind == EVENT_CALL_INPUT || action->event.kind == EVENT_CALL_OUTPUT)
            action->event.shape = 0, action->event.size = 0;
    }
}
