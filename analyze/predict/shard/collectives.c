/* What fully_shard allocates as its units run: gather buffers, whole parameters, and buffers to scatter gradients. */
#include "analyze/predict/pipeline/pipeline.h"
#include "analyze/predict/script/edit.h"
#include "analyze/predict/shard/shard.h"

/* The allocator keeps a cache for each stream, and fully_shard has its own. */
enum { GATHER_STREAM = 1001, SCATTER_STREAM = 1002 };

/* In the order in which those at one place happen. */
enum turn_kind {
    TURN_WEIGHTS_DONE, /* a module's backward pass is over, so its gradients exist */
    TURN_AFTER_BACKWARD,
    TURN_PASS_OVER,
    TURN_BEFORE_BACKWARD,
    TURN_BEFORE_FORWARD,
    TURN_AFTER_FORWARD,
    TURN_GRADIENT,
    TURN_STEP,
};

struct turn {
    uint32_t place, kind, subject; /* a call, or for TURN_GRADIENT a block */
};

struct unit {
    ARRAY(const struct weight *) weights;
    ARRAY(uint32_t) parameters, gradients; /* whole ones, while they are live */
    uint64_t shard_bytes, trained_bytes;   /* one rank's */
    uint32_t gathered;                     /* the buffer, until it is copied out */
    uint32_t cleared, next_cleared;        /* where the scattered gradient is freed, and where its successor will be */
    uint32_t module;
    uint8_t device;
    bool whole;
};

struct gatherer {
    struct edit edit;
    struct script *script;
    const struct shard_units *plan;
    struct unit *units;       /* by node */
    uint32_t *gradient_pass;  /* by node: the latest pass in which it made a gradient */
    uint32_t *previous_layer; /* by call: the call of a unit that returned last before it did */
    uint32_t place, pass, last_layer;
    uint32_t gathered, scattered; /* buffers that are kept until the next one is ready */
    uint64_t received;
};

static uint32_t allocate(struct gatherer *gatherer, const struct unit *unit, uint64_t size, enum category category,
                         uint32_t stream) {
    struct script_block block = {size, .stream = device_is_accelerator(unit->device) ? stream : 0,
                                 .device = unit->device, .category = category, .flags = SCRIPT_ROLE};
    return edit_allocate(&gatherer->edit, gatherer->place, block, unit->module);
}

static void release(struct gatherer *gatherer, uint32_t *block) {
    edit_free(&gatherer->edit, gatherer->place, *block);
    *block = 0;
}

/* gloo works on a copy of the whole buffer. */
static void communicate(struct gatherer *gatherer, const struct unit *unit, uint64_t size, enum category category) {
    uint32_t copy = device_is_accelerator(unit->device) ? 0 : allocate(gatherer, unit, size, category, 0);
    release(gatherer, &copy);
    const struct script *script = gatherer->script;
    if (script->actions.items[MINIMUM(gatherer->place, script->actions.count - 1)].iteration == script->last_iteration)
        gatherer->received += size - size / gatherer->plan->shards;
}

static void gather(struct gatherer *gatherer, struct unit *unit) {
    if (unit->whole || unit->gathered || !unit->shard_bytes) return;
    uint64_t size = unit->shard_bytes * gatherer->plan->shards;
    unit->gathered = allocate(gatherer, unit, size, CATEGORY_ALL_GATHER, GATHER_STREAM);
    communicate(gatherer, unit, size, CATEGORY_ALL_GATHER);
}

static void unshard(struct gatherer *gatherer, struct unit *unit, bool in_forward) {
    gather(gatherer, unit);
    if (!unit->gathered) return;
    if (in_forward) release(gatherer, &gatherer->gathered);
    uint32_t shards = gatherer->plan->shards;
    array_each (weight, &unit->weights) {
        uint32_t block =
            allocate(gatherer, unit, shard_bytes(*weight, shards) * shards, CATEGORY_UNSHARDED_PARAMETER, 0);
        *array_push(&unit->parameters) = block;
    }
    unit->whole = true;
    if (in_forward)
        gatherer->gathered = unit->gathered;
    else
        release(gatherer, &unit->gathered);
    unit->gathered = 0;
}

static void reshard(struct gatherer *gatherer, struct unit *unit) {
    array_each (block, &unit->parameters) release(gatherer, block);
    unit->parameters.count = 0;
    unit->whole = false;
}

/* For gradients that the recorded run kept in DDP's buckets, so that it does not show when they are cleared. */
static uint32_t after_next_step(const struct gatherer *gatherer) {
    const struct script *script = gatherer->script;
    for (uint32_t place = gatherer->place; place < script->actions.count; place++)
        if (script->actions.items[place].event.kind == EVENT_STEP_END) return place + 1;
    return NEVER;
}

