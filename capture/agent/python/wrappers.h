/* Tensors that keep their bytes in other tensors: a wrapper such as DTensor, or a sparse one. */
#pragma once

#include "capture/agent/python/guard.h"

/* A new list of those others, or NULL with an exception set. Call it under guard_hide_reads(). */
COLD PyObject *wrappers_parts(PyObject *tensor);
