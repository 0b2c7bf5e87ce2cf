/* One allocation, and what is known of it. Its identity is `birth`, since addresses are reused. */
#pragma once

#include "formats/base/array.h"
#include "formats/event/event.h"

/* Part of the trace format, as keyframes hold them. */
enum {
    BLOCK_PREEXISTING = 1 << 0,
    BLOCK_OUTSIDE_MODULES = 1 << 1, /* born while no module of a model with parameters ran */
    BLOCK_PASSED_TO_ROOT = 1 << 2,  /* an argument, with no autograd graph, of an outermost call */
    BLOCK_RECOMPUTED = 1 << 3,
    BLOCK_EVALUATION = 1 << 4,        /* born in a pass in eval mode or without gradients */
    BLOCK_GRAD_ENABLED = 1 << 5,      /* born in a forward pass that builds a graph */
    BLOCK_PENDING = 1 << 6,           /* its pass has not ended yet */
    BLOCK_RETURNED = 1 << 7,          /* live when the outermost call returned */
    BLOCK_SURVIVED = 1 << 8,          /* live when its forward pass or recomputation ended */
    BLOCK_BACKWARD_FOLLOWED = 1 << 9, /* and a backward pass is what ended it */
    BLOCK_GUESSED = 1 << 10,          /* its pass never finished, so the marks come from its site's earlier blocks */
    BLOCK_LIKE_GRADIENT = 1 << 11,    /* only with BLOCK_GUESSED */
    BLOCK_FREED = 1 << 12,
    BLOCK_COLLECTED = 1 << 13, /* freed by Python's cycle collector */
};

struct block_role {
    uint64_t offset, size; /* a size of 0 stands for all that no other range covers */
    uint32_t module, label;
    enum category category;
};

struct block {
    uint64_t birth; /* the position of its EVENT_ALLOCATE */
    uint64_t time, address, size, requested;
    uint32_t stack;            /* in backward, that of the forward call */
    uint32_t module;           /* the catalog's id of the innermost module that ran at its birth, or an annotation's */
    uint32_t shape, operation; /* strings from annotations, or 0 */
    uint32_t stream, thread, iteration;
    uint16_t marks;
    uint8_t device, phase;
    ARRAY(struct block_role) roles; /* by offset, with no overlap; one of size 0 comes first */

    /* The tracker's own. */
    uint32_t references, pending_index;
    uint16_t sites[2];
};

/* Adds whatever part of `role` no earlier role covers. Returns whether anything changed. */
bool block_add_role(struct block *block, struct block_role role);