static void scatter(struct gatherer *gatherer, struct unit *unit) {
    bool ran = unit->whole;
    reshard(gatherer, unit);
    if (ran) release(gatherer, &gatherer->scattered);
    if (!unit->gradients.count) return;
    release(gatherer, &gatherer->scattered);
    uint64_t size = unit->trained_bytes * gatherer->plan->shards;
    gatherer->scattered = allocate(gatherer, unit, size, CATEGORY_REDUCE_SCATTER, 0);
    array_each (block, &unit->gradients) release(gatherer, block);
    unit->gradients.count = 0;
    uint32_t shard = allocate(gatherer, unit, unit->trained_bytes, CATEGORY_GRADIENT, SCATTER_STREAM);
    communicate(gatherer, unit, size, CATEGORY_REDUCE_SCATTER);
    if (unit->cleared > gatherer->place) { /* it is added to the one that is there */
        release(gatherer, &shard);
        return;
    }
    unit->cleared = unit->next_cleared > gatherer->place ? unit->next_cleared : after_next_step(gatherer);
    edit_free(&gatherer->edit, unit->cleared, shard);
}

static void scatter_all(struct gatherer *gatherer) {
    size_t count = gatherer->script->tree->nodes.count;
    bool last_first = gatherer->plan->pipelined && !pipeline_is_of_old_release(gatherer->script->catalog);
    for (size_t turn = 1; turn < count; turn++) {
        size_t node = last_first ? count - turn : turn;
        release(gatherer, &gatherer->units[node].gathered);
        scatter(gatherer, &gatherer->units[node]);
    }
    release(gatherer, &gatherer->scattered);
}

static struct unit *unit_of(const struct gatherer *gatherer, uint32_t node) {
    return &gatherer->units[gatherer->plan->of_node[node]];
}

static void take_gradient(struct gatherer *gatherer, uint32_t index) {
    struct script_block *block = &gatherer->script->blocks.items[index];
    struct unit *unit = unit_of(gatherer, block->node);
    block->category = CATEGORY_UNSHARDED_GRADIENT;
    *array_push(&unit->gradients) = index;
    unit->next_cleared = MAXIMUM(unit->next_cleared, block->death);
    gatherer->gradient_pass[block->node] = gatherer->pass;
    edit_insert(&gatherer->edit, block->birth + 1,
                (struct action){{EVENT_ROLE, .module = unit->module, .role.category = block->category}, index});
}

/* Where the recorded run added a gradient to the one that it had, fully_shard keeps it until it is scattered. */
static void add_missing_gradients(struct gatherer *gatherer, uint32_t node) {
    const struct weight *end, *first = weights_of(gatherer->script, node, &end);
    for (const struct weight *weight = first; weight != end; weight++) {
        struct unit *unit = unit_of(gatherer, weight->node);
        if (!weight->trained || weight->tied || gatherer->gradient_pass[weight->node] == gatherer->pass) continue;
        uint32_t block = allocate(gatherer, unit, weight->bytes, CATEGORY_UNSHARDED_GRADIENT, 0);
        *array_push(&unit->gradients) = block;
    }
    for (; first != end; first++) gatherer->gradient_pass[first->node] = gatherer->pass;
}

static void take_call(struct gatherer *gatherer, enum turn_kind kind, uint32_t index) {
    const struct script *script = gatherer->script;
    const struct script_call *call = &script->calls.items[index];
    uint32_t root = tree_ancestor(script->tree, call->node, 1);
    struct unit *unit = unit_of(gatherer, call->node);
    bool is_layer = unit != &gatherer->units[root];
    if (kind == TURN_BEFORE_FORWARD) {
        unshard(gatherer, &gatherer->units[root], true);
        unshard(gatherer, unit, true);
    } else if (kind == TURN_AFTER_FORWARD) {
        gatherer->previous_layer[index] = gatherer->last_layer;
        gatherer->last_layer = call->parent ? index : 0;
        if (is_layer) reshard(gatherer, unit);
        if (!call->parent) release(gatherer, &gatherer->gathered);
    } else if (kind == TURN_BEFORE_BACKWARD) {
        unshard(gatherer, unit, false);
        gather(gatherer, unit_of(gatherer, script->calls.items[gatherer->previous_layer[index]].node));
    } else if (is_layer && !gatherer->plan->pipelined) {
        scatter(gatherer, unit);
    }
}

static void take_turn(struct gatherer *gatherer, const struct turn *turn) {
    gatherer->place = turn->place;
    if (turn->kind == TURN_GRADIENT) {
        take_gradient(gatherer, turn->subject);
    } else if (turn->kind == TURN_WEIGHTS_DONE) {
        add_missing_gradients(gatherer, gatherer->script->calls.items[turn->subject].node);
    } else if (turn->kind != TURN_PASS_OVER && turn->kind != TURN_STEP) {
        take_call(gatherer, turn->kind, turn->subject);
    } else if (gatherer->plan->pipelined == (turn->kind == TURN_STEP)) {
        scatter_all(gatherer);
        gatherer->pass++;
    }
}

