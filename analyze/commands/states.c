#include "analyze/report/phrases.h"
#include "formats/base/text.h"

static const struct column columns[] = {
    {"module", COLUMN_PATH, "Module, by its path from the root"},
    {"call", COLUMN_INTEGER, "Which of its calls in the iteration, from 1; recomputations count apart"},
    {"state", COLUMN_TEXT, "pre_, peak_ or post_, of forward, backward or recompute; or one of FSDP's"},
    {"total", COLUMN_BYTES, "Allocated on the whole device at that moment"},
    CATEGORY_COLUMNS,
    {"iteration", COLUMN_INTEGER, "The iteration of that moment", COLUMN_DATA_ONLY},
};

static const struct table_spec table = {"states", NULL, COLUMNS(columns), TABLE_OF_DEVICES};

enum edge { EDGE_PRE, EDGE_PEAK, EDGE_POST, EDGE_COUNT };

static const char *const state_names[PASS_COUNT][EDGE_COUNT] = {
    [PASS_FORWARD] = {"pre_forward", "peak_forward", "post_forward"},
    [PASS_BACKWARD] = {"pre_backward", "peak_backward", "post_backward"},
    [PASS_RECOMPUTE] = {"pre_recompute", "peak_recompute", "post_recompute"},
};

struct state {
    const char *name;
    uint32_t node, call, iteration;
    uint64_t position;
    size_t order;
    struct levels levels;
};

/* One pass of one call. Backward can leave a call and come back to it, and is still one pass. */
struct visit {
    size_t states[EDGE_COUNT]; /* 1 + an index, or 0 */
    uint32_t call;
};

struct collector {
    const struct scope *scope;
    const struct moment *now;
    unsigned deepest;
    ARRAY(struct state) states;
    ARRAY(struct visit) visits;
    struct map visit_places; /* from visit_key() to 1 + an index */
    uint32_t (*counts)[PASS_COUNT];
    uint32_t *latest_call; /* by node */
    ARRAY(size_t) early;   /* FSDP's pre-backward states whose call has not begun its backward pass yet */
    size_t order;
};

static uint64_t visit_key(uint64_t call, enum pass pass) { return call * 2 + (pass == PASS_BACKWARD); }

static bool is_wanted(const struct collector *collector, uint32_t node) {
    const struct tree *tree = &collector->scope->process->tree;
    return node && tree->nodes.items[node].depth <= collector->deepest &&
           tree_contains(tree, collector->scope->root, node);
}

static void take_state(struct collector *collector, size_t *place, const char *name, uint32_t node, uint32_t call) {
    if (!*place) {
        array_resize(&collector->states, collector->states.count + 1);
        *place = collector->states.count;
    }
    const struct instant *instant = &collector->now->instant;
    collector->states.items[*place - 1] = (struct state){name,
                                                         node,
                                                         call,
                                                         instant->context.iteration,
                                                         instant->position,
                                                         collector->order++,
                                                         collector->now->devices[collector->scope->device]};
}

static struct visit *find_visit(const struct collector *collector, uint64_t call, enum pass pass) {
    uint64_t place = map_get(&collector->visit_places, visit_key(call, pass));
    return place ? &collector->visits.items[place - 1] : NULL;
}

static void mark(struct collector *collector, const struct running *running, enum edge edge) {
    enum pass pass = running->activity.pass;
    struct visit *visit = find_visit(collector, running->activity.call, pass);
    if (!visit) return;
    size_t *place = &visit->states[edge];
    uint64_t total = collector->now->devices[collector->scope->device].allocated;
    if (*place && edge == EDGE_PRE) return;
    if (*place && edge == EDGE_PEAK && total <= collector->states.items[*place - 1].levels.allocated) return;
    take_state(collector, place, state_names[pass][edge], running->node, visit->call);
}

static void claim_early_states(struct collector *collector, uint32_t node, uint32_t call) {
    for (size_t i = collector->early.count; i--;) {
        struct state *state = &collector->states.items[collector->early.items[i]];
        if (state->node != node) continue;
        state->call = call;
        array_remove(&collector->early, i, 1);
    }
}

static void enter(struct collector *collector, const struct running *running) {
    const struct activity *activity = &running->activity;
    if (running->repeats || !is_wanted(collector, running->node)) return;
    struct visit *visit = find_visit(collector, activity->call, activity->pass);
    if (!visit) {
        const struct visit *forward = find_visit(collector, activity->call, PASS_FORWARD);
        uint32_t call = forward ? forward->call : ++collector->counts[running->node][activity->pass];
        visit = array_push(&collector->visits);
        visit->call = call;
        map_put(&collector->visit_places, visit_key(activity->call, activity->pass), collector->visits.count);
    }
    if (activity->pass != PASS_RECOMPUTE) collector->latest_call[running->node] = visit->call;
    if (activity->pass == PASS_BACKWARD) claim_early_states(collector, running->node, visit->call);
    mark(collector, running, EDGE_PRE);
    mark(collector, running, EDGE_PEAK);
}

