/* Finds memory that grows with whatever the run repeats, and why. */
#pragma once

#include "analyze/measure/blind_spot.h"
#include "analyze/measure/leaks/leak.h"

/* Zeroed is empty. It points into itself and into the scope's survey, so it is not to be copied. */
struct growth {
    struct leaks leaks;    /* the fastest first; each line once, by the loop that explains it best */
    struct leaks harmless; /* growth that is no alarm: a few scalars, or results that are gathered for a use */
    bool judged;           /* a leak was found, or the input would have shown one */
    enum blind_spot blind_spot;
    ARRAY(const struct loop *) examined; /* the iterations first, where an optimizer or the user marks them */
    struct loop iteration_loop, trial_loop;
    uint32_t iterations; /* in the scope, of those that the survey calls completed */
    bool graphs_pile_up; /* autograd nodes outlive their turn, whether or not they hold tensors */
    bool cause_inferred; /* the input says nothing of graphs */
};

void growth_find(struct growth *growth, const struct scope *scope);
void growth_clear(struct growth *growth);

/* "graph", "tensor", "growing_buffer" or "garbage_collector". */
const char *leak_cause_name(enum leak_cause cause);
/* Whether `leak`, one of the growth's, is the fastest of its cause and loop. If so, `sum` gets them all as one. */
bool growth_leads(const struct growth *growth, const struct leak *leak, struct leak *sum, size_t *lines);
/* The rate of all the leaks of one loop. */
uint64_t growth_rate(const struct growth *growth, const struct loop *loop);
/* At most how many more of the loop's turns fit on the device, or -1 if that is unknown or the growth is bounded. */
int64_t growth_turns_left(const struct growth *growth, const struct scope *scope, const struct loop *loop);
/* The index of the first turn that is compared: a loop with enough of them can spare its warm-up. */
size_t growth_first_turn(const struct loop *loop);
/* Whether the turns of a loop of requests hold backward passes, as epochs do. */
bool loop_is_of_training(const struct loop *loop);