struct turns {
    struct turn *items;
    size_t count, capacity;
};

static void add_turn(struct turns *turns, uint32_t place, enum turn_kind kind, uint32_t subject) {
    if (place != NEVER) *array_push(turns) = (struct turn){place, kind, subject};
}

static int by_order(const void *a, const void *b) {
    const struct turn *left = a, *right = b;
    if (left->place != right->place) return COMPARE(left->place, right->place);
    return left->kind != right->kind ? COMPARE(left->kind, right->kind) : COMPARE(left->subject, right->subject);
}

static void list_calls(struct turns *turns, const struct script *script, const uint32_t *unit_of_node) {
    for (uint32_t index = 1; index < script->calls.count; index++) {
        const struct script_call *call = &script->calls.items[index];
        if (!call_is_outermost_of_node(script, call) || !unit_of_node[call->node]) continue;
        const struct weight *end, *first = weights_of(script, call->node, &end);
        if (first != end) add_turn(turns, call->backward_end, TURN_WEIGHTS_DONE, index);
        if (call->parent && unit_of_node[call->node] != call->node) continue;
        uint32_t start = call->enter + 1;
        while (script->actions.items[start].event.kind == EVENT_CALL_INPUT) start++;
        add_turn(turns, start, TURN_BEFORE_FORWARD, index);
        add_turn(turns, call->exit, TURN_AFTER_FORWARD, index);
        add_turn(turns, call->backward_begin, TURN_BEFORE_BACKWARD, index);
        add_turn(turns, call->backward_end, TURN_AFTER_BACKWARD, index);
    }
}

static struct turns list_turns(struct script *script, const uint32_t *unit_of_node) {
    struct turns turns = {0};
    list_calls(&turns, script, unit_of_node);
    unsigned depth = 0;
    uint32_t last_microbatch = NEVER;
    for (uint32_t place = 0; place < script->actions.count; place++) {
        struct action *action = &script->actions.items[place];
        const struct script_block *block = &script->blocks.items[action->block];
        bool is_gradient = block->category == CATEGORY_GRADIENT && unit_of_node[block->node];
        depth += action->event.kind == EVENT_BACKWARD_BEGIN;
        if (action->event.kind == EVENT_BACKWARD_END && depth && !--depth) add_turn(&turns, place, TURN_PASS_OVER, 0);
        if (action->event.kind == EVENT_MICROBATCH_END) last_microbatch = place + 1;
        if (action->event.kind == EVENT_STEP_BEGIN) add_turn(&turns, MINIMUM(last_microbatch, place), TURN_STEP, 0);
        if (action->event.kind == EVENT_STEP_END) last_microbatch = NEVER;
        if (action->event.kind == EVENT_ALLOCATE && is_gradient) add_turn(&turns, place, TURN_GRADIENT, action->block);
        if (action->event.kind == EVENT_ROLE && is_gradient) action->event.role.category = CATEGORY_UNSHARDED_GRADIENT;
    }
    array_sort(&turns, by_order);
    return turns;
}

static void describe_units(struct gatherer *gatherer) {
    const struct script *script = gatherer->script;
    array_each (weight, &script->weights) {
        if (weight->tied || !gatherer->plan->of_node[weight->node]) continue;
        struct unit *unit = unit_of(gatherer, weight->node);
        uint64_t bytes = shard_bytes(weight, gatherer->plan->shards);
        *array_push(&unit->weights) = weight;
        unit->shard_bytes += bytes;
        unit->trained_bytes += weight->trained ? bytes : 0;
        unit->device = weight->device;
        unit->module = script_module_of(script, gatherer->plan->of_node[weight->node]);
    }
}

uint64_t collectives_add(struct script *script, const struct shard_units *units) {
    size_t node_count = script->tree->nodes.count + 1;
    struct gatherer gatherer = {{script},
                                script,
                                units,
                                memory_zeroed(node_count, sizeof(struct unit)),
                                memory_zeroed(node_count, sizeof(uint32_t)),
                                memory_zeroed(script->calls.count, sizeof(uint32_t)),
                                .pass = 1};
    describe_units(&gatherer);
    struct turns turns = list_turns(script, units->of_node);
    array_each (turn, &turns) take_turn(&gatherer, turn);
    edit_apply(&gatherer.edit);
    for (size_t node = 0; node < node_count; node++) {
        array_clear(&gatherer.units[node].weights);
        array_clear(&gatherer.units[node].parameters);
        array_clear(&gatherer.units[node].gradients);
    }
    array_clear(&turns);
    free(gatherer.units);
    free(gatherer.gradient_pass);
    free(gatherer.previous_layer);
    return gatherer.received;
}
