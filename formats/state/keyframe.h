/* A tracker's state as a list of events, from which a new tracker can carry on. docs/trace-format.md gives the
 * meaning of each field. */
#pragma once

#include "formats/state/tracker.h"

void keyframe_restate(const struct tracker *tracker, void (*emit)(const struct event *event, void *context),
                      void *context);

/* To restore one, give a new tracker the events between these two calls. */
void keyframe_restore_begin(struct tracker *tracker, uint64_t position);
void keyframe_restore_end(struct tracker *tracker);

/* For the tracker itself. */
void keyframe_apply(struct tracker *tracker, const struct event *event);
void keyframe_describe_birth(struct tracker *tracker, struct block *block);
