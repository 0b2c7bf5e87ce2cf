/* The context manager that memcap.instrument wraps around the body of one of PyTorch's functions:
 *
 *     with hook(parameters...) as scope:
 *         return scope(result)
 */
#pragma once

#include "capture/agent/core/stack.h"
#include "capture/agent/python/guard.h"

#include <stdint.h>

struct hook_scope;

/* Each returns false with an exception set, which is then the program's own. */
struct scope_actions {
    bool (*returned)(struct hook_scope *scope, PyObject *result);
    bool (*left)(struct hook_scope *scope, PyObject *error); /* `error` is None or the exception */
    void (*dropped)(
        struct hook_scope *scope); /* in place of `left`, if a signal struck before the `with` began; optional */
};

struct hook_scope {
    PyObject base;
    vectorcallfunc call;
    const struct scope_actions *actions; /* NULL if there is nothing to do */
    PyObject *subject, *callback, *result;
    uint32_t module;
    struct stack_hold stack;
};

extern PyTypeObject scope_type;

/* All of its other fields are 0. NULL with an exception set. */
struct hook_scope *scope_create(const struct scope_actions *actions);
/* One that does nothing. */
PyObject *scope_idle(void);
/* A new function that makes scopes which call `before(*parameters)` and `after(its answer, result, error)`. */
PyObject *scope_hook(PyObject *before, PyObject *after);
/* A new function that passes its arguments to `function` by guard_call(). */
PyObject *scope_unseen(PyObject *function);
