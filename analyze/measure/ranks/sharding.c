#include "analyze/measure/ranks/sharding.h"

static const char *const collective_names[COLLECTIVE_COUNT] = {"all_gather", "reduce_scatter"};

struct reading {
    const struct tree *tree;
    ARRAY(struct sharded_unit) units;
    struct map places; /* from the recorded number of a unit to 1 + its index */
};

static uint64_t amount(const struct record *record, const char *name) {
    int64_t value = record_integer(record, name, 0);
    return value > 0 ? (uint64_t)value : 0;
}

/* A unit is restated as its gradients and optimizer state appear. */
static bool read_unit(const struct record *record, void *context) {
    struct reading *reading = context;
    uint64_t place = map_get(&reading->places, amount(record, "unit"));
    if (!place) {
        array_resize(&reading->units, reading->units.count + 1);
        map_put(&reading->places, amount(record, "unit"), place = reading->units.count);
    }
    reading->units.items[place - 1] = (struct sharded_unit){
        .node = tree_node_of(reading->tree, (uint32_t)amount(record, "module")),
        .shards = (uint32_t)amount(record, "shards"),
        .replicas = (uint32_t)amount(record, "replicas"),
        .offloaded = amount(record, "offload"),
        .parameter_bytes = amount(record, "parameter_unsharded"),
        .sharded = amount(record, "parameter_sharded") + amount(record, "gradient_sharded") +
                   amount(record, "optimizer_sharded"),
        .unsharded = amount(record, "parameter_unsharded") + amount(record, "gradient_unsharded") +
                     amount(record, "optimizer_unsharded"),
    };
    return true;
}

static void add_traffic(struct traffic *sum, struct traffic more) {
    *sum = (struct traffic){sum->calls + more.calls, sum->bytes + more.bytes, MAXIMUM(sum->largest, more.largest)};
}

static void add_unit(struct sharded_unit *sum, const struct sharded_unit *unit) {
    sum->shards = MAXIMUM(sum->shards, unit->shards);
    sum->replicas = MAXIMUM(sum->replicas, unit->replicas);
    sum->offloaded |= unit->offloaded;
    sum->parameter_bytes += unit->parameter_bytes;
    sum->sharded += unit->sharded;
    sum->unsharded += unit->unsharded;
    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) add_traffic(&sum->traffic[kind], unit->traffic[kind]);
}

static void note_event(struct sharding *sharding, struct sharded_unit *by_node, const struct scope *scope,
                       const struct event *event, const struct levels *levels) {
    const struct process *process = scope->process;
    if (event->kind == EVENT_BACKWARD_BEGIN)
        sharding->parameters_kept =
            MAXIMUM(sharding->parameters_kept, levels->categories[CATEGORY_UNSHARDED_PARAMETER]);
    for (int kind = 0; event->kind == EVENT_COLLECTIVE && kind < COLLECTIVE_COUNT; kind++)
        if (!strcmp(catalog_string(process->catalog, event->label.name), collective_names[kind]))
            add_traffic(&by_node[tree_node_of(&process->tree, event->module)].traffic[kind],
                        (struct traffic){1, event->size, event->size});
    if (event->kind == EVENT_BACKWARD_END && !(event->flags & CALL_FAILED))
        sharding->gradients_kept = MAXIMUM(sharding->gradients_kept, levels->categories[CATEGORY_UNSHARDED_GRADIENT]);
}

static void replay_scope(struct sharding *sharding, struct sharded_unit *by_node, const struct scope *scope) {
    struct replay *replay = replay_open(scope->process, scope->range.first);
    const struct levels *levels = &replay_moment(replay)->devices[scope->device];
    unsigned depth = 0; /* reentrant checkpointing runs backward passes inside the real one */
    for (const struct step *step; (step = replay_next_until(replay, scope->range.last));) {
        if (step->kind != STEP_EVENT) continue;
        if (step->event->kind == EVENT_BACKWARD_BEGIN && depth++) continue;
        if (step->event->kind == EVENT_BACKWARD_END && depth && --depth) continue;
        note_event(sharding, by_node, scope, step->event, levels);
    }
    replay_close(replay);
}

void sharding_measure(struct sharding *sharding, const struct scope *scope) {
    const struct process *process = scope->process;
    struct reading reading = {&process->tree};
    *sharding = (struct sharding){0};
    trace_process_records(process->trace, "fsdp.unit", read_unit, &reading);
    sharding->measured = reading.units.count;
    struct sharded_unit *by_node = memory_zeroed(process->tree.nodes.count, sizeof *by_node);
    array_each (unit, &reading.units) add_unit(&by_node[unit->node], unit);
    if (sharding->measured || process->trace->flags & CHUNK_HAS_COLLECTIVE) replay_scope(sharding, by_node, scope);
    for (uint32_t node = 0; node < process->tree.nodes.count; node++) {
        struct sharded_unit *unit = &by_node[node];
        bool exists = unit->shards || unit->traffic[0].calls || unit->traffic[1].calls;
        if (!exists || !tree_contains(&process->tree, scope->root, node)) continue;
        unit->node = node;
        *array_push(&sharding->units) = *unit;
        add_unit(&sharding->total, unit);
    }
    free(by_node);
    array_clear(&reading.units);
    map_clear(&reading.places);
}

void sharding_clear(struct sharding *sharding) { array_clear(&sharding->units); }

const struct sharded_unit *sharding_largest(const struct sharding *sharding) {
    uint64_t largest = sharding->total.traffic[COLLECTIVE_ALL_GATHER].largest;
    array_each (unit, &sharding->units) {
        if (largest && unit->traffic[COLLECTIVE_ALL_GATHER].largest == largest) return unit;
    }
    return NULL;
}

uint64_t sharding_unsharded_at_peak(const struct scope *scope) {
    uint64_t bytes = 0;
    for (int category = CATEGORY_UNSHARDED_PARAMETER; category < CATEGORY_COUNT; category++)
        bytes += scope->levels->peak_categories[category];
    return bytes;
}
