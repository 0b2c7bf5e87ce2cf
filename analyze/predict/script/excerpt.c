#include "analyze/predict/script/excerpt.h"

#include "analyze/predict/script/without_graph.h"
#include "analyze/replay/replay.h"

#include <math.h>

enum {
    WHOLE_EVENTS = 1 << 18,
    REACH_EVENTS = 1 << 15, /* to each side of a long iteration's peak, and again as a run-up */
    MOST_KINDS = 5,
};

struct taker {
    struct excerpt *excerpt;
    const struct scope *scope;
    struct ranges counted; /* where levels are taken; the walk goes further, to see what led there and what followed */
    size_t next_counted;
    struct references references;
    struct map lives, passes, latest_passes; /* by holding, by position and by node, to an index plus 1 */
    uint32_t pass, last_stack;
    uint64_t last_birth;
    unsigned backward_depth, step_depth;
};

static int by_first(const void *a, const void *b) {
    return COMPARE(((const struct range *)a)->first, ((const struct range *)b)->first);
}

/* Iterations that hold the same passes, and about as many events, answer a change alike. */
static uint64_t kind_of(const struct iteration *row) {
    uint64_t length = (uint64_t)(4 * log2((double)(row->range.last - row->range.first) + 1));
    return length << 16 | (uint64_t)MINIMUM(row->number, 2) << 8 | row->holds;
}

static void count_row(struct taker *taker, struct range row, uint64_t peak) {
    struct range near = {peak - MINIMUM(peak - row.first, REACH_EVENTS), MINIMUM(row.last, peak + REACH_EVENTS)};
    *array_push(&taker->counted) = near;
    if (near.last < row.last) /* the optimizer's step is there */
        *array_push(&taker->counted) = (struct range){MAXIMUM(near.last + 1, row.last - REACH_EVENTS), row.last};
}

static void choose_rows(struct taker *taker) {
    const struct survey *survey = taker->scope->survey;
    const struct iteration_levels *levels = taker->scope->levels->iterations.items;
    struct map highest = {0}; /* from a kind to its row, plus 1 */
    for (size_t i = 0; i < survey->iterations.count; i++) {
        uint64_t kind = kind_of(&survey->iterations.items[i]), best = map_get(&highest, kind);
        if (!best || levels[i].peak_allocated > levels[best - 1].peak_allocated) map_put(&highest, kind, i + 1);
    }
    for (size_t taken = 0; highest.count && taken <= MOST_KINDS; taken++) {
        size_t row = SIZE_MAX;
        for (size_t slot = 0; slot < highest.capacity; slot++) {
            size_t other = highest.entries[slot].value - 1;
            if (other != SIZE_MAX && (row == SIZE_MAX || levels[other].peak_allocated > levels[row].peak_allocated))
                row = other;
        }
        map_remove(&highest, kind_of(&survey->iterations.items[row]));
        if (taken < MOST_KINDS)
            count_row(taker, survey->iterations.items[row].range, levels[row].peak_position);
        else
            taker->excerpt->floor = levels[row].peak_allocated;
    }
    map_clear(&highest);
    uint64_t peak = taker->scope->levels->peak.position;
    *array_push(&taker->counted) = (struct range){peak, peak};
    array_sort(&taker->counted, by_first);
}

static void note_level(struct taker *taker, const struct moment *now, uint64_t position) {
    const struct ranges *counted = &taker->counted;
    while (taker->next_counted < counted->count && counted->items[taker->next_counted].last < position)
        taker->next_counted++;
    if (taker->next_counted < counted->count && counted->items[taker->next_counted].first <= position)
        *array_push(&taker->excerpt->levels) = (struct level){position, now->devices[taker->scope->device].allocated};
}

static void describe(struct life *life, const struct holding *holding) {
    life->node = holding_main_share(holding)->node;
    life->category = holding_main_share(holding)->category;
    life->marks = holding->block.marks;
    life->has_role = holding->block.roles.count;
}

