/* The tensors that go into and come out of a module's call. */
#pragma once

#include "capture/agent/python/guard.h"
#include "capture/agent/torch/tensor.h"

enum { OPERANDS_MOST = 256 };

struct operands {
    size_t count, seen, values;
    bool is_positional[OPERANDS_MOST]; /* it is itself an item of the first value that was gathered */
    bool are_symbolic;                 /* one is a proxy or a fake tensor: the call is being traced, not run */
    PyObject *tensors[OPERANDS_MOST];
};

/* `symbolic_types` is a tuple of classes. */
void operands_install(PyObject *symbolic_types);

void operands_begin(struct operands *operands);
/* Adds the tensors in `value`, looking inside tuples, lists, mappings and dataclasses. It runs no Python code. */
void operands_gather(struct operands *operands, PyObject *value);
/* Records each as an event of `kind`, with its shape for an outermost call. False with an exception set. */
bool operands_record(const struct operands *operands, unsigned kind, bool is_outermost);
void operands_end(struct operands *operands);
