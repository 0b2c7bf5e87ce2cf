#include "analyze/predict/script/without_graph.h"

#include "analyze/replay/stacks.h"

enum { MOST_FRESH = 64 };

static struct life *life_at(struct references *references, uint32_t index) {
    return &references->excerpt->lives.items[index];
}

static struct call_body *body_at(struct references *references, size_t depth) {
    if (depth >= references->bodies.count) array_resize(&references->bodies, depth + 1);
    return &references->bodies.items[depth];
}

static bool list_take(struct life_list *list, uint32_t index) {
    size_t kept = 0, count = list->count;
    array_each (item, list) {
        if (*item != index) list->items[kept++] = *item;
    }
    list->count = kept;
    return kept < count;
}

/* A later mention brings the block back, so no guess here is final. */
static void let_go(struct references *references, struct life_list *list, uint64_t position) {
    array_each (index, list) {
        struct life *life = life_at(references, *index);
        life->last_without_graph = MINIMUM(life->last_without_graph, position);
    }
    list->count = 0;
}

static void end_line(struct references *references, struct call_body *body, uint64_t position) {
    let_go(references, &body->passed, position);
    if (references->depth)
        array_each (index, &body->fresh) *array_push(&body->variables) = *index;
    body->fresh.count = 0;
}

static struct call_body *reach_line(struct references *references, uint32_t stack, uint64_t position) {
    struct call_body *body = body_at(references, references->depth);
    const struct frame *frame =
        catalog_frame(references->process->catalog, stack_code_frame(references->process, stack));
    uint64_t line = (uint64_t)frame->file << 32 | frame->line;
    if (line != body->line || body->fresh.count > MOST_FRESH || body->passed.count > MOST_FRESH)
        end_line(references, body, position);
    body->line = line;
    return body;
}

static bool is_in_loss(const struct process *process, uint32_t stack) {
    const char *function = stack_frame_line(process, stack).function;
    return function && (strstr(function, "loss") || strstr(function, "entropy"));
}

/* A much smaller block is more often a second result, such as a norm's mean, than what the first was made for. */
static void note_birth(struct references *references, uint32_t index, uint64_t position) {
    const struct life *born = life_at(references, index);
    struct call_body *body = reach_line(references, born->stack, position);
    size_t kept = 0;
    array_each (earlier, &body->fresh) {
        struct life *life = life_at(references, *earlier);
        if (born->size >= life->size / 4 || is_in_loss(references->process, born->stack))
            life->last_without_graph = position + 1;
        else
            body->fresh.items[kept++] = *earlier;
    }
    body->fresh.count = kept;
    *array_push(&body->fresh) = index;
}

static void enter(struct references *references, const struct running *running, uint64_t position) {
    const struct node *nodes = references->process->tree.nodes.items;
    struct call_body *caller = reach_line(references, running->activity.stack, position);
    const char *class_name = nodes[running->node].class_name, *last_class = nodes[caller->last_child].class_name;
    if (class_name && last_class && !strcmp(class_name, last_class))
        end_line(references, caller, position); /* a loop */
    caller->last_child = running->node;
    references->thread = running->thread;
    struct call_body *body = body_at(references, ++references->depth);
    body->entered = position;
    body->line = body->last_child = 0;
}

static void leave(struct references *references, uint64_t position) {
    struct call_body *body = body_at(references, references->depth--), *caller = body - 1;
    let_go(references, &body->fresh, position);
    let_go(references, &body->passed, position);
    let_go(references, &body->variables, position);
    array_each (index, &body->inputs) {
        struct life *life = life_at(references, *index);
        if (list_take(&caller->fresh, *index))
            life->last_without_graph = position;
        else if (references->depth && life->birth > caller->entered)
            *array_push(&caller->passed) = *index;
    }
    array_each (index, &body->outputs) {
        struct life *life = life_at(references, *index);
        life->last_without_graph = POSITION_END;
        list_take(&caller->passed, *index);
        if (life->birth > caller->entered) *array_push(&caller->fresh) = *index;
    }
    body->inputs.count = body->outputs.count = 0;
}

static void note_argument(struct references *references, const struct event *event, uint32_t index) {
    struct call_body *body = body_at(references, references->depth);
    struct life_list *list = event->kind == EVENT_CALL_INPUT ? &body->inputs : &body->outputs;
    life_at(references, index)->last_without_graph = POSITION_END;
    *array_push(list) = index;
}

void references_follow(struct references *references, const struct step *step, uint64_t position, uint32_t life) {
    const struct event *event = step->event;
    if (step->kind == STEP_RESTART) references_clear(references);
    if (references->depth && event->thread != references->thread) return;
    bool forward = step->running && step->running->activity.pass == PASS_FORWARD;
    if (step->kind == STEP_ENTER && forward)
        enter(references, step->running, position);
    else if (step->kind == STEP_EXIT && forward && references->depth)
        leave(references, position);
    else if (step->kind == STEP_BIRTH && life && step->holding->block.phase == PHASE_FORWARD)
        note_birth(references, life - 1, position);
    else if ((event->kind == EVENT_CALL_INPUT || event->kind == EVENT_CALL_OUTPUT) && life && references->depth)
        note_argument(references, event, life - 1);
}

void references_clear(struct references *references) {
    array_each (body, &references->bodies) {
        struct life_list *lists[] = {&body->fresh, &body->passed, &body->variables, &body->inputs, &body->outputs};
        for (size_t i = 0; i < COUNT_OF(lists); i++) array_clear(lists[i]);
    }
    array_clear(&references->bodies);
    references->depth = 0;
}
