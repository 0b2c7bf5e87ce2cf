#include "formats/base/limits.h"
#include "formats/state/internal.h"

static struct activity *innermost(struct tracker_thread *thread) {
    return thread->running.count ? array_last(&thread->running) : NULL;
}

static uint32_t *open_calls(struct tracker *tracker, enum pass pass) {
    return pass == PASS_FORWARD ? &tracker->forward.calls : &tracker->recompute.calls;
}

void running_push(struct tracker *tracker, const struct event *event, struct activity activity) {
    struct tracker_thread *thread = tracker_thread(tracker, event->thread);
    array_reserve(&thread->running, thread->running.count + 1);
    thread->running.items[thread->running.count++] = activity;
    if (activity.pass != PASS_BACKWARD) ++*open_calls(tracker, activity.pass);
    tracker_tell(tracker, TRACKER_ENTER, event, NULL, &activity);
}

static void pop_to(struct tracker *tracker, const struct event *event, struct tracker_thread *thread, size_t depth) {
    while (thread->running.count > depth) {
        struct activity activity = *innermost(thread);
        tracker_tell(tracker, TRACKER_EXIT, event, NULL, &activity);
        thread->running.count--;
        if (activity.pass == PASS_BACKWARD) continue;
        --*open_calls(tracker, activity.pass);
        if (activity.log_index < thread->log.count)
            call_log_close(&thread->log, activity.log_index, event->kind == EVENT_CALL_EXIT ? event->call.sequence : 0);
    }
}

static void begin_forward(struct tracker *tracker, const struct event *event) {
    bool has_parameters = event->flags & CALL_HAS_PARAMETERS;
    if (tracker->forward.open && !tracker->forward.calls && event->module == tracker->forward.opener)
        passes_end_forward(tracker, false);
    if (has_parameters) iterations_call(&tracker->iterations, event->module, event->flags & CALL_ROOT);
    if (!tracker->forward.open) {
        tracker->forward.open = true;
        tracker->forward.opener = event->module;
        tracker->forward.awaits_backward = false;
        tracker->forward.evaluating = has_parameters;
    }
    if (has_parameters && event->flags & CALL_GRAD_ENABLED) {
        tracker->forward.awaits_backward = true;
        if (event->flags & CALL_TRAINING) tracker->forward.evaluating = false;
    }
}

static void enter_call(struct tracker *tracker, const struct event *event) {
    struct tracker_thread *thread = tracker_thread(tracker, event->thread);
    if (thread->running.count >= LIMIT_NESTING) return;
    const struct activity *caller = innermost(thread);
    enum pass pass = event->flags & CALL_IN_BACKWARD ? PASS_RECOMPUTE : PASS_FORWARD;
    if (caller && caller->pass != PASS_FORWARD) pass = PASS_RECOMPUTE;
    if (!caller) call_log_prune(&thread->log, tracker->recent_steps[1]);
    if (!caller && pass == PASS_FORWARD) begin_forward(tracker, event);

    bool adopted = caller && caller->pass == pass && caller->flags & (CALL_HAS_PARAMETERS | CALL_ADOPTED) &&
                   !(event->flags & CALL_HAS_PARAMETERS);
    uint32_t module = adopted ? caller->module : event->module, index = (uint32_t)thread->log.count;
    uint16_t flags = adopted ? event->flags | CALL_ADOPTED : event->flags & ~CALL_ADOPTED;
    *array_push(&thread->log) = (struct call){
        .position = tracker->position,
        .enter_sequence = event->call.sequence,
        .exit_sequence = CALL_STILL_OPEN,
        .module = module,
        .stack = event->stack,
        .parent_distance = caller && caller->pass == pass ? index - caller->log_index : 0,
        .flags = flags,
    };
    thread->last_stack = UINT32_MAX;
    running_push(tracker, event, (struct activity){tracker->position, module, event->stack, index, flags, pass});
}

static bool is_left_by(const struct activity *activity, const struct event *exit) {
    return activity->pass != PASS_BACKWARD && (activity->module == exit->module || activity->flags & CALL_ADOPTED);
}

static void exit_call(struct tracker *tracker, const struct event *event) {
    struct tracker_thread *thread = tracker_thread(tracker, event->thread);
    size_t depth = thread->running.count;
    while (depth && !is_left_by(&thread->running.items[depth - 1], event)) depth--;
    if (!depth) { /* recording began inside this call */
        tracker_tell(tracker, TRACKER_EVENT, event, NULL, NULL);
        return;
    }
    enum pass pass = thread->running.items[depth - 1].pass;
    pop_to(tracker, event, thread, depth - 1);
    if (*open_calls(tracker, pass)) return;
    bool failed = event->flags & CALL_FAILED;
    if (pass == PASS_FORWARD && failed)
        passes_abandon_forward(tracker);
    else if (pass == PASS_FORWARD)
        passes_return(tracker);
    else if (failed) /* checkpointing stops early by an exception, whose traceback still holds the temporaries */
        tracker->recompute.ending = true;
    else
        passes_end_recompute(tracker);
}

