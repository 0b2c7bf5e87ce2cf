/* A basis, rewritten by the settings. */
#pragma once

#include "analyze/predict/pipeline/pipeline.h"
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

/* It borrows from the basis. Zeroed is empty. */
struct prediction {
    ARRAY(struct forecast) forecasts;
    ARRAY(const struct node *) chosen; /* the layers that recompute or offload */
    ARRAY(const struct node *) units;  /* those that are sharded, or shared out among stages */
    size_t layer_count;
    bool undid_checkpointing;
    bool inferred_saves;            /* the trace does not say what some chosen layer saved */
    bool fits;                      /* on every rank, and with room for the prediction's own error */
    struct pipeline_shape pipeline; /* of no stages, if it is as recorded */
    double extra_time;              /* in percent, for each sample */
    struct joined *joined;
};

/* Clear it after a failure too. */
bool prediction_make(struct prediction *prediction, const struct basis *basis, const struct settings *settings,
                     struct error *error);
void prediction_clear(struct prediction *prediction);
/* The rank that needs the most. */
const struct forecast *prediction_worst(const struct prediction *prediction);
/* The share of the budget that `fits` leaves free. */
double prediction_margin(const struct recorded_process *source, const struct settings *settings);

/* words.c: "4 of 8 layers checkpointed, batch size 16", or "no change". The caller frees it. */
char *prediction_words(const struct prediction *prediction, const struct settings *settings);
/* "other processes hold 4 GiB of it", and the same of a cap. The caller frees it. */
char *prediction_crowding(const struct request *request, const struct recorded_process *source);
/* Why the complete iterations do not stand for the one that the run died in. The caller frees it. */
char *prediction_death(const struct request *request, const struct recorded_process *source);
/* What the reader should know of how it was made. */
void prediction_notes(const struct request *request, const struct basis *basis, const struct settings *settings,
                      struct document *document);

/* save.c: adds each rank to a trace. */
void prediction_save(const struct prediction *prediction, const struct settings *settings, struct trace_writer *writer);
