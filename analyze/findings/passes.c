#include "analyze/findings/passes.h"

#include "analyze/predict/script/lifetime.h"
#include "analyze/replay/stacks.h"

struct pass_finder {
    struct passes *passes;
    const struct process *process;
    struct saves saves;
    struct map latest; /* each node's latest pass */
    uint32_t pass, last_born;
    unsigned backward_depth, step_depth;
};

static void note_call(struct pass_finder *finder, const struct action *action) {
    const struct script *script = finder->passes->script;
    const struct action *actions = script->actions.items;
    const struct script_call *calls = script->calls.items, *call = &calls[action->call];
    if (call->recomputed || !(action->event.flags & CALL_HAS_PARAMETERS)) return;
    for (uint32_t outer = call->parent; outer; outer = calls[outer].parent)
        if (actions[calls[outer].enter].event.flags & CALL_HAS_PARAMETERS) return;
    uint16_t failed = call->exit == NEVER ? 0 : actions[call->exit].event.flags & CALL_FAILED;
    finder->pass = (uint32_t)finder->passes->forwards.count;
    *array_push(&finder->passes->forwards) = (struct forward_pass){call->enter,
                                                                   call->exit,
                                                                   action->call,
                                                                   call->node,
                                                                   action->event.stack,
                                                                   0,
                                                                   action->event.flags | failed,
                                                                   call->backward_begin != NEVER};
    uint64_t earlier = map_put(&finder->latest, call->node, finder->pass);
    if (earlier) finder->passes->forwards.items[earlier].next = finder->pass;
}

/* Outside any module, as in a loss, each result of a line replaces the one before, unless that is a number. */
static bool replaces(const struct pass_finder *finder, const struct script_block *block,
                     const struct script_block *last) {
    return !block->call && !last->call && block->stack && last->stack && last->size > SMALLEST_KNOWN_REQUEST &&
           stack_code_frame(finder->process, block->stack) == stack_code_frame(finder->process, last->stack);
}

/* A trace shows when Python let go of a saved block only in its first iterations. */
static void note_birth(struct pass_finder *finder, uint32_t index) {
    const struct script *script = finder->passes->script;
    const struct script_block *block = &script->blocks.items[index];
    struct block_use *use = &finder->passes->uses[index], *last = &finder->passes->uses[finder->last_born];
    use->without_graph = NEVER;
    if (!block->recorded.born_here) return;
    if (block->recorded.phase == PHASE_FORWARD && finder->pass) {
        use->pass = finder->pass;
        use->without_graph = finder->saves.let_go[index];
        if (use->without_graph == NEVER) use->without_graph = lifetime_unsaved(script, block);
        if (last->pass && last->without_graph == NEVER &&
            replaces(finder, block, &script->blocks.items[finder->last_born]))
            last->without_graph = block->birth + 1;
    }
    finder->last_born = index;
}

static void note_death(struct pass_finder *finder, uint32_t index) {
    struct passes *passes = finder->passes;
    const struct script_block *block = &passes->script->blocks.items[index];
    struct block_use *use = &passes->uses[index];
    use->last_born = finder->last_born;
    if (use->pass && passes_death_phase(passes, block) == PHASE_BACKWARD && !(block->recorded.marks & BLOCK_COLLECTED))
        passes->forwards.items[use->pass].backpropagated = true;
}

static void note_tensor(struct pass_finder *finder, const struct action *action) {
    const struct script *script = finder->passes->script;
    if (action->event.kind == EVENT_CALL_INPUT) finder->passes->uses[action->block].last_passed_to = finder->pass;
    if (script->calls.items[action->call].depth == 1 && !script->calls.items[action->call].recomputed)
        map_put(&finder->passes->batch_sizes, script->blocks.items[action->block].size, 1);
}

static void note_bracket(struct ranges *ranges, unsigned *depth, bool begins, uint32_t place) {
    if (begins && !(*depth)++) *array_push(ranges) = (struct range){place, NEVER};
    if (!begins && *depth && !--*depth) array_last(ranges)->last = place;
}

