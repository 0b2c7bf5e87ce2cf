/* A recorded run, rewritten by each pass that the settings ask for. */
#pragma once

#include "analyze/predict/recorded_run.h"

/* One rank. */
struct forecast {
    const struct recorded_process *source; /* the recorded rank that is most like it */
    struct script script;
    struct allocator_settings allocator;
    struct played outcome;
    int rank;
    bool is_new; /* no recorded rank had this number */
};

struct forecasts {
    struct forecast *items;
    size_t count, capacity;
};

#define PASS_INDEX(name) name##_pass_index,
enum { PASSES(PASS_INDEX) WHATIF_PASS_COUNT };

/* It borrows from the recorded run. Zeroed is empty. */
struct prediction {
    struct forecasts forecasts;
    ARRAY(const struct node *) chosen; /* the layers that recompute or offload */
    ARRAY(const struct node *) units;  /* those that are sharded, or shared out among stages */
    size_t layer_count;
    bool undid_checkpointing;
    bool may_need_less;              /* than the recorded run did */
    bool inferred_saves;             /* the trace does not say what some chosen layer saved */
    bool fits;                       /* on every rank, and with room for the prediction's own error */
    struct pipeline_shape pipeline;  /* of no stages, if it is as recorded */
    double extra_time;               /* in percent, for each sample */
    void *states[WHATIF_PASS_COUNT]; /* each pass's own */
};

/* Clear it after a failure too. */
bool prediction_make(struct prediction *prediction, const struct recorded_run *recording,
                     const struct settings *settings, struct error *error);
void prediction_clear(struct prediction *prediction);
/* The rank that needs the most. */
const struct forecast *prediction_worst(const struct prediction *prediction);

/* "4 of 8 layers checkpointed, batch size 16", or "no change". The caller frees it. */
char *prediction_words(const struct prediction *prediction, const struct settings *settings);

struct remark {
    char *text;
    bool warns;
};

struct remarks {
    struct remark *items;
    size_t count, capacity;
};

/* What the passes would have the reader know. The caller frees each text, and clears the array. */
struct remarks prediction_remarks(const struct recorded_run *recording, const struct settings *settings);

/* write_trace.c: adds each rank to a trace. */
void prediction_save(const struct prediction *prediction, const struct settings *settings, struct trace_writer *writer);
