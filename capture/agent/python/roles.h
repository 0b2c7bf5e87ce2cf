/* Records what parameters, buffers, gradients and optimizer state are, unless that is already known.
 * Call these under guard_hide_reads(). They return false with an exception set. */
#pragma once

#include "capture/agent/python/guard.h"
#include "capture/agent/torch/tensor.h"

enum roles_depth {
    ROLES_OF_WEIGHTS,
    ROLES_AND_GRADIENTS,
    ROLES_AND_TIES, /* also a role that loses, for each parameter that another module held first */
};

/* `name` may be NULL. With `rest`, the role covers whatever part of the block no other does. */
bool roles_of_tensor(PyObject *tensor, unsigned category, uint32_t module, PyObject *name, bool rest);
/* The module's own parameters and buffers, given its __dict__. */
bool roles_of_module(PyObject *attributes, uint32_t module, enum roles_depth depth);
/* Its parameters, their gradients, and its state. Each belongs to the module that the parameter was given to. */
bool roles_of_optimizer(PyObject *groups, PyObject *state);
/* Only the gradients, and of those only what can be read with no help from Python, for parameters that a module has.
 * Returns how many there are, new or not. */
size_t roles_of_plain_gradients(PyObject *groups);
