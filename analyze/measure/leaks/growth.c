#include "analyze/measure/leaks/growth.h"

#include "analyze/measure/capacity.h"
#include "formats/event/facts.h"

enum { TURNS_TO_SKIP_WARM_UP = 6, SHORTEST_CLIMB = 5, MOST_SEARCHED = 8 };

static const double REGULAR = 0.9;

size_t growth_first_turn(const struct loop *loop) { return loop->turns.count >= TURNS_TO_SKIP_WARM_UP; }

static uint64_t level_at(const struct scope *scope, const struct loop *loop, size_t index) {
    return loop->turns.items[index].levels[scope->device != DEVICE_CPU];
}

static uint64_t first_end(const struct loop *loop) { return loop->turns.items[0].last; }
static uint64_t last_end(const struct loop *loop) { return array_last(&loop->turns)->last; }
static bool is_marked(const struct scope *scope) {
    return trace_process_rule(scope->process->trace) != ITERATE_BY_CALLS;
}

static bool trains(const struct scope *scope) { return scope->process->trace->flags & CHUNK_HAS_BACKWARD; }

/* Where nothing marks the end of the last turn, the last allocation does. */
static void add_last_turn(struct loop *loop, const struct scope *scope) {
    struct loop_turn rest = *array_last(&loop->turns);
    rest.number++;
    rest.first = rest.last + 1;
    rest.last = scope->survey->loops.last_birth;
    if (rest.last >= rest.first) *array_push(&loop->turns) = rest;
}

/* Unless a step ended it, the run's last row was cut short, or ends in the program's tearing down. It counts if it was
 * completed, and is compared only where there would be too few without it. */
static void gather_iterations(struct growth *growth, const struct scope *scope) {
    const struct iteration *rows = scope->survey->iterations.items;
    size_t first = 0, end = scope->survey->iterations.count;
    while (first < end && !rows[first].number) first++;
    if (first == end) return;
    uint32_t completed = MINIMUM(rows[end - 1].last_number, survey_of(scope->process)->completed_iterations);
    bool is_stepped = is_marked(scope) && completed == rows[end - 1].last_number;
    if (!is_stepped && scope->survey->end.position + 1 >= scope->process->trace->end_position) end--;
    growth->iterations = completed + 1 - MINIMUM(rows[first].number, completed + 1);
    growth->iteration_loop.count = growth->iterations;
    for (size_t i = first; i < end; i++) {
        struct loop_turn turn = {rows[i].last_number, rows[i].number > 1 ? rows[i].range.first : 0, rows[i].range.last,
                                 .iteration = rows[i].last_number};
        turn.levels[scope->device != DEVICE_CPU] = scope->levels->iterations.items[i].end_allocated;
        *array_push(&growth->iteration_loop.turns) = turn;
    }
    if (growth->iterations == LOOP_FEWEST_TURNS && end - first == LOOP_FEWEST_TURNS - 1)
        add_last_turn(&growth->iteration_loop, scope);
}

static bool mostly(uint64_t turns, const struct loop *loop) { return 4 * turns >= 3 * (loop->count - 1); }

bool loop_is_of_training(const struct loop *loop) {
    return loop->kind == LOOP_REQUEST && mostly(loop->turns_with.backwards, loop);
}

/* Microbatches, and all else that comes with each backward pass, grow by the iteration. */
static bool is_part_of_iterations(const struct growth *growth, const struct scope *scope, const struct loop *loop) {
    const struct loop *iterations = &growth->iteration_loop;
    if (!is_marked(scope) || iterations->count < LOOP_FEWEST_TURNS || last_end(loop) > last_end(iterations) ||
        loop->kind == LOOP_TRIAL)
        return false;
    if (trace_process_rule(scope->process->trace) == ITERATE_BY_USER && !trains(scope)) return true;
    if (loop->kind == LOOP_PASS && !loop->evaluating)
        return loop->turns_with.backwards &&
               2 * loop->turns_with.backwards >= array_last(&loop->turns)->iteration - loop->turns.items[0].iteration;
    return mostly(loop->turns_with.backwards, loop) && loop->count + (loop->kind == LOOP_REQUEST) >= iterations->count;
}

/* A loop that calls no model is work only if it frees as well as allocates, and only a part of other work that comes
 * after it. */
