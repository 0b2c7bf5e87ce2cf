/* A made-up training run with the shape of a real one, of any length, for tests and benchmarks. */
#pragma once

#include "tests/unit/support/story.h"

enum { TRAINING_MOST_LAYERS = 256 };

struct training {
    struct story *story;
    size_t layer_count;
    uint64_t unit; /* the bytes of each layer's weight; every other size is a multiple */
    uint32_t root, layers[TRAINING_MOST_LAYERS];
    uint64_t gradients[TRAINING_MOST_LAYERS];
    uint64_t first_free_address;
    bool has_state;
};

/* Defines Net, with Net.layers.0 and so on, and allocates the weights. */
void training_begin(struct training *training, struct story *story, size_t layer_count, uint64_t unit);
/* Each layer's forward makes a temporary of 3 units and an activation of 2 * `scale`; its backward a temporary of 1
 * and a gradient of 1. The first step makes 2 units of state for each. */
void training_iteration(struct training *training, uint64_t scale);
