/* Backward has no Python frames and no module calls. A pre-hook on the nodes at each call's edges says where it is. */
#pragma once

#include "capture/agent/python/guard.h"

#include <stdint.h>

extern PyTypeObject marker_type;

/* Compiled autograd hands every hook to Dynamo, which can trace no C. It is shown `nothing` as a marker's __call__. */
bool markers_install(PyObject *nothing);
/* This thread begins an outermost call, and the next node that it makes will have the number `sequence`. */
void markers_begin(uint64_t sequence);
/* Hooks the node, unless that has been done. It holds no tensor. False with an exception set. */
bool markers_attach(PyObject *node);
