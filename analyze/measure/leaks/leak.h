/* What one line of the user's code gains with each turn of a loop, and the three searches that growth.c draws on. */
#pragma once

#include "analyze/replay/scope.h"

enum leak_cause { LEAK_GRAPH, LEAK_TENSOR, LEAK_GROWING_BUFFER, LEAK_GARBAGE };

struct leak {
    enum leak_cause cause;
    uint64_t key; /* user_lines_key() */
    uint32_t stack, node;
    const struct loop *loop;
    uint64_t rate;      /* bytes a turn */
    uint64_t held;      /* the most that was seen at once */
    uint64_t position;  /* of that moment */
    uint64_t last_turn; /* its number */
    uint64_t last_peak; /* the device's highest total in that turn; 0 if unknown */
    uint32_t first_iteration;
    double regularity; /* the share of recent turns that added to it */
    bool released;     /* the run let go of it, so it does not grow for ever */
    bool joined;       /* once the loop was over, the run joined it into one tensor, or passed it to a model */
    bool of_weights;   /* it comes from one walk over a model's weights, as in exporting them */
    bool scalars;      /* it is no more than logged numbers */
};

struct leaks {
    struct leak *items;
    size_t count, capacity;
};

/* Each appends what it finds. */

/* The lines that hold ever more from the loop's turn with the index `first` to the one with the index `last`. */
void piles_find(struct leaks *leaks, const struct scope *scope, const struct loop *loop, size_t first, size_t last);
/* The lines whose blocks linger until Python's cycle collector frees them. */
void garbage_find(struct leaks *leaks, const struct scope *scope, const struct loop *loop);

/* Whether ever more autograd nodes are alive over those turns, whether or not they hold tensors. */
bool graphs_pile_up(const struct scope *scope, const struct loop *loop, size_t first, size_t last);
/* Sets `released` and `joined` by what became of the piles once their loop was over, and drops those that only replace
 * others. */
void fate_follow(struct leaks *leaks, const struct scope *scope, const struct loop *loop);
/* Whether the device ran out of memory in the last turn, or in the one that would have followed. */
bool loop_ended_in_failure(const struct scope *scope, const struct loop *loop);
