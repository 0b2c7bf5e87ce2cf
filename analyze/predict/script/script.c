#include "analyze/predict/script/script.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"

#define COPY_ARRAY(to, from)                                                                                           \
    ((to).items = memory_copy((from).items, (from).count * sizeof *(from).items),                                      \
     (to).count = (to).capacity = (from).count)

void script_name_nodes(struct script *script) {
    const struct tree *tree = script->tree;
    array_resize(&script->modules, tree->nodes.count);
    for (uint32_t module = (uint32_t)tree->of_module.count; module-- > 1;)
        if (tree_node_of(tree, module)) script->modules.items[tree_node_of(tree, module)] = module;
}

void script_move(struct script *script, unsigned device) {
    array_each (block, &script->blocks) block->device = block->device == DEVICE_CPU ? DEVICE_CPU : (uint8_t)device;
    array_each (weight, &script->weights) weight->device = weight->device == DEVICE_CPU ? DEVICE_CPU : (uint8_t)device;
}

void script_start(struct script *script, const struct catalog *catalog, const struct tree *tree) {
    *script = (struct script){.catalog = catalog, .tree = tree};
    script_name_nodes(script);
    script_add_block(script, (struct script_block){0});
    script_add_call(script, (struct script_call){0});
}

void script_copy(struct script *copy, const struct script *script) {
    *copy = *script;
    COPY_ARRAY(copy->modules, script->modules);
    COPY_ARRAY(copy->actions, script->actions);
    COPY_ARRAY(copy->blocks, script->blocks);
    COPY_ARRAY(copy->calls, script->calls);
    COPY_ARRAY(copy->weights, script->weights);
}

void script_clear(struct script *script) {
    array_clear(&script->modules);
    array_clear(&script->actions);
    array_clear(&script->blocks);
    array_clear(&script->calls);
    array_clear(&script->weights);
}

uint32_t script_add_block(struct script *script, struct script_block block) {
    block.birth = block.death = NEVER;
    *array_push(&script->blocks) = block;
    return (uint32_t)script->blocks.count - 1;
}

uint32_t script_add_call(struct script *script, struct script_call call) {
    call.enter = call.exit = call.backward_begin = call.backward_end = NEVER;
    *array_push(&script->calls) = call;
    return (uint32_t)script->calls.count - 1;
}

void script_append(struct script *script, struct action action) {
    if (action.event.kind == EVENT_FREE) {
        struct script_block *block = &script->blocks.items[action.block];
        if (!action.block || block->death != NEVER) return;
        block->death = (uint32_t)script->actions.count;
    }
    action.iteration = script->last_iteration;
    *array_push(&script->actions) = action;
}

uint32_t script_module_of(const struct script *script, uint32_t node) {
    return node < script->modules.count ? script->modules.items[node] : 0;
}

static uint32_t common_caller(const struct script *script, uint32_t a, uint32_t b) {
    const struct script_call *calls = script->calls.items;
    while (a != b) {
        if (calls[a].depth > calls[b].depth)
            a = calls[a].parent;
        else
            b = calls[b].parent;
    }
    return a;
}

bool script_within(const struct script *script, uint32_t call, uint32_t outer) {
    const struct script_call *calls = script->calls.items;
    while (calls[call].depth > calls[outer].depth) call = calls[call].parent;
    return call == outer;
}

struct indexer {
    struct script *script;
    ARRAY(uint32_t) open; /* each thread's innermost call */
    uint32_t in_backward; /* the forward call whose backward pass is running */
    uint32_t backward_depth;
};

static void move_backward(struct indexer *indexer, uint32_t call, uint32_t place) {
    struct script_call *calls = indexer->script->calls.items;
    while (call && calls[call].recomputed) call = calls[call].origin ? calls[call].origin : calls[call].parent;
    uint32_t common = common_caller(indexer->script, call, indexer->in_backward);
    for (uint32_t left = indexer->in_backward; left != common; left = calls[left].parent)
        calls[left].backward_end = place;
    for (uint32_t entered = call; entered != common; entered = calls[entered].parent)
        calls[entered].backward_begin = MINIMUM(calls[entered].backward_begin, place);
    indexer->in_backward = call;
}

static void index_tensor(struct script *script, const struct action *action) {
    struct script_block *block = &script->blocks.items[action->block];
    const struct script_call *call = &script->calls.items[action->call];
    if (!action->block || !action->call || call->recomputed != !!(block->flags & SCRIPT_RECOMPUTED)) return;
    block->holder = common_caller(script, block->holder, call->parent);
    if (action->event.kind == EVENT_CALL_INPUT && call->parent == block->holder) block->consumer = action->call;
}

