/* Joins a recorded pipeline into one model: a step's first microbatch, forward through every stage and back. */
#include "analyze/predict/pipeline/merge_names.h"
#include "analyze/predict/pipeline/pipeline.h"

struct member {
    const struct script *script;
    struct translation names;
    uint32_t *blocks, *calls; /* the joined script's copies */
    uint32_t first, end;      /* the iteration that is used */
    uint32_t start;           /* where its first pass begins */
};

struct recorded_stage {
    struct member *member;
    uint32_t forward, forward_end, backward, backward_end;
    uint32_t call_place;           /* where the stage's module is entered */
    ARRAY(uint32_t) outputs, born; /* in the joined script */
};

struct joiner {
    struct joined *joined;
    struct script *script;
    struct recorded_stage *stages;
    ARRAY(uint32_t) owners; /* each block's module, until there is a tree */
};

static bool read_shape(const struct record *record, void *context) {
    struct pipeline_shape *shape = context;
    *shape = (struct pipeline_shape){SCHEDULE_COUNT, (uint32_t)record_integer(record, "stages", 0),
                                     (uint32_t)record_integer(record, "ranks", 0),
                                     (uint32_t)record_integer(record, "microbatches", 0)};
    schedule_parse(record_text(record, "schedule", ""), &shape->kind);
    return true;
}

struct pipeline_shape pipeline_recorded_shape(const struct process *process) {
    struct pipeline_shape shape = {SCHEDULE_COUNT};
    trace_process_records(process->trace, "pipeline.stage", read_shape, &shape);
    bool sound = shape.stages <= SCHEDULE_MOST_STAGES && shape.ranks && shape.microbatches;
    return sound ? shape : (struct pipeline_shape){SCHEDULE_COUNT};
}

static bool find_passes(struct joiner *joiner, struct member *member, struct error *error) {
    const struct script *script = member->script;
    script_iteration(script, script->last_iteration, &member->first, &member->end);
    member->start = member->end;
    for (uint32_t place = member->first; place < member->end; place++) {
        const struct event *event = &script->actions.items[place].event;
        bool begins = event->kind == EVENT_MICROBATCH_BEGIN;
        if ((!begins && event->kind != EVENT_MICROBATCH_END) || event->stage >= joiner->joined->shape.stages) continue;
        const char *work = catalog_string(script->catalog, event->label.name);
        struct recorded_stage *stage = &joiner->stages[event->stage];
        if (!strcmp(work, "backward_input"))
            return error_set(error, "its schedule splits each backward pass in two, so it cannot be turned into "
                                    "another; record it with gpipe, 1f1b or interleaved, or on one device");
        if (!strcmp(work, "merge")) joiner->joined->behaviour.keeps_outputs = true;
        if (!strcmp(work, "forward") && begins && !stage->member) {
            *stage = (struct recorded_stage){member, place + 1};
            member->start = MINIMUM(member->start, place);
        }
        if (stage->member != member ||
            event->label.number != script->actions.items[stage->forward - 1].event.label.number || stage->backward_end)
            continue;
        if (!strcmp(work, "backward")) *(begins ? &stage->backward : &stage->backward_end) = place + begins;
        if (!begins && (!strcmp(work, "forward") || !strcmp(work, "loss"))) stage->forward_end = place;
    }
    return true;
}

static void append(struct joiner *joiner, struct action action) {
    action.event.thread = 0;
    script_append(joiner->script, action);
}

static uint32_t copy_block(struct joiner *joiner, struct member *member, uint32_t index) {
    struct script_block block = member->script->blocks.items[index];
    block.address = 0;
    block.device = block.device == DEVICE_CPU ? DEVICE_CPU : DEVICE_FIRST_CUDA;
    block.stack = translate_stack(&member->names, block.stack);
    member->blocks[index] = script_add_block(joiner->script, block);
    array_resize(&joiner->owners, joiner->script->blocks.count);
    *array_last(&joiner->owners) = translate_module(&member->names, script_module_of(member->script, block.node));
    return member->blocks[index];
}

static uint32_t translate_event_string(uint32_t string, enum event_string what, void *translation) {
    (void)what;
    return translate_string(string, translation);
}

static void copy_action(struct joiner *joiner, struct member *member, struct action action) {
    struct event *event = &action.event;
    if (event->kind == EVENT_ALLOCATE) copy_block(joiner, member, action.block);
    if (event->kind == EVENT_ROLE || event->kind == EVENT_CALL_ENTER || event->kind == EVENT_CALL_EXIT)
        event->module = translate_module(&member->names, event->module);
    if (event->kind == EVENT_CALL_ENTER) {
        struct script_call call = member->script->calls.items[action.call];
        call.module = event->module;
        call.origin = member->calls[call.origin];
        member->calls[action.call] = script_add_call(joiner->script, call);
    }
    event_map_strings(event, translate_event_string, &member->names);
    event->stack = translate_stack(&member->names, event->stack);
    if (event_is(event, EVENTS_OF_LIFE)) event->flags = 0;
    action.block = member->blocks[action.block];
    action.call = member->calls[action.call];
    append(joiner, action);
}

