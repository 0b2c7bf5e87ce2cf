/* What only a snapshot's later events can tell. All looking ahead together is bounded by the import's `looks_left`. */
#pragma once

#include "formats/import/snapshot_start.h"

/* The phase of the next allocation that shows one; PLACE_UNKNOWN at the end. */
enum place_phase snapshot_next_phase(struct snapshot_import *import, struct snapshot_walk walk);
/* Whether the call of a root that `first` is the first request of builds a graph. `walk` stands after that row.
 * A stack does not show it, but what follows does: a backward pass, or blocks that are all kept. */
bool snapshot_builds_graph(struct snapshot_import *import, const struct snapshot_row *first, struct snapshot_walk walk);
