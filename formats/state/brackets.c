#include "formats/state/brackets.h"

#include "formats/base/limits.h"

static void close_bracket(struct brackets *brackets, enum event_kind begin, const struct event *end) {
    for (size_t i = brackets->count; i--;) {
        const struct event *open = &brackets->items[i];
        if (open->kind != begin || open->label.name != end->label.name || open->subject != end->subject) continue;
        array_remove(brackets, i, 1);
        return;
    }
}

void brackets_apply(struct brackets *brackets, const struct event *event) {
    if (event_traits[event->kind].closes) {
        close_bracket(brackets, event_traits[event->kind].closes, event);
    } else if (event_is(event, EVENTS_OF_BRACKET)) {
        if (brackets->count == LIMIT_NESTING) array_remove(brackets, 0, 1);
        *array_push(brackets) = *event;
    }
}

const struct event *brackets_innermost(const struct brackets *brackets, enum event_kind kind) {
    for (size_t i = brackets->count; i--;)
        if (brackets->items[i].kind == kind) return &brackets->items[i];
    return NULL;
}
