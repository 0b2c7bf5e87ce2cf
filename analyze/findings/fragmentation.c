/* What the caching allocator reserves and cannot use. */
#include "analyze/allocator/in_force.h"
#include "analyze/findings/internal.h"
#include "analyze/replay/replay.h"
#include "formats/event/facts.h"

enum {
    MODELLED_EVENTS = 1 << 19,
    RUN_UP_EVENTS = 1 << 16,
    WASTE_PERCENT = 20,
    TIGHT_WASTE_PERCENT = 5,
    LEAST_WASTE = 60 << 20, /* three of the large pool's pages */
};

struct model {
    struct allocator *allocator;
    unsigned device;
    const struct tuning *tuning;
    struct map addresses; /* from the recorded ones to the model's, plus 1 */
    bool has_other_kinds; /* of segment: expandable already, or a private pool's */
    bool emptied;
};

static void model_birth(struct model *model, const struct block *block) {
    if (block->device != model->device || !block->size || tuning_has(model->tuning, block->birth)) return;
    struct allocator_block made =
        allocator_allocate(model->allocator, block->requested ? block->requested : block->size, block->stream);
    if (made.size) map_put(&model->addresses, block->address, made.address + 1);
    model->emptied = false;
}

static void model_restart(struct model *model, const struct moment *moment) {
    for (size_t slot = 0; slot < model->addresses.capacity; slot++) {
        uint64_t address = model->addresses.entries[slot].value;
        if (!address) continue;
        allocator_free(model->allocator, address - 1, false);
        allocator_release(model->allocator, address - 1);
    }
    map_empty(&model->addresses);
    moment_each_holding (holding, moment) model_birth(model, &holding->block);
    array_each (segment, &moment->segments)
        model->has_other_kinds |= segment->flags & MEMORY_EXPANDABLE || segment->pool;
}

static void model_event(struct model *model, const struct event *event) {
    uint64_t address = map_get(&model->addresses, event->address);
    bool held = event->kind == EVENT_FREE && event->flags & MEMORY_HELD;
    if (event->kind == EVENT_FREE && address) allocator_free(model->allocator, address - 1, held);
    if (event->kind == EVENT_RELEASE && address) allocator_release(model->allocator, address - 1);
    if (event->kind == EVENT_RELEASE || (event->kind == EVENT_FREE && !held))
        map_remove(&model->addresses, event->address);
    if (event->kind == EVENT_SEGMENT_ADD)
        model->has_other_kinds |= event->flags & MEMORY_EXPANDABLE || event->segment.pool;
    if (event->kind != EVENT_SEGMENT_REMOVE || model->emptied) return;
    allocator_empty_cache(model->allocator);
    model->emptied = true;
}

static void model_range(struct model *model, struct replay *replay, uint64_t first, uint64_t last) {
    const struct moment *moment = replay_seek(replay, first);
    model_restart(model, moment);
    for (const struct step *step; !model->has_other_kinds && (step = replay_next_until(replay, last));) {
        if (step->kind == STEP_RESTART)
            model_restart(model, moment);
        else if (step->kind == STEP_BIRTH)
            model_birth(model, &step->holding->block);
        else if (step->event->device == model->device)
            model_event(model, step->event);
    }
}

/* The reserved peak under expandable segments, or 0 if that cannot be told. */
static uint64_t predict_reserved(const struct adviser *adviser, struct allocator_settings settings, bool *sampled) {
    const struct scope *scope = adviser->scope;
    if (settings.expandable) return 0;
    settings.expandable = true;
    struct model model = {allocator_create(&settings, NULL), scope->device, &adviser->excerpt.tuning};
    struct replay *replay = replay_create(adviser->process);
    uint64_t end = scope->survey->end.position, last = MINIMUM(end, scope->range.first + MODELLED_EVENTS);
    model_range(&model, replay, scope->range.first, last);
    if (adviser->peak_position > last)
        model_range(&model, replay, MAXIMUM(last + 1, adviser->peak_position - RUN_UP_EVENTS), adviser->peak_position);
    *sampled = last < end;
    uint64_t reserved = model.has_other_kinds ? 0 : allocator_totals(model.allocator)->peak_reserved;
    replay_close(replay);
    map_clear(&model.addresses);
    allocator_destroy(model.allocator);
    return reserved;
}

void advise_fragmentation(struct adviser *adviser) {
    const char *backend = catalog_fact(adviser->process->catalog, FACT_ALLOCATOR_BACKEND);
    uint64_t reserved = adviser->scope->levels->peak_reserved;
    uint64_t capacity = process_capacity(adviser->process, adviser->scope->device);
    uint64_t limit = in_force_stated(adviser->process, adviser->scope->device, adviser->peak_position).limit;
    if (limit) capacity = limit;
    /* Some waste is usual, and matters only where the device is nearly full. */
    bool is_tight = capacity && reserved > capacity / 10 * 9;
    uint64_t least = MAXIMUM(LEAST_WASTE, reserved / 100 * (is_tight ? TIGHT_WASTE_PERCENT : WASTE_PERCENT));
    if (process_unseen(adviser->process) || !device_is_cuda(adviser->scope->device) ||
        adviser->excerpt.tuning.stay_cached || (backend && strcmp(backend, "native") != 0) ||
        reserved < adviser->peak + least)
        return;
    bool sampled = false;
    struct in_force in_force = in_force_after(adviser->process, adviser->scope->device, adviser->peak_position);
    uint64_t predicted = predict_reserved(adviser, in_force.settings, &sampled);
    if (!predicted || predicted + least > reserved) return;
    *array_push(adviser->findings) = (struct finding){
        FINDING_FRAGMENTATION,
        reserved - predicted,
        .of_reserved = true,
        .estimated = sampled || adviser->scope->range.first || catalog_fact(adviser->process->catalog, FACT_ORIGIN),
        .title = memory_string("The allocator's cache is fragmented"),
        .evidence = text_format("It reserved %s for a peak of %s, since free pieces of one segment cannot be joined "
                                "with another's.%s",
                                size_text(reserved, adviser->unit).text, size_text(adviser->peak, adviser->unit).text,
                                in_force.asked_in_vain ? " A variable asked for expandable segments, but they were not "
                                                         "in force: it was set too late, or was not read."
                                                       : ""),
        .change = memory_string("Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` before Python starts."),
        .position = adviser->peak_position,
        .remedy = "set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`",
    };
}
