/* What each line of the user's code held at the ends of some turns of a loop. */
#pragma once

#include "analyze/replay/scope.h"

enum { HELD_MOST_COUNTS = 32 };

struct held_amount {
    uint64_t bytes, blocks;
    uint64_t requested;             /* the same bytes, without the allocator's rounding where that is known */
    uint64_t old_bytes, old_blocks; /* those born before that turn began */
    uint64_t young_bytes;           /* those born since the count before */
};

struct held_site {
    uint64_t key; /* user_lines_key() */
    struct held_amount amounts[HELD_MOST_COUNTS];
    /* The rest is of the last count. */
    uint64_t generations[HELD_MOST_COUNTS]; /* its blocks that were born between each count and the one before */
    uint32_t recent_turns; /* a bit for each of the loop's recent turns that bore one, the last turn lowest */
    bool only_marks;       /* its one block is the one whose birth ends the turn */
    /* And this, of its old blocks if there are any. */
    uint64_t largest;
    uint32_t stack;      /* of the largest block */
    uint32_t node;       /* the deepest that owns them all */
    uint64_t with_graph; /* bytes born in a forward pass that built a graph */
    uint64_t inputs;     /* bytes that were passed to the model */
    bool has_scalar, has_weights;
    bool has_batch;        /* more than a scalar, born outside any module */
    bool has_intermediate; /* made inside a call that then went on to other work */
    bool described_old;
};

struct held_count {
    struct loop_turn turn;
    uint64_t input; /* bytes of the largest tensor passed to the model in it; 0 if unknown */
    uint64_t work;  /* bytes that the model's forward passes allocated in it */
};

/* Zeroed is empty. */
struct held_by_line {
    struct held_count counts[HELD_MOST_COUNTS];
    size_t count;
    uint64_t last_peak;            /* the device's highest total in the last turn, so far as that was walked */
    ARRAY(struct held_site) sites; /* those that held anything at the last count */
};

/* Counts at the loop's turns with the indices `first` to `last`, or at an even spread of them. Library workspaces are
 * left out, and an ordinary amount of optimizer state unless the turns are trials: they fill up, and then stay. */
void held_by_line_take(struct held_by_line *by_line, const struct scope *scope, const struct loop *loop, size_t first,
                       size_t last);
void held_by_line_clear(struct held_by_line *by_line);

/* Whether a block of this size is no more than a logged number. */
bool held_by_line_is_scalar(const struct scope *scope, uint64_t size);
