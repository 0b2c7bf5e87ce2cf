#include "analyze/measure/ranks/schedules.h"

#include "formats/base/memory.h"

#include <strings.h>

static const char *const names[SCHEDULE_COUNT] = {"gpipe", "1f1b", "interleaved"};

const char *schedule_name(enum schedule_kind kind) { return names[kind]; }

bool schedule_parse(const char *name, enum schedule_kind *kind) {
    for (unsigned i = 0; i < SCHEDULE_COUNT; i++) {
        if (strcasecmp(name, names[i]) != 0) continue;
        *kind = (enum schedule_kind)i;
        return true;
    }
    return false;
}

/* An interleaved rank takes the microbatches in rounds, each through all of its stages. */
static uint32_t round_count(const struct pipeline_shape *shape) {
    return MAXIMUM(1, shape->microbatches / shape->ranks);
}

bool schedule_check(const struct pipeline_shape *shape, struct error *error) {
    if (!shape->stages || shape->stages > SCHEDULE_MOST_STAGES)
        return error_set(error, "a pipeline has from 1 to %d stages", SCHEDULE_MOST_STAGES);
    if (!shape->microbatches || shape->microbatches > SCHEDULE_MOST_MICROBATCHES)
        return error_set(error, "a pipeline has from 1 to %d microbatches", SCHEDULE_MOST_MICROBATCHES);
    if (shape->kind != SCHEDULE_INTERLEAVED)
        return shape->ranks == shape->stages || error_set(error, "%s has one stage a rank", names[shape->kind]);
    if (!shape->ranks || shape->stages % shape->ranks)
        return error_set(error, "%u stages cannot be shared evenly by %u ranks", shape->stages, shape->ranks);
    if (shape->microbatches % round_count(shape))
        return error_set(error, "on %u ranks PyTorch interleaves %u microbatches in %u rounds, which must be equal",
                         shape->ranks, shape->microbatches, round_count(shape));
    return true;
}

/* Forward passes before the rank begins to alternate. */
static uint32_t warm_up(const struct pipeline_shape *shape, uint32_t rank) {
    uint32_t local_stages = shape->stages / shape->ranks, later_ranks = shape->ranks - 1 - rank;
    switch (shape->kind) {
    case SCHEDULE_GPIPE: return shape->microbatches;
    case SCHEDULE_1F1B: return later_ranks;
    default: return (local_stages - 1) * (shape->microbatches / round_count(shape)) + 2 * later_ranks;
    }
}

void schedule_order(const struct pipeline_shape *shape, uint32_t rank,
                    void (*visit)(uint32_t stage, bool forward, void *context), void *context) {
    uint32_t local_stages = shape->stages / shape->ranks, passes = local_stages * shape->microbatches;
    uint32_t round = shape->microbatches / round_count(shape), lead = MINIMUM(warm_up(shape, rank), passes);
    for (uint32_t turn = 0; turn < passes + lead; turn++) {
        if (turn < passes) visit(turn / round % local_stages * shape->ranks + rank, true, context);
        if (turn >= lead)
            visit((local_stages - 1 - (turn - lead) / round % local_stages) * shape->ranks + rank, false, context);
    }
}

/* Of the first `passes` in one direction, how many fall to the stage whose turn in each cycle is `place`. */
static uint32_t share_of(uint32_t passes, uint32_t place, uint32_t round, uint32_t local_stages) {
    uint32_t cycle = round * local_stages, rest = passes % cycle, start = place * round;
    return passes / cycle * round + (rest > start ? MINIMUM(rest - start, round) : 0);
}

uint32_t schedule_held(const struct pipeline_shape *shape, uint32_t stage) {
    if (shape->kind == SCHEDULE_GPIPE) return shape->microbatches;
    if (shape->kind == SCHEDULE_1F1B) return MINIMUM(shape->stages - stage, shape->microbatches);
    uint32_t local_stages = shape->stages / shape->ranks, passes = local_stages * shape->microbatches;
    uint32_t round = shape->microbatches / round_count(shape), place = stage / shape->ranks;
    uint32_t lead = MINIMUM(warm_up(shape, stage % shape->ranks), passes), most = 0;
    /* The order repeats, so one cycle after the warm-up shows the most. */
    for (uint32_t done = 0; done <= round * local_stages && done <= passes; done++) {
        uint32_t held = share_of(MINIMUM(lead + done + 1, passes), place, round, local_stages) -
                        share_of(done, local_stages - 1 - place, round, local_stages);
        most = MAXIMUM(most, held);
    }
    return most;
}