static bool is_work(const struct scope *scope, const struct loop *loop) {
    if (loop->kind != LOOP_REQUEST || mostly(loop->turns_with.passes, loop)) return true;
    if (loop->count <= LOOP_FEWEST_TURNS || !mostly(loop->turns_with.frees, loop)) return false;
    if (array_last(&loop->turns)->iteration < scope->survey->end.context.iteration) return false;
    array_each (other, &scope->survey->loops.all) {
        if (other->kind == LOOP_REQUEST ? first_end(other) > last_end(loop) && other->count >= LOOP_FEWEST_TURNS
                                        : last_end(other) > last_end(loop))
            return false;
    }
    return true;
}

/* A request that calls models several times is no pass. */
static int rank_of(const struct scope *scope, const struct loop *loop) {
    bool has_several = loop->kind == LOOP_REQUEST && !trains(scope) && loop->passes >= 2 * (loop->count - 1);
    return has_several ? LOOP_ITERATION : (int)loop->kind;
}

/* Each line of a loop's body marks the same turns, and the first of the best rank stands for all. */
static bool is_twin(const struct scope *scope, const struct loop *loop) {
    array_each (other, &scope->survey->loops.all) {
        /* A request that failed was begun, but its pass never returned. */
        bool is_as_long = other->count == loop->count ||
                          (other->count + 1 == loop->count && loop->kind == LOOP_REQUEST && other->kind == LOOP_PASS);
        if (is_as_long && other->count >= LOOP_FEWEST_TURNS && first_end(other) < loop->turns.items[1].last &&
            first_end(loop) < other->turns.items[1].last &&
            (rank_of(scope, other) != rank_of(scope, loop) ? rank_of(scope, other) < rank_of(scope, loop)
                                                           : first_end(other) < first_end(loop)))
            return true;
    }
    return false;
}

/* A trial's turn ends with its first step, so with the fewest trials, what the last one leaves takes one more. */
static const struct loop *closed(struct growth *growth, const struct scope *scope, const struct loop *trials) {
    struct loop *loop = &growth->trial_loop;
    *loop = (struct loop){LOOP_TRIAL, trials->stack, .count = trials->count};
    array_each (turn, &trials->turns) *array_push(&loop->turns) = *turn;
    if (trials->count == LOOP_FEWEST_TURNS) add_last_turn(loop, scope);
    return loop;
}

static void choose_loops(struct growth *growth, const struct scope *scope) {
    bool has_iterations = growth->iteration_loop.turns.count >= LOOP_FEWEST_TURNS;
    if (has_iterations && is_marked(scope)) *array_push(&growth->examined) = &growth->iteration_loop;
    array_each (loop, &scope->survey->loops.all) {
        if (loop->count >= LOOP_FEWEST_TURNS && !is_part_of_iterations(growth, scope, loop) && is_work(scope, loop) &&
            (loop->kind == LOOP_TRIAL || !is_twin(scope, loop))) {
            const struct loop *chosen = loop->kind == LOOP_TRIAL ? closed(growth, scope, loop) : loop;
            *array_push(&growth->examined) = chosen;
        }
    }
    /* Calls from many places, or of ever new models, repeat only as iterations. */
    if (has_iterations && !growth->examined.count) *array_push(&growth->examined) = &growth->iteration_loop;
}

/* How far the level rises above where it has been, or 1 if it only moves. */
static uint64_t rise_of(const struct scope *scope, const struct loop *loop) {
    size_t first = growth_first_turn(loop);
    uint64_t lowest = level_at(scope, loop, first), rise = 0;
    for (size_t i = first + 1; i < loop->turns.count; i++) {
        uint64_t level = level_at(scope, loop, i);
        rise = MAXIMUM(rise, level < lowest ? 1 : level - lowest);
        lowest = MINIMUM(lowest, level);
    }
    return rise;
}

static bool is_harmless(const struct scope *scope, const struct leak *leak) {
    if (leak->cause == LEAK_GARBAGE) return leak->held < scope->levels->peak_allocated / 200;
    if (leak->cause != LEAK_GRAPH) return leak->released || leak->joined || leak->of_weights || leak->scalars;
    /* Passes in training mode whose graphs then went were waiting for one backward pass. */
    return leak->released && leak->loop->kind != LOOP_ITERATION &&
           (!leak->loop->evaluating || leak->loop->kind != LOOP_PASS);
}

