/* What a run repeats besides its iterations: the passes of a model from one place, trials, and the turns of a loop
 * that shows only by what it allocates. The survey gathers them, in bounded memory however long the run is. */
#pragma once

#include "analyze/replay/replay.h"

/* Where two repeat equally often, the earlier kind is the better name. */
enum loop_kind {
    LOOP_TRIAL,     /* a turn ends with the first step after an optimizer was made */
    LOOP_ITERATION, /* not gathered here: the survey has them as rows */
    LOOP_PASS,      /* with the return of one module's outermost call from one stack */
    LOOP_REQUEST,   /* with an allocation that one stack of the user's makes outside any module */
};

enum { LOOP_FEWEST_TURNS = 3 }; /* that can show growth */

struct loop_turn {
    uint64_t number;      /* from 1; rising, with gaps where turns were left out */
    uint64_t first, last; /* positions; the first turn has no known start, so it takes in all before it */
    uint64_t levels[2];   /* allocated at its end: on the CPU, and on all other devices */
    uint32_t iteration;
    uint64_t time;
};

/* Running counts, which tell what happened between two turns. */
struct loop_work {
    uint64_t frees, passes;
    uint64_t backwards; /* and optimizer steps */
};

/* Zeroed is empty. */
struct loop {
    enum loop_kind kind;
    uint32_t stack, node;
    bool evaluating;
    uint64_t count;                /* of all its turns */
    ARRAY(struct loop_turn) turns; /* the last LOOP_RECENT_TURNS, and an even spread of the rest */
    struct loop_work turns_with;   /* how many turns had each */
    uint64_t passes;               /* of any model, from its first turn to its last */

    /* The gatherer's own. */
    uint64_t key, stride;
    struct loop_work work_before;
};

enum { LOOP_RECENT_TURNS = 16 };

/* Zeroed is empty. */
struct loops {
    ARRAY(struct loop) all;
    uint64_t last_birth; /* the position of the last allocation */
    bool collects;       /* Python's cycle collector freed a block */

    /* The gatherer's own. */
    struct map places;
    struct loop_work work;
    uint32_t last_stack, optimizer_stack;
    bool has_new_optimizer;
};

void loops_follow(struct loops *loops, const struct process *process, const struct step *step,
                  const struct moment *now);
/* `later` was gathered from the events that follow. */
void loops_append(struct loops *whole, const struct loops *later);
void loops_clear(struct loops *loops);

/* The number of the turn in which a position falls, and the position at which a turn ends. Both are estimates where
 * turns were left out. Past the last turn they give one more than its number, and POSITION_END. */
uint64_t loop_turn_at(const struct loop *loop, uint64_t position);
uint64_t loop_turn_end(const struct loop *loop, uint64_t number);
