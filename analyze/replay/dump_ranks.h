/* A set of PyTorch's dumps is the ranks of one run, though a snapshot does not say which rank wrote it. */
#pragma once

#include "analyze/replay/run.h"

/* Gives each imported process that has no rank one, as a fact, and notes where it came from. A lone one gets none. */
void dump_ranks_infer(struct process *const *processes, size_t count);
