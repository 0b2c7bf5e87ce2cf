/* Keeps our work out of the program's sight, and our failures out of its way. Everything in this folder needs the GIL.
 */
#pragma once

#include "capture/agent/core/heat.h"

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

/* Declares a static, interned string, for use as an attribute's name. */
#define GUARD_NAME(variable, text)                                                                                     \
    static PyObject *variable;                                                                                         \
    if (!(variable)) (variable) = PyUnicode_InternFromString(text)

/* `set_eval_frame` is Dynamo's switch. `failed(exception)` warns, and returns whether the program must see it. */
void guard_install(PyObject *set_eval_frame, PyObject *failed);

/* Between these, __torch_function__ modes and subclasses do not see us read a tensor's attributes. */
int guard_hide_reads(void);
void guard_show_reads(int before);

/* Whether torch.jit.trace is running on this thread. It would write even the reading of a shape into its graph. */
bool guard_is_being_traced(void);

/* Calls our own Python, unseen by those, by Dynamo and by debuggers, and with our hooks idle. A failure gives None.
 * NULL is an exception that is the program's own, such as KeyboardInterrupt. */
COLD PyObject *guard_call(PyObject *function, PyObject *const *arguments, size_t count);
/* Whether this thread is inside guard_call(). */
bool guard_is_busy(void);

/* Both deal with the exception that is set, and return false if it is the program's own and is still set.
 * The first warns of it. The second is for a failure that is to be expected, and says nothing. */
COLD bool guard_absorb(void);
COLD bool guard_ignore(void);
