#include "analyze/replay/loops.h"

#include "analyze/replay/stacks.h"

enum { MOST_LOOPS = 512, MOST_TURNS = 256 };

static bool has_risen(const struct loop *loop) {
    const struct loop_turn *first = &loop->turns.items[loop->count > 1], *last = array_last(&loop->turns);
    return last->levels[0] > first->levels[0] || last->levels[1] > first->levels[1];
}

/* The one that has been idle longest, and for choice one that showed no growth. */
static struct loop *least_telling(struct loops *loops) {
    struct loop *least = loops->all.items;
    array_each (loop, &loops->all) {
        bool is_older = array_last(&loop->turns)->last < array_last(&least->turns)->last;
        if (has_risen(loop) != has_risen(least) ? has_risen(least) : is_older) least = loop;
    }
    return least;
}

/* The caller gives a new one its first turn. */
static struct loop *loop_like(struct loops *loops, const struct loop *like) {
    uint64_t parts[] = {like->kind, like->kind == LOOP_TRIAL ? 0 : like->stack, like->node, like->evaluating};
    uint64_t key = like->kind == LOOP_REQUEST ? like->stack : map_hash(parts, sizeof parts);
    uint64_t place = map_get(&loops->places, key);
    if (place) return &loops->all.items[place - 1];
    struct loop *loop = loops->all.count < MOST_LOOPS ? array_push(&loops->all) : least_telling(loops);
    if (loop->count) map_remove(&loops->places, loop->key);
    array_clear(&loop->turns);
    *loop = (struct loop){like->kind, like->stack, like->node, like->evaluating, .key = key, .stride = 1};
    loop->work_before = loops->work;
    map_put(&loops->places, key, (uint64_t)(loop - loops->all.items) + 1);
    return loop;
}

static bool is_spared(const struct loop *loop, const struct loop_turn *turn) {
    return turn->number + LOOP_RECENT_TURNS > loop->count || !((turn->number - 1) & (loop->stride - 1));
}

static void thin(struct loop *loop) {
    if (loop->turns.count <= LOOP_RECENT_TURNS) return;
    size_t leaving = loop->turns.count - LOOP_RECENT_TURNS - 1, kept = 0;
    if (!is_spared(loop, &loop->turns.items[leaving])) array_remove(&loop->turns, leaving, 1);
    if (loop->turns.count < MOST_TURNS) return;
    loop->stride *= 2;
    array_each (turn, &loop->turns) {
        if (is_spared(loop, turn)) loop->turns.items[kept++] = *turn;
    }
    loop->turns.count = kept;
}

static void end_turn(struct loops *loops, const struct loop *like, const struct moment *now) {
    struct loop *loop = loop_like(loops, like);
    struct loop_turn turn = {++loop->count,
                             loop->turns.count ? array_last(&loop->turns)->last + 1 : 0,
                             now->instant.position,
                             {now->devices[DEVICE_CPU].allocated},
                             now->instant.context.iteration,
                             now->instant.time};
    for (unsigned device = DEVICE_CPU + 1; device < DEVICE_COUNT; device++)
        turn.levels[1] += now->devices[device].allocated;
    *array_push(&loop->turns) = turn;
    loop->turns_with.frees += loops->work.frees != loop->work_before.frees;
    loop->turns_with.passes += loops->work.passes != loop->work_before.passes;
    loop->turns_with.backwards += loops->work.backwards != loop->work_before.backwards;
    loop->passes += loops->work.passes - loop->work_before.passes;
    loop->work_before = loops->work;
    thin(loop);
}

static void note_return(struct loops *loops, const struct step *step, const struct moment *now) {
    const struct running *call = step->running;
    if (call->activity.pass != PASS_FORWARD || !(call->activity.flags & CALL_HAS_PARAMETERS) ||
        step->event->flags & CALL_FAILED)
        return;
    array_each (running, &now->running) {
        if (running != call && running->thread == call->thread && running->activity.flags & CALL_HAS_PARAMETERS) return;
    }
    loops->work.passes++;
    loops->last_stack = 0;
    struct loop like = {LOOP_PASS, call->activity.stack, call->node, now->instant.context.evaluating};
    end_turn(loops, &like, now);
}

