/* Estimates when each block of a forward pass would die if only Python referred to it, as under torch.no_grad().
 *
 * The trace shows which calls take and return a block, and on which line. A value that is used on the line that made
 * it is a temporary, and dies with that use. A variable dies with the last line that passes it to a module, as in
 * `x = layer(x)`, or else when its function returns. */
#pragma once

#include "analyze/predict/script/excerpt.h"

struct life_list {
    uint32_t *items; /* indices in the excerpt */
    size_t count, capacity;
};

/* A running call, or the code outside them all. */
struct call_body {
    uint64_t entered, line;
    uint32_t last_child;
    struct life_list fresh, passed, variables; /* made on this line; passed on by it; made on earlier ones */
    struct life_list inputs, outputs;
};

/* Set the first two, and zero the rest. */
struct references {
    const struct process *process;
    struct excerpt *excerpt;
    ARRAY(struct call_body) bodies;
    size_t depth;
    uint32_t thread; /* only one is followed at a time */
};

/* `life` is 1 + the index of the step's block, or 0. Sets the lives' `last_without_graph`. */
void references_follow(struct references *references, const struct step *step, uint64_t position, uint32_t life);
void references_clear(struct references *references);
