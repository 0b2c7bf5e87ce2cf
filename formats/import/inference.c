#include "formats/import/inference.h"

#include "formats/base/text.h"

#include <stdio.h>

enum { MOST_INPUTS = 16, INPUT_CALLS = 2, MOST_INPUT_SITES = 1 << 16, MOST_OPTIMIZERS = 64 };

void inference_clear(struct inference *inference) {
    array_clear(&inference->newborns);
    array_clear(&inference->states);
    map_clear(&inference->optimizers);
    map_clear(&inference->candidates[0]);
    map_clear(&inference->candidates[1]);
    map_clear(&inference->input_sites);
}

void inference_emit(struct inference *inference, struct event event) {
    event.time = inference->time;
    event.thread = inference->thread;
    if (event.kind == EVENT_OUT_OF_MEMORY || event.kind == EVENT_ALLOCATE)
        inference->failed = event.kind == EVENT_OUT_OF_MEMORY;
    trace_stream_event(inference->stream, &event);
}

static const struct block *block_at(const struct inference *inference, uint64_t key) {
    return tracker_block_of(map_get(&trace_stream_tracker(inference->stream)->blocks, key));
}

const struct block *inference_block(const struct inference *inference, unsigned device, uint64_t address) {
    return block_at(inference, tracker_key(device, address));
}

static const struct block *still_live(const struct inference *inference, const struct newborn *newborn) {
    const struct block *block = block_at(inference, newborn->key);
    return block && block->birth == newborn->birth ? block : NULL;
}

void inference_role(struct inference *inference, const struct block *block, enum category category, uint32_t module) {
    if (!block || block->roles.count) return;
    inference_emit(inference, (struct event){.kind = EVENT_ROLE,
                                             .device = block->device,
                                             .address = block->address,
                                             .size = block->size,
                                             .module = module,
                                             .role.category = category});
}

static void add_newborn(const struct inference *inference, struct newborns *list, struct newborn newborn) {
    if (list->count == list->capacity) {
        size_t kept = 0;
        array_each (older, list) {
            if (still_live(inference, older)) list->items[kept++] = *older;
        }
        list->count = kept;
        array_reserve(list, 2 * kept + 256);
    }
    list->items[list->count++] = newborn;
}

void inference_allocate(struct inference *inference, struct event event, struct place place, uint32_t module) {
    const struct tracker *tracker = trace_stream_tracker(inference->stream);
    struct newborn newborn = {tracker_key(event.device, event.address), tracker->position};
    event.kind = EVENT_ALLOCATE;
    inference_emit(inference, event);
    if (place.category != CATEGORY_COUNT) {
        inference_role(inference, block_at(inference, newborn.key), place.category, module);
    } else if (!(event.flags & MEMORY_PREEXISTING) && !tracker->forward.calls) {
        bool is_own_work = inference->in_step && !inference->in_backward && !place.closure_call;
        add_newborn(inference, is_own_work ? &inference->states : &inference->newborns, newborn);
        inference->step_is_due |= place.unscales && !inference->in_step;
    }
}

static void settle(struct inference *inference, struct newborns *list, enum phase phase, enum category category) {
    array_each (newborn, list) {
        const struct block *block = still_live(inference, newborn);
        if (block && block->phase == phase && !(block->marks & BLOCK_RECOMPUTED) && !inference->failed)
            inference_role(inference, block, category, block->module);
    }
    list->count = inference->newborns.count = 0;
}

static bool is_outside_passes(const struct block *block) {
    return block->phase != PHASE_FORWARD && block->phase != PHASE_BACKWARD;
}

/* The step that GradScaler left out ends an iteration all the same. */
static void add_skipped_step(struct inference *inference) {
    struct event event = {.kind = EVENT_STEP_BEGIN, .optimizer = MAXIMUM(inference->optimizer, 1)};
    inference_emit(inference, event);
    event.kind = EVENT_STEP_END;
    event.flags = STEP_SKIPPED;
    inference_emit(inference, event);
    inference->step_is_due = false;
}

static uint64_t site_of(const struct block *block) { return map_mix(block->size) + block->stack; }

/* A batch dies soon, unlike a result that is kept from each step. So after the first call, a block is only taken for
 * an input when it dies, or when one like it has. */
