/* Counts the autograd graphs that the program holds. After backward, a kept loss and a detached one keep the same
 * blocks, so allocations alone cannot tell. */
#pragma once

#include "capture/agent/core/heat.h"
#include "capture/agent/python/guard.h"

/* Leaves in the tensor's grad_fn a token that dies with it. False with an exception set. */
COLD bool graphs_watch(PyObject *tensor);
/* Writes a "graph" record if more tokens are alive than ever before in this recording. */
COLD void graphs_note_held(void);
