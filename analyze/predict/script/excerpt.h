/* The parts of a run that decide its peak, held in memory so that changes can be tried on them: all of a short run,
 * and of a long one the highest iteration of each kind. */
#pragma once

#include "analyze/measure/tuning.h"
#include "analyze/replay/scope.h"

/* One block. Positions are those of events, and it is live from `first` up to but not at `last`. */
struct life {
    uint64_t birth, first, last, size, requested;
    uint64_t last_without_graph; /* when it would die if autograd saved nothing; POSITION_END if no sooner */
    uint64_t birth_before_death; /* the position of the last allocation before it died */
    uint32_t stack, node, iteration;
    uint32_t pass;           /* 1 + the index of the forward pass that made it, or 0 */
    uint32_t last_passed_to; /* the same, of the last one that took it as an argument */
    uint32_t death_node, stack_before_death;
    uint16_t marks;
    uint8_t category, phase, death_phase;
    bool has_role, died, died_in_call;
};

/* An outermost forward call in a model that has parameters. */
struct forward_pass {
    uint64_t begin, end;
    uint32_t node, stack, iteration;
    uint32_t next;       /* 1 + the index of the same module's next, or 0 */
    uint16_t flags;      /* CALL_* */
    bool backpropagated; /* a backward pass went through it */
};

struct level {
    uint64_t position, allocated;
};

/* Zeroed is empty. Everything is in order of position. */
struct excerpt {
    ARRAY(struct life) lives;
    ARRAY(struct forward_pass) passes;
    struct ranges backwards, steps;
    ARRAY(struct level) levels; /* wherever a peak could be */
    struct map batch_sizes;     /* the sizes of blocks that the model took or returned */
    uint64_t floor;             /* the highest peak of the kinds of iteration that were left out */
    struct tuning tuning;       /* blocks that all of this leaves out */
    bool whole, reaches_end;
};

void excerpt_take(struct excerpt *excerpt, const struct scope *scope);
void excerpt_clear(struct excerpt *excerpt);

/* The first that begins after `position`, or NULL. */
const struct range *ranges_after(const struct ranges *ranges, uint64_t position);
const struct forward_pass *excerpt_pass_after(const struct excerpt *excerpt, uint64_t position);

static inline bool life_is_live(const struct life *life, uint64_t position) {
    return life->first <= position && position < life->last;
}

/* Bytes that a change would keep from being live. Zeroed is empty. */
struct relief {
    ARRAY(struct level) changes;
};

/* Takes `bytes` of the block away from `from` up to `until`, so far as it is live then. */
void relief_add(struct relief *relief, const struct life *life, uint64_t bytes, uint64_t from, uint64_t until);
/* The change needs `bytes` of its own at one moment. */
void relief_keep(struct relief *relief, uint64_t bytes, uint64_t position);
/* How far the peak falls, wherever the new one is. It empties the relief. */
uint64_t relief_saving(struct relief *relief, const struct excerpt *excerpt, uint64_t peak);
