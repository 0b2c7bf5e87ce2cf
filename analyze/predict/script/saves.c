#include "analyze/predict/script/saves.h"

struct lifter {
    struct saves *saves;
    size_t unreturned, unreleased; /* the first such uses */
    bool has_let_go;
};

static void note_return(struct lifter *lifter, uint32_t place) {
    for (; lifter->unreturned < lifter->saves->used.count; lifter->unreturned++) {
        struct save *use = &lifter->saves->used.items[lifter->unreturned];
        use->returned = use->released = place;
    }
}

static void lift(struct lifter *lifter, const struct action *action, uint32_t place) {
    struct saves *saves = lifter->saves;
    struct save save = {action->event.size, place, action->block, (uint32_t)action->event.saved.row,
                        action->event.flags};
    switch (action->event.kind) {
    case EVENT_SAVE: *array_push(&saves->made) = save; break;
    case EVENT_LET_GO:
        saves->let_go[action->block] = place;
        lifter->has_let_go = true;
        break;
    case EVENT_UNPACK:
        /* A torch.autograd.Function drops its tensors unseen, and so does a retained graph. */
        lifter->unreleased = lifter->unreturned;
        *array_push(&saves->used) = save;
        break;
    case EVENT_NODE_RELEASE:
        for (; lifter->unreleased < lifter->unreturned; lifter->unreleased++)
            saves->used.items[lifter->unreleased].released = place;
        break;
    case EVENT_NODE_RETURN:
    case EVENT_BACKWARD_MARKER:
    case EVENT_BACKWARD_END: note_return(lifter, place); break;
    default: break;
    }
}

void saves_drop(struct script *script) {
    bool any = false;
    array_each (action, &script->actions) {
        if (!event_is(&action->event, EVENTS_OF_SAVING)) continue;
        action->event.kind = 0;
        any = true;
    }
    if (any) script_index(script);
}

/* Autocast drops all its copies of the weights at once, and the agent may have watched only the last of them. */
static void share_cache_end(struct saves *saves, const struct script *script) {
    uint32_t end = NEVER;
    for (size_t i = saves->made.count; i--;) {
        uint32_t block = saves->made.items[i].block;
        if (!(script->blocks.items[block].flags & SCRIPT_CACHED)) continue;
        if (saves->let_go[block] != NEVER) end = saves->let_go[block];
        if (end < script->blocks.items[block].death) saves->let_go[block] = end;
    }
}

void saves_lift(struct saves *saves, struct script *script) {
    *saves = (struct saves){.let_go = memory_zeroed(script->blocks.count, sizeof *saves->let_go)};
    memset(saves->let_go, 0xff, script->blocks.count * sizeof *saves->let_go);
    struct lifter lifter = {saves};
    uint32_t place = 0;
    array_each (action, &script->actions) {
        lift(&lifter, action, place);
        place += action->event.kind && !event_is(&action->event, EVENTS_OF_SAVING);
    }
    note_return(&lifter, place);
    /* The agent was not allowed to read reference counts, and half the story is of no use. */
    if (!lifter.has_let_go) saves->made.count = saves->used.count = 0;
    saves_drop(script);
    share_cache_end(saves, script);
}

void saves_clear(struct saves *saves) {
    array_clear(&saves->made);
    array_clear(&saves->used);
    free(saves->let_go);
    saves->let_go = NULL;
}

static size_t count_up_to(const struct save *items, size_t count, uint32_t place) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (items[middle].place <= place)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static struct save_range between(const struct save *items, size_t count, uint32_t opening, uint32_t closing) {
    size_t first = count_up_to(items, count, opening), end = count_up_to(items, count, closing);
    return first < end ? (struct save_range){items + first, end - first} : (struct save_range){0};
}

struct save_range saves_made_by(const struct saves *saves, const struct script_call *call) {
    return between(saves->made.items, saves->made.count, call->enter, call->exit);
}

struct save_range saves_used_by(const struct saves *saves, const struct script_call *call) {
    return between(saves->used.items, saves->used.count, call->backward_begin, call->backward_end);
}

bool saves_cover(const struct saves *saves, const struct script_call *call) {
    return saves_made_by(saves, call).count && saves_used_by(saves, call).count;
}

const struct save *saves_last_of(struct save_range range, uint32_t block) {
    for (size_t i = range.count; block && i--;)
        if (range.items[i].block == block) return &range.items[i];
    return NULL;
}