/* Microbatches that wait for one backward pass climb too, and are no leak. */
static bool waited_for_backward(const struct scope *scope, const struct loop *loop, size_t last) {
    const struct iteration *row = scope->survey->iterations.items, *end = array_last(&scope->survey->iterations);
    if (loop->kind != LOOP_ITERATION) return false;
    while (row < end && row->last_number < loop->turns.items[last].number) row++;
    return row < end && !(row[-1].holds & ITERATION_BACKWARD) && row[1].holds & ITERATION_BACKWARD;
}

/* The longest climb that ended in a fall, as when a sum is reset with each epoch. */
static void search_climb(struct leaks *found, const struct scope *scope, const struct loop *loop) {
    size_t first = 0, last = 0, before = found->count;
    for (size_t start = growth_first_turn(loop), i = start; i + 1 < loop->turns.count; i++) {
        if (level_at(scope, loop, i + 1) >= level_at(scope, loop, i)) continue;
        /* Graphs are recorded only as they reach new heights, so the first of the longest is the one to take. */
        if (i - start > last - first + (last > 0)) first = start, last = i;
        start = i + 1;
    }
    uint64_t height = level_at(scope, loop, last) - level_at(scope, loop, first);
    if (last - first + 1 < SHORTEST_CLIMB || height < scope->levels->peak_allocated / 10 ||
        waited_for_backward(scope, loop, last))
        return;
    piles_find(found, scope, loop, first, last);
    for (size_t i = before; i < found->count; i++) found->items[i].released = true;
}

/* The finest loop of those whose every turn adds to it, or else the one in which most do. */
static bool explains_better(const struct scope *scope, const struct leak *leak, const struct leak *other) {
    if ((leak->cause == LEAK_GARBAGE) != (other->cause == LEAK_GARBAGE)) return leak->cause == LEAK_GARBAGE;
    if (is_harmless(scope, leak) != is_harmless(scope, other) && leak->joined == other->joined)
        return is_harmless(scope, other);
    if (leak->joined != other->joined) return leak->joined;
    if (leak->loop->kind == LOOP_ITERATION && loop_is_of_training(other->loop)) return true;
    if (other->loop->kind == LOOP_ITERATION && loop_is_of_training(leak->loop)) return false;
    if (MINIMUM(leak->regularity, other->regularity) < REGULAR && leak->regularity != other->regularity)
        return leak->regularity > other->regularity;
    if (leak->loop->count != other->loop->count) return leak->loop->count > other->loop->count;
    return leak->loop->kind < other->loop->kind;
}

static void offer(struct leaks *best, const struct scope *scope, const struct leak *leak) {
    array_each (other, best) {
        if (other->key != leak->key) continue;
        if (explains_better(scope, leak, other)) *other = *leak;
        return;
    }
    *array_push(best) = *leak;
}

static void search(struct leaks *best, const struct growth *growth, const struct scope *scope,
                   const struct loop *loop) {
    struct leaks found = {0};
    bool alarms = false;
    piles_find(&found, scope, loop, growth_first_turn(loop), loop->turns.count - 1);
    if (loop->kind != LOOP_ITERATION && loop->kind != LOOP_TRIAL) fate_follow(&found, scope, loop);
    array_each (leak, &found) alarms |= !is_harmless(scope, leak);
    if (!alarms) search_climb(&found, scope, loop);
    if (!growth->cause_inferred) garbage_find(&found, scope, loop);
    array_each (leak, &found) offer(best, scope, leak);
    array_clear(&found);
}

/* A search costs a replay of parts of the run, so it is for the iterations and the loops that rise most. */
static void search_loops(struct leaks *best, const struct growth *growth, const struct scope *scope) {
    uint64_t *rises = memory_zeroed(growth->examined.count + 1, sizeof *rises);
    for (size_t i = 0; i < growth->examined.count; i++) {
        rises[i] = rise_of(scope, growth->examined.items[i]);
        if (rises[i] && growth->examined.items[i]->kind <= LOOP_ITERATION) rises[i] = UINT64_MAX;
    }
    for (size_t searched = 0; searched < MOST_SEARCHED; searched++) {
        size_t most = 0;
        for (size_t i = 0; i < growth->examined.count; i++)
            if (rises[i] > rises[most]) most = i;
        if (!rises[most]) break;
        rises[most] = 0;
        search(best, growth, scope, growth->examined.items[most]);
    }
    free(rises);
}

