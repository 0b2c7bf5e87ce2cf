#include "analyze/predict/pipeline/pipeline.h"

struct orderer {
    struct schedule_steps *passes;
    uint32_t *counts; /* of each stage's forward and backward passes so far */
};

static void add(struct schedule_steps *steps, enum schedule_step_kind kind, uint32_t stage, uint32_t microbatch) {
    *array_push(steps) = (struct schedule_step){kind, stage, microbatch};
}

static void note_pass(uint32_t stage, bool forward, void *context) {
    struct orderer *orderer = context;
    add(orderer->passes, forward ? SCHEDULE_STEP_FORWARD : SCHEDULE_STEP_BACKWARD, stage,
        orderer->counts[stage * 2 + forward]++);
}

static void add_single_stage(struct schedule_steps *steps, const struct pipeline_shape *shape,
                             const struct schedule_steps *passes) {
    bool alternates = shape->kind == SCHEDULE_1F1B;
    uint32_t forwards = 0, freed = 0;
    array_each (pass, passes) {
        if (pass->kind == SCHEDULE_STEP_FORWARD) {
            add(steps, SCHEDULE_STEP_RECEIVE_INPUT, pass->stage, pass->microbatch);
            *array_push(steps) = *pass;
            forwards++;
            while (alternates && freed + 1 < forwards) add(steps, SCHEDULE_STEP_FREE_OUTPUT, pass->stage, freed++);
            continue;
        }
        while (!alternates && freed < forwards) add(steps, SCHEDULE_STEP_FREE_OUTPUT, pass->stage, freed++);
        add(steps, SCHEDULE_STEP_RECEIVE_GRADIENT, pass->stage, pass->microbatch);
        while (freed < forwards) add(steps, SCHEDULE_STEP_FREE_OUTPUT, pass->stage, freed++);
        *array_push(steps) = *pass;
        if (alternates && pass->microbatch)
            add(steps, SCHEDULE_STEP_FREE_SENT_GRADIENT, pass->stage, pass->microbatch - 1);
    }
}

/* Whether what the pass needs has been sent. `counts` are those of the passes that are done. */
static bool is_ready(const struct pipeline_shape *shape, const uint32_t *counts, const struct schedule_step *pass) {
    if (pass->kind == SCHEDULE_STEP_FORWARD)
        return !pass->stage || counts[(pass->stage - 1) * 2 + 1] > pass->microbatch;
    return pass->stage + 1 == shape->stages || counts[(pass->stage + 1) * 2] > pass->microbatch;
}

/* PyTorch lets the ranks take turns, and posts each receive in the turn of its send. */
static void interleave(struct schedule_steps *steps_by_rank, const struct pipeline_shape *shape,
                       const struct schedule_steps *passes) {
    uint32_t *counts = memory_zeroed((size_t)shape->stages * 2, sizeof *counts);
    size_t *done = memory_zeroed(shape->ranks, sizeof *done);
    for (bool moved = true; moved;) {
        moved = false;
        for (uint32_t rank = 0; rank < shape->ranks; rank++) {
            const struct schedule_step *pass = &passes[rank].items[done[rank]];
            if (done[rank] == passes[rank].count || !is_ready(shape, counts, pass)) continue;
            done[rank]++;
            moved = true;
            uint32_t stage = pass->stage;
            counts[stage * 2 + (pass->kind == SCHEDULE_STEP_FORWARD)]++;
            *array_push(&steps_by_rank[rank]) = *pass;
            if (pass->kind == SCHEDULE_STEP_FORWARD) {
                if (stage + 1 < shape->stages)
                    add(&steps_by_rank[(stage + 1) % shape->ranks], SCHEDULE_STEP_RECEIVE_INPUT, stage + 1,
                        pass->microbatch);
                continue;
            }
            add(&steps_by_rank[rank], SCHEDULE_STEP_FREE_OUTPUT, stage, pass->microbatch);
            if (stage)
                add(&steps_by_rank[(stage - 1) % shape->ranks], SCHEDULE_STEP_RECEIVE_GRADIENT, stage - 1,
                    pass->microbatch);
        }
    }
    free(counts);
    free(done);
}

struct schedule_steps *schedule_steps_make(const struct pipeline_shape *shape) {
    struct schedule_steps *steps_by_rank = memory_zeroed(shape->ranks, sizeof *steps_by_rank);
    struct schedule_steps *passes = memory_zeroed(shape->ranks, sizeof *passes);
    uint32_t *counts = memory_zeroed((size_t)shape->stages * 2, sizeof *counts);
    for (uint32_t rank = 0; rank < shape->ranks; rank++) {
        schedule_order(shape, rank, note_pass, &(struct orderer){&passes[rank], counts});
        if (shape->kind != SCHEDULE_INTERLEAVED) add_single_stage(&steps_by_rank[rank], shape, &passes[rank]);
    }
    if (shape->kind == SCHEDULE_INTERLEAVED) interleave(steps_by_rank, shape, passes);
    for (uint32_t rank = 0; rank < shape->ranks; rank++) array_clear(&passes[rank]);
    free(passes);
    free(counts);
    return steps_by_rank;
}
