/* The spans, microbatches and garbage collections that have begun and not ended. */
#pragma once

#include "formats/base/array.h"
#include "formats/event/event.h"

/* Their BEGIN events, outermost first. Zeroed is empty; release with array_clear(). */
struct brackets {
    struct event *items;
    size_t count, capacity;
};

/* Ignores events of other kinds. */
void brackets_apply(struct brackets *brackets, const struct event *event);
/* The innermost open one that began with an event of `kind`, or NULL. */
const struct event *brackets_innermost(const struct brackets *brackets, enum event_kind kind);
