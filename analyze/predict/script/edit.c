#include "analyze/predict/script/edit.h"

struct action *edit_insert(struct edit *edit, uint32_t before, struct action action) {
    const struct script *script = edit->script;
    before = MINIMUM(before, (uint32_t)script->actions.count);
    if (script->actions.count) {
        const struct action *previous = &script->actions.items[before ? before - 1 : 0];
        action.iteration = previous->iteration;
        action.phase = previous->phase;
        action.event.thread = previous->event.thread;
    }
    uint32_t order = (uint32_t)edit->insertions.count;
    *array_push(&edit->insertions) = (struct insertion){before, order, action};
    return &array_last(&edit->insertions)->action;
}

uint32_t edit_allocate(struct edit *edit, uint32_t before, struct script_block block, uint32_t module) {
    block.address = 0;
    uint32_t added = script_add_block(edit->script, block);
    edit_insert(edit, before, (struct action){{.kind = EVENT_ALLOCATE, .stack = block.stack}, added});
    if (block.flags & SCRIPT_ROLE)
        edit_insert(edit, before,
                    (struct action){{.kind = EVENT_ROLE, .module = module, .role.category = block.category}, added});
    return added;
}

void edit_put_first(struct edit *edit, size_t first) {
    for (size_t i = 0; i < first; i++) edit->insertions.items[i].order += (uint32_t)edit->insertions.count;
}

void edit_drop(struct edit *edit, uint32_t place) {
    if (place >= edit->script->actions.count) return;
    struct event *event = &edit->script->actions.items[place].event;
    if (event->kind) *array_push(&edit->drops) = (struct drop){place, event->kind};
    event->kind = 0;
}

void edit_free(struct edit *edit, uint32_t before, uint32_t block) {
    if (!block) return;
    edit_drop(edit, edit->script->blocks.items[block].death);
    if (before != NEVER) edit_insert(edit, before, (struct action){{.kind = EVENT_FREE}, block});
}

void edit_drop_block(struct edit *edit, uint32_t block) {
    edit_drop(edit, edit->script->blocks.items[block].birth);
    edit_drop(edit, edit->script->blocks.items[block].death);
}

void edit_suspend(struct edit *edit, uint32_t block, uint32_t from, uint32_t until) {
    const struct script_block *old = &edit->script->blocks.items[block];
    if (MAXIMUM(from, old->birth) >= MINIMUM(until, old->death)) return;
    if (from <= old->birth)
        edit_drop(edit, old->birth);
    else
        edit_insert(edit, from, (struct action){{EVENT_FREE}, block});
    if (until < old->death)
        edit_insert(edit, until,
                    (struct action){{EVENT_ALLOCATE, .stack = old->stack, .size = old->recorded.size}, block});
}

static int by_place(const void *a, const void *b) {
    const struct insertion *left = a, *right = b;
    return left->before != right->before ? COMPARE(left->before, right->before) : COMPARE(left->order, right->order);
}

void edit_sort(struct edit *edit) { array_sort(&edit->insertions, by_place); }

void edit_discard(struct edit *edit) {
    array_each (drop, &edit->drops) edit->script->actions.items[drop->place].event.kind = drop->kind;
    array_clear(&edit->drops);
    array_clear(&edit->insertions);
}

void edit_apply(struct edit *edit) {
    struct script *script = edit->script;
    edit_sort(edit);
    size_t from = script->actions.count, to = from + edit->insertions.count;
    array_reserve(&script->actions, to);
    script->actions.count = to;
    struct action *actions = script->actions.items;
    for (size_t i = edit->insertions.count; i--;) {
        while (from > edit->insertions.items[i].before) actions[--to] = actions[--from];
        actions[--to] = edit->insertions.items[i].action;
    }
    array_clear(&edit->drops);
    array_clear(&edit->insertions);
    script_index(script);
}