/* Parameters, buffers and optimizer state; and the roles of gradients, which tell what is trained. Every rank has
 * the same workspaces, so one's are enough. */
static void copy_residents(struct joiner *joiner, struct member *member, bool is_first) {
    const struct script *script = member->script;
    for (uint32_t place = 0; place < member->end; place++) {
        struct action action = script->actions.items[place];
        const struct script_block *block = &script->blocks.items[action.block];
        bool stays =
            block_is_state(block) && block->death >= member->end && (block->category != CATEGORY_WORKSPACE || is_first);
        if (action.event.kind == EVENT_ROLE ? !stays && block->category != CATEGORY_GRADIENT
                                            : action.event.kind != EVENT_ALLOCATE || !stays)
            continue;
        if (!stays && !action.event.size) action.event.size = block->size;
        action.phase = PHASE_SETUP;
        copy_action(joiner, member, action);
    }
}

/* One microbatch's share of what a rank holds through the step: inputs, targets, and the last step's results. */
static void copy_batch(struct joiner *joiner, const struct recorded_stage *stage, uint8_t where) {
    struct member *member = stage->member;
    const struct script *script = member->script;
    for (uint32_t i = 1; i < script->blocks.count; i++) {
        const struct script_block *block = &script->blocks.items[i];
        if (block->birth >= member->start || block->death <= stage->backward_end || member->blocks[i] ||
            block->flags & SCRIPT_ROLE || script_stack_has(script, block->stack, "pipelining/stage.py", NULL))
            continue;
        uint32_t copy = copy_block(joiner, member, i);
        joiner->script->blocks.items[copy].size = MAXIMUM(1, block->size / joiner->joined->shape.microbatches);
        joiner->script->blocks.items[copy].flags = where;
        append(joiner, (struct action){{EVENT_ALLOCATE}, copy, .phase = PHASE_OTHER});
    }
}

static void copy_passage(struct joiner *joiner, uint32_t index, uint32_t first, uint32_t end) {
    struct recorded_stage *stage = &joiner->stages[index];
    struct member *member = stage->member;
    size_t received = 0, depth = 0;
    for (uint32_t place = first; place < end; place++) {
        struct action action = member->script->actions.items[place];
        const struct script_call *call = &member->script->calls.items[action.call];
        enum event_kind kind = action.event.kind;
        unsigned of_blocks = EVENTS_EMPTY | EVENTS_OF_LIFE | EVENTS_DESCRIBING;
        bool outermost = action.call && !call->parent && call->enter == stage->call_place;
        if (kind == EVENT_CALL_INPUT && outermost && index && received < stage[-1].outputs.count)
            member->blocks[action.block] = stage[-1].outputs.items[received++];
        if ((kind == EVENT_BACKWARD_BEGIN && !depth++) || (kind == EVENT_BACKWARD_END && depth && !--depth) ||
            !event_is(&action.event, of_blocks | EVENTS_OF_PASS | EVENTS_OF_SAVING) ||
            (event_is(&action.event, of_blocks) && block_is_state(&member->script->blocks.items[action.block])) ||
            (kind == EVENT_ROLE && !member->blocks[action.block]))
            continue;
        copy_action(joiner, member, action);
        uint32_t copy = member->blocks[action.block];
        if (kind == EVENT_CALL_ENTER && outermost)
            *array_push(&joiner->joined->first_calls) = member->calls[action.call];
        if (kind == EVENT_CALL_OUTPUT && outermost) *array_push(&stage->outputs) = copy;
        if (kind == EVENT_ALLOCATE) *array_push(&stage->born) = copy;
    }
}

static void free_block(struct joiner *joiner, uint32_t block, enum phase phase) {
    append(joiner, (struct action){{EVENT_FREE}, block, .phase = phase});
}

/* What a stage was sent is held to the end of its backward pass, and so is the gradient that comes back to it. */
static void copy_backward(struct joiner *joiner, uint32_t index) {
    struct recorded_stage *stage = &joiner->stages[index];
    copy_passage(joiner, index, stage->backward, stage->backward_end);
    if (index)
        array_each (block, &stage[-1].outputs) free_block(joiner, *block, PHASE_BACKWARD);
    if (index + 1 == joiner->joined->shape.stages) return;
    array_each (block, &stage[1].born) {
        if (joiner->script->blocks.items[*block].category != CATEGORY_GRADIENT)
            free_block(joiner, *block, PHASE_BACKWARD);
    }
}

