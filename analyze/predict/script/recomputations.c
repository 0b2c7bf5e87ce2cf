#include "analyze/predict/script/recomputations.h"

#include "formats/base/text.h"

uint32_t call_first_input(const struct script *script, const struct script_call *call) {
    for (size_t place = call->enter + 1; place < script->actions.count; place++) {
        const struct action *action = &script->actions.items[place];
        if (action->event.kind != EVENT_ROLE) return action->event.kind == EVENT_CALL_INPUT ? action->block : 0;
    }
    return 0;
}

/* `earlier` links each forward call to the one before it of the same module. `after` is the forward call that the
 * recomputation just before this one repeated, where they are of one run. */
static uint32_t choose_origin(const struct script *script, const struct script_call *call, uint32_t latest,
                              const uint32_t *earlier, const bool *claimed, uint32_t after) {
    uint32_t input = call_first_input(script, call), chosen = 0;
    for (uint32_t other = latest; other > after; other = earlier[other]) {
        if (claimed[other]) continue;
        if (!after && input && call_first_input(script, &script->calls.items[other]) == input) return other;
        if (after || !chosen) chosen = other;
    }
    return chosen;
}

/* Whether the innermost of checkpointing's frames and autograd's is one that reruns the forward function. */
static bool stack_recomputes(const struct script *script, uint32_t stack) {
    for (bool inner = false; stack; inner = true) {
        const struct frame *frame = catalog_frame(script->catalog, stack);
        const char *function = catalog_string(script->catalog, frame->function);
        if (!strcmp(function, "_engine_run_backward")) return false;
        if (text_ends_with(catalog_string(script->catalog, frame->file), CHECKPOINT_FILE))
            return !strcmp(function, "recompute_fn") || (inner && !strcmp(function, "backward"));
        stack = frame->caller;
    }
    return false;
}

bool recomputations_are_recorded(const struct script *script) {
    array_each (call, &script->calls) {
        if (call->recomputed && call->origin && call->enter != NEVER) return true;
    }
    return false;
}

void recomputations_find(struct script *script) {
    struct map latest = {0};
    uint32_t *earlier = memory_zeroed(script->calls.count, sizeof *earlier), previous = 0;
    bool *claimed = memory_zeroed(script->calls.count, sizeof *claimed), any = false;
    array_each (action, &script->actions) {
        if (action->event.kind == EVENT_BACKWARD_MARKER) previous = 0;
        if (action->event.kind != EVENT_CALL_ENTER) continue;
        struct script_call *call = &script->calls.items[action->call];
        if (!call->recomputed) {
            earlier[action->call] = (uint32_t)map_put(&latest, call->module, action->call);
            continue;
        }
        call->origin =
            choose_origin(script, call, (uint32_t)map_get(&latest, call->module), earlier, claimed, previous);
        claimed[call->origin] = any = true;
        if (call->origin) previous = call->origin;
    }
    map_clear(&latest);
    free(earlier);
    free(claimed);
    if (!any) return;
    array_each (block, &script->blocks) {
        if (block->birth != NEVER && script->actions.items[block->birth].phase == PHASE_BACKWARD &&
            stack_recomputes(script, block->stack))
            block->flags |= SCRIPT_RECOMPUTED;
    }
    script_index(script);
}
