/* What each pipeline stage of one rank held: microbatches in flight, and what outlived them. */
#pragma once

#include "analyze/replay/scope.h"

/* One stage under one schedule. Each figure is the highest that it reached. */
struct stage {
    char *schedule;                       /* NULL if the trace does not say */
    uint32_t index, node;                 /* `node` is its module */
    uint32_t stages, ranks, microbatches; /* 0 if unknown */
    bool trained;                         /* some forward pass was to be followed by a backward pass */

    uint32_t held;           /* microbatches between their forward pass and the end of their backward pass */
    uint64_t held_bytes;     /* what those forward passes and their losses allocated, and had not freed */
    uint64_t kept_bytes;     /* what forward passes allocated that outlived their backward passes: the outputs */
    uint64_t kept_by_one;    /* the same, for a single microbatch */
    uint64_t merged_bytes;   /* the copy that joins the outputs at the end of a step */
    uint64_t received_bytes; /* inputs from the stage before */
};

/* Those that ran in the scope, in the order in which they were first set up. */
struct stages {
    struct stage *items;
    size_t count, capacity;
};

void stages_measure(struct stages *stages, const struct scope *scope);
void stages_clear(struct stages *stages);
