/* Writes an importer's events, and adds the roles that a dump does not record, judging by when blocks live:
 * what outlasts a backward pass is a gradient, what outlasts a step is optimizer state, and what was made just before
 * a model's call is its input. */
#pragma once

#include "formats/import/places.h"
#include "formats/trace/writer.h"

struct newborn {
    uint64_t key, birth;
};

struct newborns {
    struct newborn *items;
    size_t count, capacity;
};

/* Start it zeroed, but for `stream`. The importer keeps `time` and `thread` up to date. */
struct inference {
    struct trace_stream *stream;
    uint64_t time;
    uint32_t thread;
    bool in_backward, in_step;
    bool step_had_backward;
    bool step_is_due; /* GradScaler has looked at the gradients, and no step has followed yet */
    bool failed;      /* the latest request for memory was refused */
    uint32_t backward_thread, optimizer;
    struct newborns newborns, states; /* `states` were born in the running step's own work, and not in its closure */
    uint64_t root_calls;
    struct map candidates[2],
        input_sites;       /* for inputs: the births before the latest calls, and what proved to be one */
    struct map optimizers; /* from a class's name, as a string, to its id */
};

void inference_clear(struct inference *inference);

void inference_emit(struct inference *inference, struct event event);
/* NULL unless a block is live there. */
const struct block *inference_block(const struct inference *inference, unsigned device, uint64_t address);
/* The place's `category`, unless it is CATEGORY_COUNT, becomes the block's role in `module`. */
void inference_allocate(struct inference *inference, struct event event, struct place place, uint32_t module);
/* `block` is what inference_block() gave. */
void inference_free(struct inference *inference, const struct block *block, struct event event);
/* Does nothing to a block that has one. */
void inference_role(struct inference *inference, const struct block *block, enum category category, uint32_t module);

/* Call it just before an outermost call's entry. */
void inference_inputs(struct inference *inference);
/* These four do nothing where they would change nothing. */
void inference_begin_backward(struct inference *inference, uint32_t stack);
void inference_end_backward(struct inference *inference);
void inference_begin_step(struct inference *inference, uint32_t optimizer, uint32_t stack);
void inference_end_step(struct inference *inference);

/* The id of the optimizer whose step has this annotation, announced on first use; 0 for any other annotation. */
uint32_t inference_optimizer(struct inference *inference, const char *annotation);
