/* Blocks that only Python's cycle collector frees. */
#include "analyze/measure/leaks/leak.h"
#include "analyze/replay/replay.h"
#include "analyze/replay/user_lines.h"

enum { WATCHED_EVENTS = 1 << 18, LINGERING_TURNS = 2 };

struct victim {
    uint64_t size, turn;
    uint32_t stack, node, iteration;
};

struct tally {
    struct leak leak;
    uint64_t bytes, in_collection;
    uint64_t turns, first_turn, longest_wait;
};

struct watch {
    const struct scope *scope;
    const struct loop *loop;
    struct user_lines user_lines;
    struct map places, turns_seen;
    ARRAY(struct tally) tallies;
    ARRAY(struct victim) victims; /* of the collection under way */
    uint64_t collection_start;
    bool takes_model;
};

static void count_victim(struct watch *watch, const struct victim *victim, uint64_t now) {
    uint64_t key = user_lines_key(&watch->user_lines, victim->stack), place = map_get(&watch->places, key);
    if (!place) {
        struct leak leak = {LEAK_GARBAGE,    key,         victim->stack,
                            victim->node,    watch->loop, .first_iteration = victim->iteration,
                            .released = true};
        *array_push(&watch->tallies) = (struct tally){leak, .first_turn = victim->turn};
        map_put(&watch->places, key, place = watch->tallies.count);
    }
    struct tally *tally = &watch->tallies.items[place - 1];
    struct leak *leak = &tally->leak;
    leak->node = tree_common(&watch->scope->process->tree, leak->node, victim->node);
    leak->first_iteration = MINIMUM(leak->first_iteration, victim->iteration);
    leak->last_turn = MAXIMUM(leak->last_turn, victim->turn);
    tally->first_turn = MINIMUM(tally->first_turn, victim->turn);
    tally->bytes += victim->size;
    tally->turns += !map_put(&watch->turns_seen, map_mix(key) + victim->turn, 1);
    if (now > victim->turn) tally->longest_wait = MAXIMUM(tally->longest_wait, now - victim->turn);
    tally->in_collection += victim->size;
    if (tally->in_collection <= leak->held) return;
    leak->held = tally->in_collection;
    leak->position = watch->collection_start;
}

/* A trainer that is dropped whole takes its lists with it, and those were no garbage until then. */
static void end_collection(struct watch *watch, const struct moment *moment) {
    uint64_t now = loop_turn_at(watch->loop, moment->instant.position);
    if (watch->victims.count)
        array_each (tally, &watch->tallies) tally->in_collection = 0;
    if (!watch->takes_model || now < array_last(&watch->loop->turns)->number)
        array_each (victim, &watch->victims) count_victim(watch, victim, now);
    watch->victims.count = 0;
    watch->takes_model = false;
}

static void note_death(struct watch *watch, const struct holding *holding) {
    const struct scope *scope = watch->scope;
    const struct block *block = &holding->block;
    const struct share *share = holding_main_share(holding);
    watch->takes_model |= share->category == CATEGORY_PARAMETER && !block->iteration;
    uint64_t turn = loop_turn_at(watch->loop, block->birth);
    /* The first turn takes in all that came before the loop. */
    bool is_of_loop = turn <= array_last(&watch->loop->turns)->number &&
                      (watch->loop->kind == LOOP_ITERATION ? block->iteration : turn > 1);
    if (block->device == scope->device && is_of_loop && tree_contains(&scope->process->tree, scope->root, share->node))
        *array_push(&watch->victims) = (struct victim){block->size, turn, block->stack, share->node, block->iteration};
}

static void watch_range(struct watch *watch, struct replay *replay, uint64_t first, uint64_t last) {
    const struct moment *moment = replay_seek(replay, first);
    for (const struct step *step; (step = replay_next_until(replay, last));) {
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
static void watch_exit(struct watch *watch, const struct moment *end, const struct map *addresses) {
    moment_each_holding (holding, end) {
        if (map_get(addresses, tracker_key(holding->block.device, holding->block.address))) note_death(watch, holding);
    }
    watch->collection_start = end->instant.position;
    end_collection(watch, end);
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

void garbage_find(struct leaks *leaks, const struct scope *scope, const struct loop *loop) {
    struct map at_exit = {0};
    trace_process_records(scope->process->trace, "garbage", add_address, &at_exit);
    if (!scope->survey->loops.collects && !at_exit.count) return;
    struct watch watch = {scope, loop, {scope->process}};
    struct replay *replay = replay_create(scope->process);
    uint64_t end = scope->survey->end.position, fall = steepest_fall(scope);
    uint64_t stop =
        loop->kind == LOOP_ITERATION ? end : MINIMUM(end, array_last(&loop->turns)->last + WATCHED_EVENTS / 2);
    uint64_t late = MAXIMUM(scope->range.first, stop - MINIMUM(stop, WATCHED_EVENTS));
    if (fall < late) watch_range(&watch, replay, fall, MINIMUM(fall + WATCHED_EVENTS, late - 1));
    watch_range(&watch, replay, late, stop);
    if (end + 1 >= scope->process->trace->end_position) watch_exit(&watch, replay_seek_after(replay, end), &at_exit);
    array_each (tally, &watch.tallies) {
        if (tally->turns < LOOP_FEWEST_TURNS || tally->longest_wait < LINGERING_TURNS) continue;
        tally->leak.rate = tally->bytes / tally->turns;
        tally->leak.regularity = (double)tally->turns / (double)(tally->leak.last_turn - tally->first_turn + 1);
        *array_push(leaks) = tally->leak;
    }
    replay_close(replay);
    map_clear(&watch.user_lines.keys);
    map_clear(&watch.places);
    map_clear(&at_exit);
    map_clear(&watch.turns_seen);
    array_clear(&watch.tallies);
    array_clear(&watch.victims);
}
