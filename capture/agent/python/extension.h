/* The two halves of memcap._agent. capture/memcap/_agent.pyi says what each function does. */
#pragma once

#include "capture/agent/python/guard.h"

#define WITH_KEYWORDS(function) (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS

/* Those that record something, and those that start, stop and place hooks. */
extern PyMethodDef extension_recording[], extension_control[];

/* None if `fine`, or if the exception that is set is not the program's own. */
PyObject *extension_outcome(bool fine);
