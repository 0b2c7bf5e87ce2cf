/* Blocks that only Python's cycle collector frees. */
#include "analyze/explain/growth.h"
#include "analyze/explain/sites.h"
#include "analyze/explain/walker.h"

enum { WATCHED_EVENTS = 1 << 18, LINGERING_ITERATIONS = 2 };

struct victim {
    uint64_t size;
    uint32_t stack, node, iteration;
};

struct tally {
    struct leak leak;
    uint64_t bytes, in_collection;
    uint32_t iterations, longest_wait;
};

struct watch {
    const struct scope *scope;
    struct sites sites;
    struct map places, iterations_seen;
    ARRAY(struct tally) tallies;
    ARRAY(struct victim) victims; /* of the collection under way */
    uint64_t collection_start;
    bool takes_model;
};

static void count_victim(struct watch *watch, const struct victim *victim, uint32_t now) {
    const struct tree *tree = &watch->scope->process->tree;
    uint64_t key = sites_key(&watch->sites, victim->stack), place = map_get(&watch->places, key);
    if (!place) {
        array_push(&watch->tallies)->leak = (struct leak){
            LEAK_GARBAGE, key, victim->stack, victim->node, .first_iteration = victim->iteration, .released = true};
        map_put(&watch->places, key, place = watch->tallies.count);
    }
    struct tally *tally = &watch->tallies.items[place - 1];
    struct leak *leak = &tally->leak;
    while (!tree_contains(tree, leak->node, victim->node)) leak->node = tree->nodes.items[leak->node].parent;
    leak->first_iteration = MINIMUM(leak->first_iteration, victim->iteration);
    leak->last_iteration = MAXIMUM(leak->last_iteration, victim->iteration);
    tally->bytes += victim->size;
    tally->iterations += !map_put(&watch->iterations_seen, map_mix(key) + victim->iteration, 1);
    if (now > victim->iteration) tally->longest_wait = MAXIMUM(tally->longest_wait, now - victim->iteration);
    tally->in_collection += victim->size;
    if (tally->in_collection <= leak->held) return;
    leak->held = tally->in_collection;
    leak->position = watch->collection_start;
}

/* A trainer that is dropped whole takes its lists with it, and those were no garbage until then. */
static void end_collection(struct watch *watch, const struct moment *moment) {
    uint32_t now = moment->instant.context.iteration;
    if (watch->victims.count)
        array_each (tally, &watch->tallies) tally->in_collection = 0;
    if (!watch->takes_model || now < watch->scope->survey->end.context.iteration)
        array_each (victim, &watch->victims) count_victim(watch, victim, now);
    watch->victims.count = 0;
    watch->takes_model = false;
}

static void note_death(struct watch *watch, const struct holding *holding) {
    const struct scope *scope = watch->scope;
    const struct block *block = &holding->block;
    const struct share *share = holding_main_share(holding);
    watch->takes_model |= share->category == CATEGORY_PARAMETER && !block->iteration;
    if (block->device == scope->device && block->iteration &&
        tree_contains(&scope->process->tree, scope->root, share->node))
        *array_push(&watch->victims) = (struct victim){block->size, block->stack, share->node, block->iteration};
}

static void watch_range(struct watch *watch, struct walker *walker, uint64_t first, uint64_t last) {
    const struct moment *moment = walker_before(walker, first);
    for (const struct step *step; (step = walker_next(walker, last));) {
        if (step->kind == STEP_DEATH && step->holding->block.marks & BLOCK_COLLECTED) note_death(watch, step->holding);
        if (step->event->kind == EVENT_COLLECT_BEGIN) watch->collection_start = moment->instant.position;
        if (step->event->kind == EVENT_COLLECT_END) end_collection(watch, moment);
    }
    end_collection(watch, moment);
}

static bool add_address(const struct record *record, void *addresses) {
    unsigned device = (unsigned)record_integer(record, "device", 0);
    map_put(addresses, tracker_key(device, (uint64_t)record_integer(record, "address", 0)), 1);
    return true;
}

/* A short run may never collect. The interpreter does as it exits, and capture lists what that freed. */
static void watch_exit(struct watch *watch, const struct moment *end) {
    struct map addresses = {0};
    trace_process_records(watch->scope->process->trace, "garbage", add_address, &addresses);
    moment_each_holding (holding, end) {
        if (map_get(&addresses, tracker_key(holding->block.device, holding->block.address))) note_death(watch, holding);
    }
    watch->collection_start = end->instant.position;
    end_collection(watch, end);
    map_clear(&addresses);
}

/* Full collections are rare in a long run, and the level shows where one was. */
static uint64_t steepest_fall(const struct scope *scope) {
    uint64_t steepest = 0, position = POSITION_END;
    for (size_t i = 0; i + 1 < scope->survey->iterations.count; i++) {
        const struct iteration_levels *levels = &scope->levels->iterations.items[i];
        if (levels->start_allocated <= levels->end_allocated + steepest) continue;
        steepest = levels->start_allocated - levels->end_allocated;
        position = scope->survey->iterations.items[i].range.first;
    }
    return position;
}

void garbage_find(struct leaks *leaks, const struct scope *scope) {
    struct watch watch = {scope, {scope->process}};
    struct walker walker = {scope->process};
    uint64_t end = scope->survey->end.position, fall = steepest_fall(scope);
    uint64_t late = MAXIMUM(scope->range.first, end - MINIMUM(end, WATCHED_EVENTS));
    if (fall < late) watch_range(&watch, &walker, fall, MINIMUM(fall + WATCHED_EVENTS, late - 1));
    watch_range(&watch, &walker, late, end);
    if (end + 1 >= scope->process->trace->end_position) watch_exit(&watch, walker_after(&walker, end));
    array_each (tally, &watch.tallies) {
        if (tally->iterations < GROWTH_FEWEST_ITERATIONS || tally->longest_wait < LINGERING_ITERATIONS) continue;
        tally->leak.rate = tally->bytes / tally->iterations;
        *array_push(leaks) = tally->leak;
    }
    walker_clear(&walker);
    map_clear(&watch.sites.keys);
    map_clear(&watch.places);
    map_clear(&watch.iterations_seen);
    array_clear(&watch.tallies);
    array_clear(&watch.victims);
}
