/* A run in memory, in a form that can be rewritten: events name blocks and calls instead of addresses and autograd's
 * numbers. Of a long run it holds only some iterations, so its size does not follow the trace's length. */
#pragma once

#include "analyze/measure/tuning.h"
#include "formats/event/shape.h"

/* An action's index is its "place". Blocks and calls count from 1, and 0 is none. */
#define NEVER UINT32_MAX

/* On CUDA, what was requested is only known from this size up. */
enum { SMALLEST_KNOWN_REQUEST = 512 };

/* Stand for strings that the recorded catalog may lack, as the names of a microbatch's passes. */
enum { STRING_FORWARD = INT32_MAX, STRING_BACKWARD = INT32_MAX - 1 };

struct action {
    struct event event; /* its `time` is that since the action before; of kind 0 once dropped */
    uint32_t block;
    uint32_t call; /* for a backward marker, the call that made the node */
    uint32_t iteration;
    uint8_t phase;
    uint64_t position; /* in the trace, for one that was loaded */
};

enum {
    SCRIPT_ROLE = 1 << 0,       /* its category comes from a role */
    SCRIPT_CAST = 1 << 1,       /* autocast's copy of a parameter */
    SCRIPT_CACHED = 1 << 2,     /* and one that autocast keeps until the forward pass ends */
    SCRIPT_RECOMPUTED = 1 << 3, /* born in a recomputation */
    SCRIPT_OFFLOADED = 1 << 4,  /* the host's copy of an activation */
    /* Of a recorded pipeline's batch: the ranks that held it. */
    SCRIPT_ON_FIRST = 1 << 5,
    SCRIPT_ON_MIDDLE = 1 << 6,
    SCRIPT_ON_LAST = 1 << 7,
};

/* What the trace says of a block, which no rewrite keeps up to date. */
struct recorded_block {
    uint64_t birth; /* a position */
    uint64_t size;  /* what the allocator gave */
    uint32_t stack; /* in backward, that of the forward call */
    uint32_t iteration;
    uint32_t death_node; /* the innermost that ran when it died */
    uint16_t marks;      /* BLOCK_* */
    uint8_t phase;
    bool born_here, died_here; /* and not among events that were left out */
};

struct script_block {
    uint64_t size;    /* as requested, where that is known */
    uint64_t address; /* only of one that was there before recording began */
    uint32_t stream, stack;
    uint32_t node; /* its owner */
    uint8_t device, category, flags;

    /* From script_index(). */
    uint32_t birth, death; /* places, or NEVER */
    uint32_t call;         /* the innermost at its birth, in any pass */
    uint32_t holder;       /* the innermost call that it is not known to leave, or 0 */
    uint32_t consumer;     /* the last of the holder's own calls to take it, or 0 */

    struct recorded_block recorded;
};

struct script_call {
    uint32_t module, node;
    uint32_t origin; /* for a recomputation, the forward call, if it is known */
    bool recomputed;

    /* From script_index(). */
    bool is_leaf;
    uint32_t parent, depth;
    uint32_t enter, exit;
    uint32_t backward_begin, backward_end; /* the first marker that is its own, and the first that no longer is */
};

/* A parameter, as one module holds it. */
struct weight {
    uint64_t bytes;
    struct shape shape;
    uint32_t block; /* 0 where its storage bypasses the allocator */
    uint32_t module, node;
    uint32_t user; /* the nearest node, from its own up, that is called */
    uint32_t label;
    uint8_t device;
    bool trained, tied; /* `tied`: an earlier weight is the same parameter */
};

struct script {
    const struct catalog *catalog;
    const struct tree *tree;
    ARRAY(uint32_t) modules; /* by node */
    ARRAY(struct action) actions;
    ARRAY(struct script_block) blocks;
    ARRAY(struct script_call) calls;
    ARRAY(struct weight) weights; /* by user */
    uint32_t last_iteration;      /* the latest complete one that is here, with a backward pass if any has one */
    bool partial;                 /* iterations were left out */
    bool died;                    /* in an iteration, which is left out */
    bool repeated;                /* the last iteration is a copy of the first */
};

/* With `steady`, or where the run died in its second iteration, a lone first iteration is repeated with the
 * optimizer's state in place. The blocks of `tuning` are left out. The script borrows from the process. Clear it after
 * a failure too. */
bool script_load(struct script *script, const struct process *process, const struct tuning *tuning, bool steady,
                 struct error *error);
/* The events of the ranges, wherever those begin and end, with one device's blocks and no weights. Each range closes
 * with an EVENT_LOST, where what is running is cut off. */
void script_load_ranges(struct script *script, const struct process *process, const struct tuning *tuning,
                        unsigned device, const struct ranges *ranges);
/* Whether the run ended inside its last iteration, or whatever followed its last step. */
bool script_run_died(const struct process *process);
/* An empty one. */
void script_start(struct script *script, const struct catalog *catalog, const struct tree *tree);
void script_copy(struct script *copy, const struct script *script);
void script_clear(struct script *script);
/* Call it again if the tree is built later. */
void script_name_nodes(struct script *script);
/* Puts all that is on any accelerator on this one. */
void script_move(struct script *script, unsigned device);

/* Removes dropped actions, and works out again where every block and call stands. */
void script_index(struct script *script);
uint32_t script_add_block(struct script *script, struct script_block block);
uint32_t script_add_call(struct script *script, struct script_call call);
/* For writing a script from start to end: the action joins `last_iteration`. A block that is dead, or 0, is not freed.
 */
void script_append(struct script *script, struct action action);

/* One of the catalog's modules that the node stands for, or 0. */
uint32_t script_module_of(const struct script *script, uint32_t node);
/* Whether `call` is `outer` or runs inside it. */
bool script_within(const struct script *script, uint32_t call, uint32_t outer);
/* The first place that lies after a position of the trace, or else the number of actions. */
uint32_t script_place_after(const struct script *script, uint64_t position);
/* The places of an iteration, from `first` up to `end`. */
void script_iteration(const struct script *script, uint32_t iteration, uint32_t *first, uint32_t *end);
/* The place where the backward pass that begins at `begin` ends, or else the number of actions. */
uint32_t script_backward_end(const struct script *script, uint32_t begin);
/* Microseconds, from one place up to another. */
uint64_t script_time(const struct script *script, uint32_t first, uint32_t end);
/* Whether a frame of the stack is in a file whose path ends so, and in that function if one is named. */
bool script_stack_has(const struct script *script, uint32_t stack, const char *file, const char *function);

/* For a map of sizes by node, call or stack. */
static inline uint64_t script_size_key(uint32_t owner, uint64_t size) { return map_mix(size) + owner; }

static inline bool call_in_backward(const struct script_call *call, uint32_t place) {
    return place >= call->backward_begin && place < call->backward_end;
}

/* It outlasts iterations, and does not depend on the batch. */
static inline bool block_is_state(const struct script_block *block) {
    return block->flags & SCRIPT_ROLE && block->category != CATEGORY_GRADIENT && block->category <= CATEGORY_WORKSPACE;
}

/* weights.c: finds the parameters, and marks autocast's copies of them. */
void weights_find(struct script *script);
/* Those that a call of the node uses itself, from the result up to `*end`. */
const struct weight *weights_of(const struct script *script, uint32_t node, const struct weight **end);

/* The first of those with two dimensions, or NULL. */
const struct weight *weights_matrix(const struct script *script, uint32_t node);

/* repeat.c: adds a second iteration like the first. `freed_early` lists the blocks known to die before its forward
 * pass. */
void repeat_iteration(struct script *script, const struct map *freed_early);
