/* What the tracker's own files share. */
#pragma once

#include "formats/state/tracker.h"

static inline void tracker_tell(struct tracker *tracker, enum tracker_news news, const struct event *event,
                                struct block *block, const struct activity *activity) {
    if (tracker->observer.tell) tracker->observer.tell(tracker->observer.owner, news, event, block, activity);
}

/* Threads past the limit share the last one. */
struct tracker_thread *tracker_thread(struct tracker *tracker, uint32_t thread);

/* running.c: which calls, backward passes and optimizer steps are under way. */
void running_apply(struct tracker *tracker, const struct event *event);
void running_push(struct tracker *tracker, const struct event *event, struct activity activity);

/* passes.c: which blocks outlive the pass that made them. */
void passes_birth(struct tracker *tracker, struct block *block);
void passes_adopt(struct tracker *tracker, struct block *block);
void passes_death(struct tracker *tracker, struct block *block);
void passes_gradient(struct tracker *tracker, const struct block *block);
void passes_return(struct tracker *tracker);
void passes_end_forward(struct tracker *tracker, bool backward_follows);
void passes_end_recompute(struct tracker *tracker);
void passes_abandon_forward(struct tracker *tracker);
void passes_abandon_backward(struct tracker *tracker);