static void index_enter(struct indexer *indexer, const struct action *action, uint32_t *open, uint32_t place) {
    struct script_call *calls = indexer->script->calls.items, *call = &calls[action->call];
    call->enter = place;
    call->parent = *open;
    call->depth = calls[*open].depth + 1;
    call->is_leaf = true;
    calls[*open].is_leaf = false;
    /* Under reentrant checkpointing, the recomputation is the first sign of the call's backward pass. */
    if (call->origin && !*open &&
        !(indexer->script->actions.items[calls[call->origin].enter].event.flags & CALL_GRAD_ENABLED))
        move_backward(indexer, call->origin, place);
    *open = action->call;
}

static void index_action(struct indexer *indexer, const struct action *action, uint32_t place) {
    struct script *script = indexer->script;
    struct script_block *block = &script->blocks.items[action->block];
    size_t thread = MINIMUM(action->event.thread, LIMIT_THREADS);
    if (thread >= indexer->open.count) array_resize(&indexer->open, thread + 1);
    uint32_t *open = &indexer->open.items[thread];
    switch (action->event.kind) {
    case EVENT_ALLOCATE:
        block->birth = place;
        block->holder = *open;
        block->call = *open ? *open : indexer->in_backward;
        break;
    case EVENT_FREE: block->death = place; break;
    case EVENT_CALL_ENTER: index_enter(indexer, action, open, place); break;
    case EVENT_CALL_EXIT:
        script->calls.items[action->call].exit = place;
        *open = script->calls.items[action->call].parent;
        break;
    case EVENT_CALL_INPUT:
    case EVENT_CALL_OUTPUT: index_tensor(script, action); break;
    case EVENT_BACKWARD_MARKER: move_backward(indexer, action->call, place); break;
    case EVENT_BACKWARD_BEGIN: indexer->backward_depth++; break;
    case EVENT_BACKWARD_END:
        if (indexer->backward_depth && !--indexer->backward_depth) move_backward(indexer, 0, place);
        break;
    case EVENT_LOST:
        indexer->open.count = indexer->backward_depth = 0;
        move_backward(indexer, 0, place);
        break;
    default: break;
    }
}

void script_index(struct script *script) {
    array_each (block, &script->blocks) {
        block->birth = block->death = NEVER;
        block->call = block->holder = block->consumer = 0;
    }
    array_each (call, &script->calls) {
        call->enter = call->exit = call->backward_begin = call->backward_end = NEVER;
        call->parent = call->depth = 0;
    }
    struct indexer indexer = {script};
    uint32_t kept = 0;
    uint64_t dropped_time = 0;
    array_each (action, &script->actions) {
        dropped_time += action->event.time;
        if (!action->event.kind) continue;
        struct action *moved = &script->actions.items[kept];
        if (moved != action) *moved = *action;
        moved->event.time = dropped_time;
        dropped_time = 0;
        struct script_call *call = &script->calls.items[moved->call];
        if (call->origin && script->calls.items[call->origin].enter == NEVER) call->origin = 0;
        index_action(&indexer, moved, kept++);
    }
    script->actions.count = kept;
    move_backward(&indexer, 0, kept);
    array_clear(&indexer.open);
}

uint32_t script_place_after(const struct script *script, uint64_t position) {
    size_t low = 0, high = script->actions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (script->actions.items[middle].position > position)
            high = middle;
        else
            low = middle + 1;
    }
    return (uint32_t)low;
}

void script_iteration(const struct script *script, uint32_t iteration, uint32_t *first, uint32_t *end) {
    uint32_t place = 0;
    while (place < script->actions.count && script->actions.items[place].iteration < iteration) place++;
    *first = place;
    while (place < script->actions.count && script->actions.items[place].iteration == iteration) place++;
    *end = place;
}

uint32_t script_backward_end(const struct script *script, uint32_t begin) {
    uint32_t place = begin;
    for (unsigned depth = 0; place < script->actions.count; place++) {
        depth += script->actions.items[place].event.kind == EVENT_BACKWARD_BEGIN;
        if (script->actions.items[place].event.kind == EVENT_BACKWARD_END && !--depth) break;
    }
    return place;
}

uint64_t script_time(const struct script *script, uint32_t first, uint32_t end) {
    uint64_t time = 0;
    for (uint32_t place = first; place < end && place < script->actions.count; place++)
        time += script->actions.items[place].event.time;
    return time;
}

bool script_stack_has(const struct script *script, uint32_t stack, const char *file, const char *function) {
    for (unsigned depth = 0; stack && depth < LIMIT_STACK_DEPTH; depth++) {
        const struct frame *frame = catalog_frame(script->catalog, stack);
        if ((!function || !strcmp(catalog_string(script->catalog, frame->function), function)) &&
            text_ends_with(catalog_string(script->catalog, frame->file), file))
            return true;
        stack = frame->caller;
    }
    return false;
}
