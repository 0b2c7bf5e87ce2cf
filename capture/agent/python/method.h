/* Hooks a method that is written in C, as memcap.instrument does one in Python: its object stays, and no frame is
 * added. */
#pragma once

#include "capture/agent/python/guard.h"

/* Runs each call of the method, which must take *args and **kwargs, inside a scope from `hook()`: see scope.h. There is
 * room for one method. False with an exception set. */
bool method_insert(PyObject *descriptor, PyObject *hook);