static int fastest_first(const void *first, const void *second) {
    const struct leak *a = first, *b = second;
    return a->rate != b->rate ? COMPARE(b->rate, a->rate) : COMPARE(a->stack, b->stack);
}

void growth_find(struct growth *growth, const struct scope *scope) {
    *growth = (struct growth){.cause_inferred = catalog_fact(scope->process->catalog, FACT_ORIGIN),
                              .blind_spot = blind_spot_of(scope),
                              .iteration_loop = {LOOP_ITERATION}};
    gather_iterations(growth, scope);
    choose_loops(growth, scope);
    if (growth->examined.count && growth->examined.items[0]->kind == LOOP_ITERATION)
        growth->graphs_pile_up =
            graphs_pile_up(scope, &growth->iteration_loop, growth_first_turn(&growth->iteration_loop),
                           growth->iteration_loop.turns.count - 1);
    struct leaks best = {0};
    search_loops(&best, growth, scope);
    array_sort(&best, fastest_first);
    array_each (leak, &best) {
        struct leaks *list = is_harmless(scope, leak) ? &growth->harmless : &growth->leaks;
        *array_push(list) = *leak;
    }
    array_clear(&best);
    /* Many evaluation passes say nothing of a training loop that was hardly seen. */
    bool saw_enough = growth->examined.count && (!is_marked(scope) || growth->iterations >= LOOP_FEWEST_TURNS);
    growth->judged = growth->leaks.count || (saw_enough && !growth->blind_spot);
}

void growth_clear(struct growth *growth) {
    array_clear(&growth->leaks);
    array_clear(&growth->harmless);
    array_clear(&growth->examined);
    array_clear(&growth->iteration_loop.turns);
    array_clear(&growth->trial_loop.turns);
}

const char *leak_cause_name(enum leak_cause cause) {
    static const char *const names[] = {"graph", "tensor", "growing_buffer", "garbage_collector"};
    return names[cause];
}

bool growth_leads(const struct growth *growth, const struct leak *leak, struct leak *sum, size_t *lines) {
    *sum = *leak;
    *lines = 1;
    array_each (other, &growth->leaks) {
        if (other == leak || other->cause != leak->cause || other->loop != leak->loop) continue;
        if (other < leak) return false;
        ++*lines;
        sum->rate += other->rate;
        sum->held += other->held;
    }
    return true;
}

uint64_t growth_rate(const struct growth *growth, const struct loop *loop) {
    uint64_t rate = 0;
    array_each (leak, &growth->leaks) rate += leak->loop == loop ? leak->rate : 0;
    return rate;
}

int64_t growth_turns_left(const struct growth *growth, const struct scope *scope, const struct loop *loop) {
    uint64_t rate = 0, buffers = 0, buffer_rate = 0, peak = 0,
             room = capacity_for_tensors(scope->process, scope->device);
    array_each (leak, &growth->leaks) {
        if (leak->loop != loop || leak->released) continue;
        rate += leak->rate;
        peak = MAXIMUM(peak, leak->last_peak);
        if (leak->cause != LEAK_GROWING_BUFFER) continue;
        buffers = MAXIMUM(buffers, leak->held);
        buffer_rate = MAXIMUM(buffer_rate, leak->rate);
    }
    if (!rate || !room) return -1;
    if (loop_ended_in_failure(scope, loop)) return 0;
    uint64_t level = peak - MINIMUM(peak, buffers);
    for (size_t i = 0; loop->kind == LOOP_ITERATION && i < scope->survey->iterations.count; i++) {
        if (scope->survey->iterations.items[i].range.last != last_end(loop)) continue;
        peak = scope->levels->iterations.items[i].peak_allocated;
        level = scope->levels->iterations.items[i].end_allocated;
    }
    uint64_t left = (room - MINIMUM(room, peak)) / rate;
    /* While a buffer is copied into its successor, both are live. */
    uint64_t while_copying = (room - MINIMUM(room, level + buffers)) / (rate + buffer_rate);
    return (int64_t)MINIMUM(MINIMUM(left, while_copying), INT64_MAX);
}
