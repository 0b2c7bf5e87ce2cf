#include "analyze/predict/pipeline/pipeline.h"

struct orderer {
    struct agenda *passes;
    uint32_t *counts; /* of each stage's forward and backward passes so far */
};

static void add(struct agenda *agenda, enum chore_kind kind, uint32_t stage, uint32_t microbatch) {
    *array_push(agenda) = (struct chore){kind, stage, microbatch};
}

static void note_pass(uint32_t stage, bool forward, void *context) {
    struct orderer *orderer = context;
    add(orderer->passes, forward ? CHORE_FORWARD : CHORE_BACKWARD, stage, orderer->counts[stage * 2 + forward]++);
}

static void add_single_stage(struct agenda *agenda, const struct pipeline_shape *shape, const struct agenda *passes) {
    bool alternates = shape->kind == SCHEDULE_1F1B;
    uint32_t forwards = 0, freed = 0;
    array_each (pass, passes) {
        if (pass->kind == CHORE_FORWARD) {
            add(agenda, CHORE_RECEIVE_INPUT, pass->stage, pass->microbatch);
            *array_push(agenda) = *pass;
            forwards++;
            while (alternates && freed + 1 < forwards) add(agenda, CHORE_FREE_OUTPUT, pass->stage, freed++);
            continue;
        }
        while (!alternates && freed < forwards) add(agenda, CHORE_FREE_OUTPUT, pass->stage, freed++);
        add(agenda, CHORE_RECEIVE_GRADIENT, pass->stage, pass->microbatch);
        while (freed < forwards) add(agenda, CHORE_FREE_OUTPUT, pass->stage, freed++);
        *array_push(agenda) = *pass;
        if (alternates && pass->microbatch) add(agenda, CHORE_FREE_SENT_GRADIENT, pass->stage, pass->microbatch - 1);
    }
}

/* Whether what the pass needs has been sent. `counts` are those of the passes that are done. */
static bool is_ready(const struct pipeline_shape *shape, const uint32_t *counts, const struct chore *pass) {
    if (pass->kind == CHORE_FORWARD) return !pass->stage || counts[(pass->stage - 1) * 2 + 1] > pass->microbatch;
    return pass->stage + 1 == shape->stages || counts[(pass->stage + 1) * 2] > pass->microbatch;
}

/* PyTorch lets the ranks take turns, and posts each receive in the turn of its send. */
static void interleave(struct agenda *agendas, const struct pipeline_shape *shape, const struct agenda *passes) {
    uint32_t *counts = memory_zeroed((size_t)shape->stages * 2, sizeof *counts);
    size_t *done = memory_zeroed(shape->ranks, sizeof *done);
    for (bool moved = true; moved;) {
        moved = false;
        for (uint32_t rank = 0; rank < shape->ranks; rank++) {
            const struct chore *pass = &passes[rank].items[done[rank]];
            if (done[rank] == passes[rank].count || !is_ready(shape, counts, pass)) continue;
            done[rank]++;
            moved = true;
            uint32_t stage = pass->stage;
            counts[stage * 2 + (pass->kind == CHORE_FORWARD)]++;
            if (pass->kind == CHORE_FORWARD) {
                *array_push(&agendas[rank]) = *pass;
                if (stage + 1 < shape->stages)
                    add(&agendas[(stage + 1) % shape->ranks], CHORE_RECEIVE_INPUT, stage + 1, pass->microbatch);
                continue;
            }
            *array_push(&agendas[rank]) = *pass;
            add(&agendas[rank], CHORE_FREE_OUTPUT, stage, pass->microbatch);
            if (stage) add(&agendas[(stage - 1) % shape->ranks], CHORE_RECEIVE_GRADIENT, stage - 1, pass->microbatch);
        }
    }
    free(counts);
    free(done);
}

struct agenda *agendas_make(const struct pipeline_shape *shape) {
    struct agenda *agendas = memory_zeroed(shape->ranks, sizeof *agendas);
    struct agenda *passes = memory_zeroed(shape->ranks, sizeof *passes);
    uint32_t *counts = memory_zeroed((size_t)shape->stages * 2, sizeof *counts);
    for (uint32_t rank = 0; rank < shape->ranks; rank++) {
        schedule_order(shape, rank, note_pass, &(struct orderer){&passes[rank], counts});
        if (shape->kind != SCHEDULE_INTERLEAVED) add_single_stage(&agendas[rank], shape, &passes[rank]);
    }
    if (shape->kind == SCHEDULE_INTERLEAVED) interleave(agendas, shape, passes);
    for (uint32_t rank = 0; rank < shape->ranks; rank++) array_clear(&passes[rank]);
    free(passes);
    free(counts);
    return agendas;
}