static void note_named_state(struct collector *collector, const struct event *event) {
    const struct process *process = collector->scope->process;
    uint32_t node = tree_node_of(&process->tree, event->module);
    const char *name = catalog_string(process->catalog, event->label.name);
    size_t place = 0;
    if (!is_wanted(collector, node)) return;
    take_state(collector, &place, name, node, MAXIMUM(collector->latest_call[node], 1));
    bool early = text_ends_with(name, "_pre_backward");
    array_each (running, &collector->now->running) early &= running->node != node;
    if (early) *array_push(&collector->early) = place - 1;
}

static void collect(struct collector *collector, struct range range) {
    struct replay *replay = replay_open(collector->scope->process, range.first);
    collector->now = replay_moment(replay);
    for (const struct step *step; (step = replay_next_until(replay, range.last));) {
        if (step->kind == STEP_ENTER)
            enter(collector, step->running);
        else if (step->kind == STEP_EXIT)
            mark(collector, step->running, EDGE_POST);
        else if (step->event->kind == EVENT_STATE)
            note_named_state(collector, step->event);
        else if (step->kind == STEP_BIRTH && step->event->device == collector->scope->device)
            array_each (running, &collector->now->running) mark(collector, running, EDGE_PEAK);
    }
    replay_close(replay);
}

static int by_module(const void *first, const void *second) {
    const struct state *a = first, *b = second;
    if (a->node != b->node) return COMPARE(a->node, b->node);
    return a->call != b->call ? COMPARE(a->call, b->call) : COMPARE(a->order, b->order);
}

/* The iteration of the peak; or, where no module ran in that one, the nearest in which one did. */
static struct range default_range(const struct scope *scope) {
    const struct iteration *best = NULL;
    uint32_t wanted = scope->levels->peak.context.iteration;
    array_each (iteration, &scope->survey->iterations) {
        if (iteration->holds && (!best || iteration->number <= wanted)) best = iteration;
    }
    struct range range = scope->range;
    if (best) {
        wanted = MINIMUM(MAXIMUM(wanted, best->number), best->last_number);
        survey_iteration_range(scope->process, wanted, wanted, &range, NULL);
    }
    return range;
}

static void say_range(const struct collector *collector, struct document *document) {
    const struct scope *scope = collector->scope;
    uint32_t first = UINT32_MAX, last = 0;
    array_each (state, &collector->states) {
        first = MINIMUM(first, state->iteration);
        last = MAXIMUM(last, state->iteration);
    }
    const char *device = device_name(scope->device);
    if (!collector->states.count)
        document_say(document, &scope->origin, SENTENCE_LEAD, "%s",
                     scope->process->trace->flags & CHUNK_HAS_CALL && scope->process->tree.nodes.count > 1
                         ? "No module of this depth was called here; try a greater --depth."
                         : "This trace holds no module calls. Record a run with `memcap -- python ...` to get them.");
    else if (first == last)
        document_say(document, &scope->origin, SENTENCE_LEAD, "All of %s, around each call of iteration %u.", device,
                     first);
    else
        document_say(document, &scope->origin, SENTENCE_LEAD, "All of %s, around each call of iterations %u to %u.",
                     device, first, last);
}

static bool build(const struct request *request, const struct scope *scope, struct document *document,
                  struct error *error) {
    (void)error;
    const struct tree *tree = &scope->process->tree;
    struct collector collector = {scope, .deepest = tree->nodes.items[scope->root].depth + request->depth - 1};
    collector.counts = memory_zeroed(tree->nodes.count, sizeof *collector.counts);
    collector.latest_call = memory_zeroed(tree->nodes.count, sizeof *collector.latest_call);
    collect(&collector, scope->own_survey ? scope->range : default_range(scope));
    array_sort(&collector.states, by_module);
    say_range(&collector, document);
    array_each (state, &collector.states) {
        struct row *row = table_add_row(document_table(document, &table), &scope->origin);
        row->key = state->position;
        row_text(row, node_name(scope->process, state->node));
        row_integer(row, state->call);
        row_text(row, state->name);
        row_integer(row, (int64_t)state->levels.allocated);
        row_categories(row, state->levels.categories);
        row_integer(row, state->iteration);
    }
    array_clear(&collector.states);
    array_clear(&collector.visits);
    array_clear(&collector.early);
    map_clear(&collector.visit_places);
    free(collector.counts);
    free(collector.latest_call);
    return true;
}

const struct report states_report = {
    .name = "states",
    .about = "The device before, at the peak of and after each module's passes",
    .description = "It covers the iteration that holds the peak, unless --iteration names others.",
    .tables = {&table},
    .build_scope = build,
};
