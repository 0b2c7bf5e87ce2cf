/* The work of each module call, which is too frequent for Python. memcap.tree keeps the modules and names them. */
#pragma once

#include "capture/agent/python/guard.h"

#include <stdint.h>

/* `nodes` maps id(module) to a `node_type`: a weak reference with the slots `id` and `call_flags`. `meet(module)` is
 * called for a module that has no id, and before an outermost call if `unsettled` is not empty. False if PyTorch lacks
 * a call. */
bool calls_install(PyTypeObject *node_type, PyObject *nodes, PyObject *unsettled, PyObject *meet);
/* The hook for nn.Module._wrapped_call_impl(self, *args, **kwargs): see scope.h. */
PyObject *calls_enter(PyObject *self, PyObject *const *arguments, Py_ssize_t count);
uint64_t calls_outermost_count(void);
/* Gives 0 for None and for a module that is left out. False with an exception set. */
bool calls_module_id(PyObject *module, uint32_t *id);
/* Records the roles of all modules that have ids. `shape` changes when one gains or loses a child. */
bool calls_scan(uint64_t *shape);
