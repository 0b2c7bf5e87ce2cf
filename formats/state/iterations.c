#include "formats/state/iterations.h"

enum { MOST_OPTIMIZERS = 4096 }; /* optimizer-in-backward makes one for each parameter */

void iterations_work(struct iteration_counter *counter) {
    for (int rule = ITERATE_BY_STEPS; rule < ITERATE_RULE_COUNT; rule++)
        counter->current[rule] += !counter->current[rule];
}

void iterations_call(struct iteration_counter *counter, uint32_t module, bool is_root) {
    iterations_work(counter);
    /* Where the root is never called, as under Lightning, its first child to run stands for it. */
    if (!is_root && counter->opener && module != counter->opener) return;
    counter->opener = module;
    counter->current[ITERATE_BY_CALLS]++;
}

void iterations_user_step(struct iteration_counter *counter) {
    iterations_work(counter);
    counter->current[ITERATE_BY_USER]++;
}

static struct optimizer_turn *find_turn(struct iteration_counter *counter, uint32_t optimizer) {
    array_each (turn, &counter->turns) {
        if (turn->optimizer == optimizer) return turn;
    }
    if (counter->turns.count == MOST_OPTIMIZERS) array_remove(&counter->turns, 0, 1);
    struct optimizer_turn *turn = array_push(&counter->turns);
    turn->optimizer = optimizer;
    return turn;
}

static void next_cycle(struct iteration_counter *counter) {
    size_t kept = 0;
    array_each (turn, &counter->turns) {
        turn->stepped = false;
        if (turn->expected) counter->turns.items[kept++] = *turn;
    }
    counter->turns.count = kept;
}

bool iterations_optimizer(struct iteration_counter *counter, uint32_t optimizer) {
    /* An optimizer made in mid-run usually replaces the old ones, which must not be waited for. */
    bool ended = false;
    array_each (turn, &counter->turns) {
        ended |= turn->stepped;
        turn->expected = turn->fresh;
    }
    next_cycle(counter);
    struct optimizer_turn *turn = find_turn(counter, optimizer);
    turn->expected = turn->fresh = true;
    counter->current[ITERATE_BY_STEPS] += ended;
    return ended;
}

bool iterations_step_begin(struct iteration_counter *counter, uint32_t optimizer) {
    iterations_work(counter);
    if (!find_turn(counter, optimizer)->stepped) return false;
    array_each (turn, &counter->turns) turn->expected = turn->stepped;
    next_cycle(counter);
    counter->current[ITERATE_BY_STEPS]++;
    return true;
}

void iterations_step_end(struct iteration_counter *counter, uint32_t optimizer, uint64_t position) {
    find_turn(counter, optimizer)->stepped = true;
    counter->after_last_step = position + 1;
    bool waiting = false;
    array_each (turn, &counter->turns) {
        waiting |= turn->expected && !turn->stepped;
        turn->fresh = false;
    }
    if (waiting) return;
    next_cycle(counter);
    counter->current[ITERATE_BY_STEPS]++;
}

void iterations_inner_step(struct iteration_counter *counter, uint32_t optimizer) {
    find_turn(counter, optimizer)->expected = false;
}