static uint32_t add_life(struct taker *taker, const struct holding *holding, uint64_t first) {
    const struct block *block = &holding->block;
    if (block->device != taker->scope->device || tuning_has(&taker->excerpt->tuning, block->birth)) return 0;
    struct life *life = array_push(&taker->excerpt->lives);
    *life = (struct life){block->birth, first, POSITION_END, block->size, block->requested, POSITION_END};
    life->stack = block->stack;
    life->iteration = block->iteration;
    life->phase = block->phase;
    life->pass = block->phase == PHASE_FORWARD && block->birth == first ? taker->pass : 0;
    describe(life, holding);
    map_put(&taker->lives, (uintptr_t)holding, taker->excerpt->lives.count);
    return (uint32_t)taker->excerpt->lives.count;
}

static void end_life(struct taker *taker, struct life *life, const struct step *step, const struct moment *now) {
    describe(life, step->holding);
    life->last = now->instant.position;
    life->died = true;
    life->died_in_call = now->running.count;
    life->death_phase = now->instant.context.phase;
    life->death_node = now->instant.node;
    life->birth_before_death = taker->last_birth;
    life->stack_before_death = taker->last_stack;
    map_remove(&taker->lives, (uintptr_t)step->holding);
    if (life->pass && life->death_phase == PHASE_BACKWARD && !(life->marks & BLOCK_COLLECTED))
        taker->excerpt->passes.items[life->pass - 1].backpropagated = true;
}

static void end_stretch(struct taker *taker, uint64_t position) {
    for (size_t slot = 0; slot < taker->lives.capacity; slot++) {
        uint64_t life = taker->lives.entries[slot].value;
        if (life) taker->excerpt->lives.items[life - 1].last = position;
    }
    map_empty(&taker->lives);
    map_empty(&taker->latest_passes);
    references_clear(&taker->references);
    taker->pass = taker->backward_depth = taker->step_depth = 0;
}

static void begin_stretch(struct taker *taker, const struct moment *now, uint64_t position) {
    end_stretch(taker, position);
    bool is_tuning = false;
    moment_each_holding (holding, now) {
        add_life(taker, holding, position);
        is_tuning |= tuning_has(&taker->excerpt->tuning, holding->block.birth);
    }
    if (!is_tuning) note_level(taker, now, position);
}

static void note_call(struct taker *taker, const struct step *step, const struct moment *now) {
    struct excerpt *excerpt = taker->excerpt;
    const struct activity *activity = &step->running->activity;
    uint64_t known = map_get(&taker->passes, activity->call);
    if (known) {
        struct forward_pass *pass = &excerpt->passes.items[known - 1];
        pass->backpropagated |= activity->pass == PASS_BACKWARD;
        if (activity->pass != PASS_FORWARD) return;
        pass->end = now->instant.position;
        pass->flags |= step->event->flags & CALL_FAILED;
        return;
    }
    if (step->kind != STEP_ENTER || activity->pass != PASS_FORWARD || !(activity->flags & CALL_HAS_PARAMETERS)) return;
    array_each (running, &now->running) {
        if (running != step->running && running->thread == step->running->thread &&
            running->activity.flags & CALL_HAS_PARAMETERS)
            return;
    }
    *array_push(&excerpt->passes) = (struct forward_pass){
        activity->call,          POSITION_END, step->running->node, activity->stack, now->instant.context.iteration,
        .flags = activity->flags};
    map_put(&taker->passes, activity->call, taker->pass = (uint32_t)excerpt->passes.count);
    uint64_t earlier = map_put(&taker->latest_passes, step->running->node, taker->pass);
    if (earlier) excerpt->passes.items[earlier - 1].next = taker->pass;
}

static void note_bracket(struct ranges *ranges, unsigned *depth, bool begins, uint64_t position) {
    if (begins && !(*depth)++) *array_push(ranges) = (struct range){position, POSITION_END};
    if (!begins && *depth && !--*depth) array_last(ranges)->last = position;
}

