/* Looks for the changes that make a run fit. */
#pragma once

#include "analyze/predict/prediction.h"

struct plan {
    struct settings settings; /* that give it, with `memreport whatif` */
    struct played outcome;    /* of the rank that needs the most */
    const struct recorded_process *source;
    ARRAY(char *) chosen, units; /* paths from the root, as get_submodule() takes them */
    char *words;
    struct pipeline_shape pipeline;
    size_t layer_count;
    uint64_t ranks; /* for each recorded one, or in all where sharding changes */
    double extra_time;
    bool undoes_checkpointing;
};

/* The largest batch that fits, or 0, under one kind of change. */
struct batch_limit {
    const char *change;
    uint64_t batch;
};

/* Zeroed is empty. It borrows from the recorded run. */
struct search {
    ARRAY(struct plan) plans; /* those on the fewest devices first, and among them the quickest */
    ARRAY(struct batch_limit) limits;
    struct plan floor; /* the least that the recorded devices can do with, at this batch size */
};

/* `given` holds the budget, and whatever every plan is to have. Clear it after a failure too. */
bool search_run(struct search *search, const struct recorded_run *recording, const struct settings *given,
                struct error *error);
void search_clear(struct search *search);
