#include "analyze/predict/pass.h"

#include "analyze/predict/shard/shard.h"
#include "formats/base/text.h"

#include <inttypes.h>

enum { LINK_BYTES_PER_MICROSECOND = 100000 }; /* between ranks */

static bool is_asked(const struct settings *settings) { return settings->shards; }

static bool settle(struct settings *settings, struct error *error) {
    return settings->shards != 1 || error_set(error, "--shard needs 2 ranks or more");
}

static bool prepare(struct draft *draft) {
    draft->needs_units |= draft->source->shards < 2;
    draft->prediction->may_need_less = true;
    return true;
}

static bool spread(struct draft *draft) {
    const struct pipeline_shape *shape = &draft->prediction->pipeline;
    uint32_t shards = (uint32_t)draft->settings->shards;
    array_each (rank, &draft->ranks) {
        if (draft->source->shards > 1)
            shard_resize(&rank->script, draft->source->shards, shards);
        else
            draft->time += (double)shard_apply(&rank->script, &draft->units, shards,
                                               shape->stages || draft->recording->pipeline.stages) /
                           LINK_BYTES_PER_MICROSECOND / MAXIMUM(shape->microbatches, 1);
    }
    return true;
}

static void add_words(const struct prediction *prediction, const struct settings *settings, struct remarks *words) {
    (void)prediction;
    *array_push(words) = (struct remark){text_format("%" PRIu64 " shards", settings->shards)};
}

const struct whatif_pass shard_pass = {
    .is_asked = is_asked,
    .settle = settle,
    .steps = {[PASS_PREPARE] = prepare, [PASS_SPREAD] = spread},
    .least_margin = 0.04,
    .words = add_words,
};