void inference_inputs(struct inference *inference) {
    if (inference->in_backward) return;
    if (inference->step_is_due) add_skipped_step(inference);
    /* An optimizer calls its closure before it makes any state, whatever the stacks show. */
    if (inference->in_step && !inference->step_had_backward) {
        array_each (newborn, &inference->states) add_newborn(inference, &inference->newborns, *newborn);
        inference->states.count = 0;
    }
    size_t count = inference->newborns.count;
    if (++inference->root_calls % INPUT_CALLS == 0) {
        struct map older = inference->candidates[1];
        inference->candidates[1] = inference->candidates[0];
        inference->candidates[0] = older;
        map_empty(&inference->candidates[0]);
    }
    /* A long run of blocks is more likely a copy of a model than a batch. */
    for (size_t i = count - MINIMUM(count, MOST_INPUTS); i < count && count <= 16 * MOST_INPUTS; i++) {
        const struct block *block = still_live(inference, &inference->newborns.items[i]);
        if (!block || !is_outside_passes(block)) continue;
        map_put(&inference->candidates[0], block->birth, 1);
        if ((inference->root_calls == 1 && count <= MOST_INPUTS / 2) ||
            map_get(&inference->input_sites, site_of(block)))
            inference_role(inference, block, CATEGORY_INPUT, 0);
    }
    inference->newborns.count = 0;
}

void inference_free(struct inference *inference, const struct block *block, struct event event) {
    if (block && is_outside_passes(block) && !(block->marks & BLOCK_PREEXISTING) &&
        (map_get(&inference->candidates[0], block->birth) || map_get(&inference->candidates[1], block->birth))) {
        if (inference->input_sites.count >= MOST_INPUT_SITES) map_empty(&inference->input_sites);
        map_put(&inference->input_sites, site_of(block), 1);
        inference_role(inference, block, CATEGORY_INPUT, 0);
    }
    event.kind = EVENT_FREE;
    event.stack = event.stream = 0;
    inference_emit(inference, event);
}

void inference_begin_backward(struct inference *inference, uint32_t stack) {
    if (inference->in_backward) return;
    inference->in_backward = inference->step_had_backward = true;
    inference->backward_thread = inference->thread;
    inference_emit(inference, (struct event){.kind = EVENT_BACKWARD_BEGIN, .stack = stack});
}

void inference_end_backward(struct inference *inference) {
    if (!inference->in_backward) return;
    uint32_t thread = inference->thread;
    inference->in_backward = false;
    inference->thread = inference->backward_thread;
    settle(inference, &inference->newborns, PHASE_BACKWARD, CATEGORY_GRADIENT);
    inference_emit(inference, (struct event){.kind = EVENT_BACKWARD_END, .flags = inference->failed ? CALL_FAILED : 0});
    inference->thread = thread;
}

void inference_begin_step(struct inference *inference, uint32_t optimizer, uint32_t stack) {
    if (inference->in_step) return;
    inference->in_step = true;
    inference->step_had_backward = inference->step_is_due = false;
    inference->optimizer = optimizer;
    inference_emit(inference, (struct event){.kind = EVENT_STEP_BEGIN, .optimizer = optimizer, .stack = stack});
}

void inference_end_step(struct inference *inference) {
    if (!inference->in_step) return;
    inference->in_step = false;
    settle(inference, &inference->states, PHASE_OPTIMIZER, CATEGORY_OPTIMIZER);
    inference_emit(inference, (struct event){.kind = EVENT_STEP_END,
                                             .optimizer = inference->optimizer,
                                             .flags = inference->failed ? CALL_FAILED : 0});
}

uint32_t inference_optimizer(struct inference *inference, const char *annotation) {
    static const char start[] = "Optimizer.step#";
    if (!text_starts_with(annotation, start)) return 0;
    char class_name[128];
    snprintf(class_name, sizeof class_name, "%.*s", (int)strcspn(annotation + strlen(start), "."),
             annotation + strlen(start));
    uint32_t name = catalog_intern_string(trace_stream_catalog(inference->stream), class_name);
    uint32_t id = (uint32_t)map_get(&inference->optimizers, name);
    if (id || inference->optimizers.count >= MOST_OPTIMIZERS) return id ? id : MOST_OPTIMIZERS;
    id = (uint32_t)inference->optimizers.count + 1;
    map_put(&inference->optimizers, name, id);
    inference_emit(inference, (struct event){.kind = EVENT_OPTIMIZER, .optimizer = id, .label.name = name});
    return id;
}
