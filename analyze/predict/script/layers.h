/* A model's layers: the units that are checkpointed, sharded, and shared out among a pipeline's stages. */
#pragma once

#include "analyze/predict/script/script.h"

struct layer {
    uint32_t node;
    uint64_t saved; /* bytes that checkpointing it would free, in one iteration */
    uint64_t time;  /* microseconds of its forward passes in that iteration */
};

/* In the order in which they first run. Release with array_clear(). */
struct layers {
    struct layer *items;
    size_t count, capacity;
};

/* `pattern` is NULL for the repeated blocks, or class names and patterns of module names, apart by commas. */
bool layers_find(struct layers *layers, const struct script *script, const char *pattern, struct error *error);
/* Their indices, from the one that saves most for its time. The caller frees them. */
size_t *layers_rank(const struct layers *layers);
/* For each node, 1 + its index among the layers, or 0. The caller frees it. */
uint32_t *layers_by_node(const struct layers *layers, const struct script *script);
/* Whether it is a forward call of a module, and not of one inside its wrapper. */
bool call_is_outermost_of_node(const struct script *script, const struct script_call *call);
