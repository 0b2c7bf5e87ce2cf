#include "analyze/measure/rest_of_run.h"

#include "analyze/measure/capacity.h"

/* A module, with its children. */
struct load {
    uint64_t parameters;
    uint64_t kept, largest; /* of the live blocks that it made in this forward pass */
};

static struct load *weigh(const struct tree *tree, const struct moment *moment, unsigned device, uint64_t since) {
    struct load *loads = memory_zeroed(tree->nodes.count, sizeof *loads);
    moment_each_holding (holding, moment) {
        const struct block *block = &holding->block;
        for (uint32_t i = 0; block->device == device && i < holding->share_count; i++) {
            const struct share *share = &holding->shares[i];
            for (uint32_t node = share->node; node; node = tree->nodes.items[node].parent) {
                if (share->category == CATEGORY_PARAMETER) loads[node].parameters += share->bytes;
                if (block->birth < since || block->roles.count) continue;
                loads[node].kept += share->bytes;
                loads[node].largest = MAXIMUM(loads[node].largest, share->bytes);
            }
        }
    }
    return loads;
}

static uint64_t kind_of(const struct tree *tree, const struct load *loads, uint32_t node) {
    return map_mix(loads[node].parameters) + tree->nodes.items[node].kind;
}

struct projection {
    uint64_t level; /* when the last of the layers has run */
    uint32_t layers;
};

/* Takes the siblings of a running module to run in order. Each keeps the least that an earlier one of its class and
 * size does. The one that ran last also holds its output, which may not stay, so it counts only for want of another. */
static struct projection project(const struct tree *tree, const struct load *loads, uint32_t running, uint64_t level) {
    const struct node *nodes = tree->nodes.items;
    uint32_t parent = nodes[running].parent, previous = NODE_NONE;
    struct map least = {0}; /* by kind, plus 1 */
    for (uint32_t node = parent + 1; node < running; previous = node, node = nodes[node].end) {
        uint64_t kind = kind_of(tree, loads, node), known = map_get(&least, kind);
        if (nodes[node].end != running && (!known || loads[node].kept < known))
            map_put(&least, kind, loads[node].kept + 1);
    }
    struct projection projection = {level - loads[running].kept};
    if (previous) {
        uint64_t kind = kind_of(tree, loads, previous);
        if (!map_get(&least, kind)) map_put(&least, kind, loads[previous].kept - loads[previous].largest + 1);
        projection.level -= loads[previous].kept - MINIMUM(loads[previous].kept, map_get(&least, kind) - 1);
    }
    for (uint32_t node = running; node < nodes[parent].end; node = nodes[node].end) {
        uint64_t known = map_get(&least, kind_of(tree, loads, node));
        if (!known) break; /* past a layer of a new kind, the tensors may be of any size */
        projection.level = MINIMUM(projection.level + known - 1, CAPACITY_MOST_BYTES);
        projection.layers += loads[node].parameters > 0;
    }
    map_clear(&least);
    return projection;
}

static void add_layers(struct rest_of_run *rest, const struct tree *tree, const struct moment *moment,
                       unsigned device) {
    if (moment->instant.context.phase != PHASE_FORWARD || !moment->running.count) return;
    struct load *loads = weigh(tree, moment, device, moment->running.items[0].activity.call);
    uint64_t allocated = moment->devices[device].allocated;
    for (uint32_t node = moment->instant.node; tree->nodes.items[node].parent; node = tree->nodes.items[node].parent) {
        struct projection projection = project(tree, loads, node, allocated);
        if (projection.level <= rest->needed || !projection.layers) continue;
        rest->needed = projection.level;
        rest->activations = projection.level - allocated;
        rest->layers = projection.layers;
    }
    free(loads);
}

struct trained {
    unsigned device;
    uint64_t bytes, state;
};

static bool read_trained(const struct record *record, void *context) {
    struct trained *trained = context;
    if (record_integer(record, "device", -1) != trained->device) return true;
    trained->bytes = (uint64_t)MINIMUM(MAXIMUM(record_integer(record, "trained", 0), 0), CAPACITY_MOST_BYTES);
    trained->state = (uint64_t)MINIMUM(MAXIMUM(record_integer(record, "state", 0), 0), CAPACITY_MOST_BYTES);
    return true;
}

/* The state is there at every moment of the second step, and all gradients are when the optimizer runs. */
static void add_training(struct rest_of_run *rest, const struct process *process, const struct failure *failure,
                         const struct levels *levels) {
    struct trained trained = {failure->event.device};
    trace_process_records(process->trace, "optimizer", read_trained, &trained);
    if (!(rest->knows_optimizer = trained.bytes)) return;
    const uint64_t *held = levels->categories;
    rest->gradients = trained.bytes - MINIMUM(trained.bytes, held[CATEGORY_GRADIENT]);
    rest->state = trained.state - MINIMUM(trained.state, held[CATEGORY_OPTIMIZER]);
    if (failure->instant.context.phase != PHASE_OPTIMIZER) rest->needed += rest->state;
    rest->needed =
        MAXIMUM(rest->needed, held[CATEGORY_PARAMETER] + held[CATEGORY_BUFFER] + trained.bytes + trained.state);
}

struct rest_of_run rest_of_run_at(const struct process *process, const struct failure *failure,
                                  const struct moment *moment) {
    unsigned device = failure->event.device;
    const struct levels *levels = &moment->devices[device];
    const struct survey *survey = survey_of(process);
    struct rest_of_run rest = {levels->allocated + MINIMUM(failure->event.size, CAPACITY_MOST_BYTES),
                               .parameters = levels->categories[CATEGORY_PARAMETER]};
    add_layers(&rest, &process->tree, moment, device);
    /* The optimizers are described as the recording ends, so that speaks only for a failure that ended it. */
    if (failure->instant.context.iteration == 1 && survey->end.context.iteration == 1 &&
        array_last(&survey->failures)->instant.position == failure->instant.position)
        add_training(&rest, process, failure, levels);
    return rest;
}
