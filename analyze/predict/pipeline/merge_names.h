/* Takes several processes' names into one catalog, so that the stages of a pipeline read as one model. */
#pragma once

#include "formats/event/catalog.h"

/* Start as {catalog}, with an empty one. */
struct merger {
    struct catalog *catalog;
    struct map modules; /* by parent and name */
};

/* One process's ids, as the merged catalog has them. */
struct translation {
    struct merger *merger;
    const struct catalog *from;
    struct map holds_parameters; /* the caller puts in the ids of modules that hold some themselves */
    struct map stacks, modules;
};

uint32_t translate_string(uint32_t string, void *translation);
uint32_t translate_stack(struct translation *translation, uint32_t stack);
/* Roots and containers of one name become one module. Layers and parameters stay apart, under new names if need be. */
uint32_t translate_module(struct translation *translation, uint32_t module);
void translation_clear(struct translation *translation);