/* PyTorch's own loops, as over a model's weights, and the loss of a training pass are no requests. */
static bool may_mark_request(const struct process *process, const struct holding *holding) {
    const struct block *block = &holding->block;
    if (block->module || block->marks & BLOCK_PREEXISTING || block->phase == PHASE_BACKWARD ||
        block->phase == PHASE_OPTIMIZER || holding_main_share(holding)->category <= CATEGORY_OPTIMIZER)
        return false;
    if (block->phase == PHASE_FORWARD && !(block->marks & BLOCK_EVALUATION)) return false;
    return stack_frame_kind(process, block->stack) == FILE_USER;
}

static void note_birth(struct loops *loops, const struct process *process, const struct holding *holding,
                       const struct moment *now) {
    loops->last_birth = now->instant.position;
    /* One line often allocates several times over. */
    if (holding->block.stack == loops->last_stack || !may_mark_request(process, holding)) return;
    loops->last_stack = holding->block.stack;
    end_turn(loops, &(struct loop){LOOP_REQUEST, holding->block.stack}, now);
}

static void note_event(struct loops *loops, const struct event *event, const struct moment *now) {
    loops->work.backwards += event->kind == EVENT_BACKWARD_BEGIN || event->kind == EVENT_STEP_BEGIN;
    if (event->kind == EVENT_OPTIMIZER) {
        loops->has_new_optimizer = true;
        loops->optimizer_stack = event->stack;
    }
    if (event->kind != EVENT_STEP_END || !loops->has_new_optimizer) return;
    loops->has_new_optimizer = false;
    end_turn(loops, &(struct loop){LOOP_TRIAL, loops->optimizer_stack}, now);
}

void loops_follow(struct loops *loops, const struct process *process, const struct step *step,
                  const struct moment *now) {
    switch (step->kind) {
    case STEP_BIRTH: note_birth(loops, process, step->holding, now); break;
    case STEP_DEATH:
        loops->work.frees++;
        loops->collects |= step->holding->block.marks & BLOCK_COLLECTED;
        break;
    case STEP_EXIT: note_return(loops, step, now); break;
    case STEP_EVENT: note_event(loops, step->event, now); break;
    default: break;
    }
}

void loops_append(struct loops *whole, const struct loops *later) {
    array_each (part, &later->all) {
        /* The seam can fall among the allocations of one line. */
        bool repeats = part == later->all.items && part->kind == LOOP_REQUEST && part->stack == whole->last_stack;
        struct loop *loop = loop_like(whole, part);
        repeats &= loop->count > 0;
        array_each (turn, &part->turns) {
            if (repeats && turn->number == 1) continue;
            struct loop_turn moved = *turn;
            moved.number += loop->count - repeats;
            if (turn->number == 1 && loop->count) moved.first = array_last(&loop->turns)->last + 1;
            *array_push(&loop->turns) = moved;
        }
        loop->count += part->count - repeats;
        loop->passes += part->passes;
        loop->turns_with.frees += part->turns_with.frees;
        loop->turns_with.passes += part->turns_with.passes;
        loop->turns_with.backwards += part->turns_with.backwards;
    }
    whole->last_birth = MAXIMUM(whole->last_birth, later->last_birth);
    if (later->all.count) whole->last_stack = later->last_stack;
    whole->collects |= later->collects;
}

void loops_clear(struct loops *loops) {
    array_each (loop, &loops->all) array_clear(&loop->turns);
    array_clear(&loops->all);
    map_clear(&loops->places);
}

/* The first that ends at or after `position` and whose number is at least `number`, or NULL. */
static const struct loop_turn *first_from(const struct loop *loop, uint64_t position, uint64_t number) {
    size_t low = 0, high = loop->turns.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (loop->turns.items[middle].last < position || loop->turns.items[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low < loop->turns.count ? &loop->turns.items[low] : NULL;
}

static uint64_t scaled(uint64_t value, uint64_t times, uint64_t over) {
    return over ? (uint64_t)((__uint128_t)value * times / over) : 0;
}

uint64_t loop_turn_at(const struct loop *loop, uint64_t position) {
    const struct loop_turn *turn = first_from(loop, position, 0);
    if (!turn) return loop->turns.count ? array_last(&loop->turns)->number + 1 : 1;
    if (turn == loop->turns.items) return turn->number;
    return turn->number - scaled(turn->last - position, turn->number - turn[-1].number, turn->last - turn[-1].last);
}

uint64_t loop_turn_end(const struct loop *loop, uint64_t number) {
    const struct loop_turn *turn = first_from(loop, 0, number);
    if (!turn) return POSITION_END;
    if (turn == loop->turns.items) return turn->last;
    return turn->last - scaled(turn->number - number, turn->last - turn[-1].last, turn->number - turn[-1].number);
}