static void note_event(struct taker *taker, const struct event *event, struct life *life, const struct moment *now) {
    uint64_t position = now->instant.position;
    if (event->kind == EVENT_BACKWARD_BEGIN || event->kind == EVENT_BACKWARD_END)
        note_bracket(&taker->excerpt->backwards, &taker->backward_depth, event->kind == EVENT_BACKWARD_BEGIN, position);
    if (event->kind == EVENT_STEP_BEGIN || event->kind == EVENT_STEP_END)
        note_bracket(&taker->excerpt->steps, &taker->step_depth, event->kind == EVENT_STEP_BEGIN, position);
    if (!life || (event->kind != EVENT_CALL_INPUT && event->kind != EVENT_CALL_OUTPUT)) return;
    if (event->kind == EVENT_CALL_INPUT) life->last_passed_to = taker->pass;
    if (now->running.count == 1)
        map_put(&taker->excerpt->batch_sizes, life->requested ? life->requested : life->size, 1);
}

static void note_step(struct taker *taker, const struct step *step, const struct moment *now) {
    uint64_t position = now->instant.position;
    uint32_t index = step->holding ? (uint32_t)map_get(&taker->lives, (uintptr_t)step->holding) : 0;
    struct life *life = index ? &taker->excerpt->lives.items[index - 1] : NULL;
    switch (step->kind) {
    case STEP_RESTART: begin_stretch(taker, now, position); break;
    case STEP_BIRTH:
        if (!(index = add_life(taker, step->holding, position))) break;
        taker->last_birth = position;
        taker->last_stack = step->holding->block.stack;
        note_level(taker, now, position);
        break;
    case STEP_DEATH:
        if (life) end_life(taker, life, step, now);
        break;
    case STEP_RESTORE:
        if (life) describe(life, step->holding);
        break;
    case STEP_ENTER:
    case STEP_EXIT: note_call(taker, step, now); break;
    default: note_event(taker, step->event, life, now);
    }
    references_follow(&taker->references, step, position, index);
}

static struct range widened(struct range range) {
    uint64_t margin = MINIMUM(2 * (range.last - range.first) + 1, REACH_EVENTS);
    return (struct range){range.first - MINIMUM(range.first, margin), range.last + margin};
}

static void walk(struct taker *taker) {
    struct replay *replay = replay_create(taker->scope->process);
    struct ranges stretches = {0};
    array_each (counted, &taker->counted) *array_push(&stretches) = widened(*counted);
    array_sort(&stretches, by_first);
    const struct moment *now = NULL;
    array_each (stretch, &stretches) {
        if (!now || stretch->first > replay_position(replay)) {
            end_stretch(taker, replay_position(replay));
            now = replay_seek(replay, stretch->first);
            begin_stretch(taker, now, stretch->first);
        }
        for (const struct step *step; (step = replay_next_until(replay, stretch->last));) note_step(taker, step, now);
    }
    end_stretch(taker, replay_position(replay));
    taker->excerpt->reaches_end = replay_position(replay) >= taker->scope->process->trace->end_position;
    array_clear(&stretches);
    replay_close(replay);
}

void excerpt_take(struct excerpt *excerpt, const struct scope *scope) {
    struct scope steady = *scope;
    struct taker taker = {excerpt, &steady, .references = {scope->process, excerpt}};
    struct range range = {scope->range.first, MAXIMUM(scope->range.first, scope->survey->end.position)};
    *excerpt = (struct excerpt){.whole = range.last - range.first <= WHOLE_EVENTS};
    tuning_find(&excerpt->tuning, scope->process, scope->survey, scope->device);
    steady.levels = tuning_levels(&excerpt->tuning, scope->survey, scope->device);
    if (excerpt->whole)
        *array_push(&taker.counted) = range;
    else
        choose_rows(&taker);
    walk(&taker);
    array_clear(&taker.counted);
    map_clear(&taker.lives);
    map_clear(&taker.passes);
    map_clear(&taker.latest_passes);
}

void excerpt_clear(struct excerpt *excerpt) {
    array_clear(&excerpt->lives);
    array_clear(&excerpt->passes);
    array_clear(&excerpt->backwards);
    array_clear(&excerpt->steps);
    array_clear(&excerpt->levels);
    map_clear(&excerpt->batch_sizes);
    tuning_clear(&excerpt->tuning);
}