static void copy_step(struct joiner *joiner) {
    uint32_t count = joiner->joined->shape.stages;
    struct recorded_stage *last = &joiner->stages[count - 1];
    joiner->script->last_iteration = 1;
    copy_batch(joiner, &joiner->stages[0], SCRIPT_ON_FIRST);
    copy_batch(joiner, last, SCRIPT_ON_LAST);
    if (count > 2) copy_batch(joiner, &joiner->stages[1], SCRIPT_ON_MIDDLE);
    for (uint32_t index = 0; index < count; index++)
        copy_passage(joiner, index, joiner->stages[index].forward, joiner->stages[index].forward_end);
    const struct script *script = last->member->script;
    for (uint32_t place = last->forward_end; place < last->backward; place++) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind == EVENT_FREE && script->blocks.items[action->block].birth >= last->forward)
            free_block(joiner, last->member->blocks[action->block], PHASE_FORWARD);
    }
    append(joiner, (struct action){{EVENT_BACKWARD_BEGIN}, .phase = PHASE_BACKWARD});
    for (uint32_t index = count; index--;) copy_backward(joiner, index);
    append(joiner, (struct action){{EVENT_BACKWARD_END}, .phase = PHASE_BACKWARD});
}

static bool check_stages(struct joiner *joiner, struct error *error) {
    for (uint32_t index = 0; index < joiner->joined->shape.stages; index++) {
        struct recorded_stage *stage = &joiner->stages[index];
        if (!stage->member || !stage->forward_end || !stage->backward || !stage->backward_end)
            return error_set(error, "stage %u of %u ran no complete step in these traces; name the trace of every host",
                             index, joiner->joined->shape.stages);
        const struct action *actions = stage->member->script->actions.items;
        for (stage->call_place = stage->forward; actions[stage->call_place].event.kind != EVENT_CALL_ENTER;
             stage->call_place++)
            if (stage->call_place >= stage->forward_end) return error_set(error, "stage %u called no module", index);
    }
    return true;
}

static void finish(struct joiner *joiner) {
    struct joined *joined = joiner->joined;
    tree_build(&joined->tree, &joined->catalog);
    script_name_nodes(joiner->script);
    for (size_t i = 1; i < joiner->owners.count; i++)
        joiner->script->blocks.items[i].node = tree_node_of(&joined->tree, joiner->owners.items[i]);
    array_each (call, &joiner->script->calls) call->node = tree_node_of(&joined->tree, call->module);
    script_index(joiner->script);
    weights_find(joiner->script);
}

static void start_member(struct member *member, const struct script *script, struct merger *merger) {
    *member = (struct member){script, {merger, script->catalog}};
    member->blocks = memory_zeroed(script->blocks.count, sizeof *member->blocks);
    member->calls = memory_zeroed(script->calls.count, sizeof *member->calls);
    array_each (weight, &script->weights) map_put(&member->names.holds_parameters, weight->module, 1);
}

/* In the order of the stages, so that the layers keep theirs. */
static void name_modules(struct joiner *joiner) {
    for (uint32_t index = 0; index < joiner->joined->shape.stages; index++) {
        const struct recorded_stage *stage = &joiner->stages[index];
        for (uint32_t place = stage->forward; place < stage->forward_end; place++) {
            const struct event *event = &stage->member->script->actions.items[place].event;
            if (event->kind == EVENT_CALL_ENTER) translate_module(&stage->member->names, event->module);
        }
    }
}

bool pipeline_join(struct joined *joined, struct pipeline_shape shape, const struct script *scripts, size_t count,
                   struct error *error) {
    *joined = (struct joined){.shape = shape, .behaviour = pipeline_behaviour_of(&scripts[0])};
    joined->behaviour.keeps_outputs = false;
    script_start(&joined->script, &joined->catalog, &joined->tree);
    struct joiner joiner = {joined, &joined->script, memory_zeroed(shape.stages, sizeof *joiner.stages)};
    struct merger merger = {&joined->catalog};
    struct member *members = memory_zeroed(count, sizeof *members);
    bool sound = true;
    for (size_t i = 0; i < count; i++) {
        start_member(&members[i], &scripts[i], &merger);
        sound = sound && find_passes(&joiner, &members[i], error);
    }
    if ((sound = sound && check_stages(&joiner, error))) {
        array_each (fact, &scripts[0].catalog->facts) catalog_set_fact(&joined->catalog, fact->key, fact->value);
        name_modules(&joiner);
        for (size_t i = 0; i < count; i++)
            if (members[i].start < members[i].end)
                copy_residents(&joiner, &members[i], &members[i] == joiner.stages[0].member);
        copy_step(&joiner);
        finish(&joiner);
    }
    for (size_t i = 0; i < count; i++) {
        translation_clear(&members[i].names);
        free(members[i].blocks);
        free(members[i].calls);
    }
    for (uint32_t i = 0; i < shape.stages; i++)
        array_clear(&joiner.stages[i].outputs), array_clear(&joiner.stages[i].born);
    map_clear(&merger.modules);
    array_clear(&joiner.owners);
    free(joiner.stages);
    free(members);
    return sound;
}

void pipeline_joined_clear(struct joined *joined) {
    script_clear(&joined->script);
    tree_clear(&joined->tree);
    catalog_clear(&joined->catalog);
    array_clear(&joined->first_calls);
}
