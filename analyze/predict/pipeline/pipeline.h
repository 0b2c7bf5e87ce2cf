/* Pipelines, as torch.distributed.pipelining runs them. A model on one device is cut into stages; a recorded pipeline
 * is first joined back into such a model. */
#pragma once

#include "analyze/measure/ranks/schedules.h"
#include "analyze/predict/script/layers.h"

/* What an optimizer's step allocates for a moment, as a multiple of the parameters. */
struct step_scratch {
    double ratio;
    bool all_at_once; /* the ratio is to each parameter, all together; else to the largest alone */
};

/* How the run behaves, apart from its shape. */
struct pipeline_behaviour {
    struct step_scratch scratch;
    bool preallocates;  /* every microbatch has receive buffers of its own, for the whole run */
    bool keeps_outputs; /* the last stage keeps each microbatch's output, and joins them at the end of the step */
};

/* A recorded pipeline as one model, with one microbatch. Zeroed is empty. It must not be moved. */
struct joined {
    struct catalog catalog;
    struct tree tree;
    struct script script;
    struct pipeline_shape shape; /* of kind SCHEDULE_COUNT for a schedule that is not modelled */
    struct pipeline_behaviour behaviour;
    ARRAY(uint32_t) first_calls; /* the outermost call of each recorded stage */
};

/* join.c */
/* One of no stages where the process ran no pipeline. */
struct pipeline_shape pipeline_recorded_shape(const struct process *process);
/* From the scripts of all its ranks. Clear it after a failure too. */
bool pipeline_join(struct joined *joined, struct pipeline_shape shape, const struct script *scripts, size_t count,
                   struct error *error);
void pipeline_joined_clear(struct joined *joined);

/* behaviour.c: those of a run on one device, if it became a pipeline with PyTorch's defaults. */
struct pipeline_behaviour pipeline_behaviour_of(const struct script *script);
/* Before PyTorch 2.15, which changed when a stage allocates and frees. */
bool pipeline_is_of_old_release(const struct catalog *catalog);

/* cut.c: the stages of one pass. */
struct stage_span {
    uint32_t forward, forward_end, backward, backward_end; /* places */
    uint32_t caller;                                       /* the innermost call that is open where it starts */
    ARRAY(uint32_t) inputs;                                /* blocks from earlier stages; `sent` of them are trained */
    size_t sent;
    uint32_t residual,
        first_addition; /* a gradient from a later stage that this one adds to in place, or 0; and where */
};

struct stage_cuts {
    ARRAY(struct stage_span) stages;
    uint32_t iteration_first, iteration_end;
    uint32_t output; /* the block that the model returns, or 0 */
};

/* At `first_calls`, one for each stage; or if that is NULL, so that the layers are shared evenly. */
bool cuts_make(struct stage_cuts *cuts, const struct script *script, const struct layers *layers,
               const uint32_t *first_calls, uint32_t stages, struct error *error);
/* Whether a block from set-up looks like a fixed batch's targets: it has the size of the model's input or output. */
bool cuts_is_target(const struct stage_cuts *cuts, const struct script *script, const struct script_block *block);
void cuts_clear(struct stage_cuts *cuts);

/* schedule_steps.c: what a rank does in one step, and when it lets go of what it has sent and received. */
enum schedule_step_kind {
    SCHEDULE_STEP_RECEIVE_INPUT,
    SCHEDULE_STEP_FORWARD,
    SCHEDULE_STEP_FREE_OUTPUT,
    SCHEDULE_STEP_RECEIVE_GRADIENT,
    SCHEDULE_STEP_BACKWARD, /* and frees both that were received */
    SCHEDULE_STEP_FREE_SENT_GRADIENT,
};

struct schedule_step {
    enum schedule_step_kind kind;
    uint32_t stage, microbatch;
};

/* Whatever none of them frees goes at the end of the training step. */
struct schedule_steps {
    struct schedule_step *items;
    size_t count, capacity;
};

/* One for each rank. The caller clears each, and frees them. */
struct schedule_steps *schedule_steps_make(const struct pipeline_shape *shape);

/* rank.c: writes one rank's script, which borrows what `whole` does. */
struct pipeline_plan {
    const struct script *whole;
    const struct stage_cuts *cuts;
    struct pipeline_shape shape;
    struct pipeline_behaviour behaviour;
};

void pipeline_write_rank(struct script *script, const struct pipeline_plan *plan, uint32_t rank,
                         const struct schedule_steps *steps);

struct script_blocks {
    struct script_block *items;
    size_t count, capacity;
};

/* rank_state.c: allocates what stays on the rank, and gives the copy of each such block of the whole, or 0. The
 * optimizer's state is only listed. */
void pipeline_add_residents(struct script *script, const struct pipeline_plan *plan, uint32_t rank, uint32_t *copies,
                            struct script_blocks *optimizer_state);
