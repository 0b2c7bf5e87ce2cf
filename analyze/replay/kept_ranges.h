/* Which parts of a long run to keep: those around each device's peak, the failures, and the end. */
#pragma once

#include "analyze/replay/survey.h"

/* Replaces `ranges` with all that lies within `reach` events of those moments. With `whole_iterations`, each part
 * grows to the bounds of the iterations that it touches. */
void excerpt_choose(const struct process *process, uint64_t reach, bool whole_iterations, struct ranges *ranges);