static void follow_marker(struct tracker *tracker, const struct event *event) {
    const struct call *chain[LIMIT_NESTING];
    size_t length = 0;
    struct tracker_thread *thread = tracker_thread(tracker, event->thread);
    if (event->call.origin_thread < tracker->threads.count) {
        const struct call_log *log = &tracker->threads.items[event->call.origin_thread].log;
        for (const struct call *call = call_log_find(log, event->call.sequence); call && length < LIMIT_NESTING;
             call = call_log_parent(log, call))
            chain[length++] = call;
    }
    size_t depth = thread->levels.count ? array_last(&thread->levels)->base : 0;
    for (size_t i = depth; i < thread->running.count; i++)
        if (thread->running.items[i].pass != PASS_BACKWARD) depth = i + 1;
    while (length && depth < thread->running.count && thread->running.items[depth].call == chain[length - 1]->position)
        length--, depth++;
    pop_to(tracker, event, thread, depth);
    while (length && thread->running.count < LIMIT_NESTING) {
        const struct call *call = chain[--length];
        running_push(tracker, event,
                     (struct activity){call->position, call->module, call->stack, 0, call->flags, PASS_BACKWARD});
    }
}

static void begin_backward(struct tracker *tracker, const struct event *event) {
    struct tracker_thread *thread = tracker_thread(tracker, event->thread);
    if (thread->levels.count >= LIMIT_NESTING) return;
    *array_push(&thread->levels) = (struct backward_level){(uint32_t)thread->running.count, event->stack};
    if (tracker->backward_depth++) return;
    tracker->backward_stack = event->stack;
    iterations_work(&tracker->iterations);
    passes_end_forward(tracker, true);
}

static void end_backward(struct tracker *tracker, const struct event *event) {
    struct tracker_thread *thread = tracker_thread(tracker, event->thread);
    if (thread->levels.count) {
        pop_to(tracker, event, thread, thread->levels.items[--thread->levels.count].base);
        tracker->backward_depth--;
    }
    /* On CUDA the nodes ran on autograd's own threads, which never say that they are done. */
    if (tracker->backward_depth) return;
    array_each (other, &tracker->threads) {
        size_t depth = other->running.count;
        while (depth && other->running.items[depth - 1].pass == PASS_BACKWARD) depth--;
        struct event on_other = *event;
        on_other.thread = (uint32_t)(other - tracker->threads.items);
        pop_to(tracker, &on_other, other, depth);
    }
}

static void begin_step(struct tracker *tracker, const struct event *event) {
    if (tracker->step_depth++) {
        iterations_inner_step(&tracker->iterations, event->optimizer);
        return;
    }
    tracker->step_backward_depth = tracker->backward_depth;
    passes_end_forward(tracker, false);
    if (iterations_step_begin(&tracker->iterations, event->optimizer) && tracker->rule == ITERATE_BY_STEPS)
        tracker_tell(tracker, TRACKER_LATE_BOUNDARY, event, NULL, NULL);
}

static void end_step(struct tracker *tracker, const struct event *event) {
    if (!tracker->step_depth || --tracker->step_depth) return;
    passes_end_forward(tracker, false);
    if (event->flags & CALL_FAILED) return;
    uint32_t before = tracker->iterations.current[ITERATE_BY_STEPS];
    iterations_step_end(&tracker->iterations, event->optimizer, tracker->position);
    if (tracker->iterations.current[ITERATE_BY_STEPS] == before) return;
    tracker->recent_steps[1] = tracker->recent_steps[0];
    tracker->recent_steps[0] = tracker->position;
}

/* An event that begins something is told after it takes effect, and one that ends something before: both then fall
 * inside what they bracket. */
void running_apply(struct tracker *tracker, const struct event *event) {
    switch (event->kind) {
    case EVENT_CALL_ENTER: enter_call(tracker, event); return;
    case EVENT_CALL_EXIT: exit_call(tracker, event); return;
    case EVENT_BACKWARD_MARKER: follow_marker(tracker, event); break;
    case EVENT_BACKWARD_BEGIN: begin_backward(tracker, event); break;
    case EVENT_STEP_BEGIN: begin_step(tracker, event); break;
    case EVENT_USER_STEP: iterations_work(&tracker->iterations); break;
    case EVENT_OPTIMIZER:
        if (iterations_optimizer(&tracker->iterations, event->optimizer) && tracker->rule == ITERATE_BY_STEPS)
            tracker_tell(tracker, TRACKER_LATE_BOUNDARY, event, NULL, NULL);
        break;
    default: break;
    }
    tracker_tell(tracker, TRACKER_EVENT, event, NULL, NULL);
    switch (event->kind) {
    case EVENT_BACKWARD_END: end_backward(tracker, event); break;
    case EVENT_STEP_END: end_step(tracker, event); break;
    case EVENT_USER_STEP:
        passes_end_forward(tracker, false);
        iterations_user_step(&tracker->iterations);
        break;
    default: break;
    }
}
