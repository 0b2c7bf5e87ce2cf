/* The few modules that best explain a moment, with a model's repeated layers taken together. */
#pragma once

#include "analyze/replay/groups.h"

struct owner {
    char *name;     /* with * for a layer's number: "Llama.model.layers.*.mlp" */
    uint32_t count; /* of the modules that it stands for */
    uint32_t node;  /* the first of them */
    bool alone;     /* its children have rows of their own */
    struct ownership owned;
};

/* Largest first, and no two overlap. Zeroed is empty. */
struct owners {
    struct owner *items;
    size_t count, capacity;
};

void owners_gather(struct owners *owners, const struct process *process, const struct moment *moment, unsigned device,
                   uint32_t root);
void owners_clear(struct owners *owners);