static void note_action(struct pass_finder *finder, const struct action *action, uint32_t place) {
    enum event_kind kind = action->event.kind;
    switch (kind) {
    case EVENT_ALLOCATE: note_birth(finder, action->block); break;
    case EVENT_FREE: note_death(finder, action->block); break;
    case EVENT_CALL_ENTER: note_call(finder, action); break;
    case EVENT_CALL_INPUT:
    case EVENT_CALL_OUTPUT:
        if (action->block) note_tensor(finder, action);
        break;
    case EVENT_BACKWARD_BEGIN:
    case EVENT_BACKWARD_END:
        note_bracket(&finder->passes->backwards, &finder->backward_depth, kind == EVENT_BACKWARD_BEGIN, place);
        break;
    case EVENT_STEP_BEGIN:
    case EVENT_STEP_END:
        note_bracket(&finder->passes->steps, &finder->step_depth, kind == EVENT_STEP_BEGIN, place);
        break;
    case EVENT_LOST:
        map_empty(&finder->latest);
        finder->pass = finder->backward_depth = finder->step_depth = 0;
        break;
    default: break;
    }
}

bool passes_outlived_by(const struct passes *passes, const struct script_block *block) {
    const struct forward_pass *pass = passes_maker(passes, block);
    if (!pass->call || block->flags & SCRIPT_ROLE || block->category == CATEGORY_INPUT) return false;
    return block->category == CATEGORY_ACTIVATION || (block->birth < pass->end && block->death > pass->end);
}

static void find_wasted(struct passes *passes, bool ended_well) {
    struct {
        uint64_t survived, let_go;   /* bytes that were live at its end, and those of them that were seen to die */
        bool cut_short, died_unseen; /* a backward pass may be among the events that were left out */
    } *fates = memory_zeroed(passes->forwards.count, sizeof *fates);
    array_each (block, &passes->script->blocks) {
        uint32_t pass = passes_use(passes, block)->pass;
        fates[pass].cut_short |= block->recorded.marks & BLOCK_GUESSED;
        if (!passes_outlived_by(passes, block)) continue;
        fates[pass].died_unseen |= block->death != NEVER && !block->recorded.died_here;
        fates[pass].survived += block->recorded.size;
        if (block->recorded.died_here && block->death < array_last(&passes->forwards)->end)
            fates[pass].let_go += block->recorded.size;
    }
    /* Some models are trained in eval mode, to freeze their batch norms. */
    bool eval_mode_tells = true;
    array_each (pass, &passes->forwards) eval_mode_tells &= !pass->backpropagated || pass->flags & CALL_TRAINING;
    for (size_t i = 1; i < passes->forwards.count; i++) {
        struct forward_pass *pass = &passes->forwards.items[i];
        if (pass->backpropagated || !(pass->flags & CALL_GRAD_ENABLED)) continue;
        bool finished = pass_finished(pass) && !fates[i].cut_short;
        bool is_over = (ended_well && !fates[i].died_unseen) || fates[i].let_go > fates[i].survived / 2;
        pass->is_wasted = (eval_mode_tells && !(pass->flags & CALL_TRAINING)) || (finished && is_over);
    }
    free(fates);
}

void passes_find(struct passes *passes, struct script *script, const struct process *process, bool ended_well) {
    *passes = (struct passes){script, .uses = memory_zeroed(script->blocks.count, sizeof *passes->uses)};
    struct pass_finder finder = {passes, process};
    array_resize(&passes->forwards, 1);
    saves_lift(&finder.saves, script);
    for (uint32_t place = 0; place < script->actions.count; place++)
        note_action(&finder, &script->actions.items[place], place);
    saves_clear(&finder.saves);
    map_clear(&finder.latest);
    find_wasted(passes, ended_well);
}

void passes_clear(struct passes *passes) {
    array_clear(&passes->forwards);
    array_clear(&passes->backwards);
    array_clear(&passes->steps);
    map_clear(&passes->batch_sizes);
    free(passes->uses);
}

/* Both kinds of item start with the place at which they begin. */
static const void *first_after(const void *items, size_t count, size_t size, uint64_t place) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (*(const uint64_t *)((const char *)items + middle * size) > place)
            high = middle;
        else
            low = middle + 1;
    }
    return low < count ? (const char *)items + low * size : NULL;
}

const struct range *passes_range_after(const struct ranges *ranges, uint64_t place) {
    return first_after(ranges->items, ranges->count, sizeof *ranges->items, place);
}

const struct forward_pass *passes_forward_after(const struct passes *passes, uint64_t place) {
    return first_after(passes->forwards.items, passes->forwards.count, sizeof *passes->forwards.items, place);
}
