/* Where a tensor's bytes are. This reads PyTorch's structures directly, at offsets measured on a sample tensor:
 * data_ptr() is slow, copies a copy-on-write tensor, and raises for sparse, fake and wrapped ones. */
#pragma once

#include "capture/agent/core/heat.h"
#include "capture/agent/python/guard.h"

#include <stdint.h>

struct tensor_place {
    uint64_t address, storage_size; /* the storage's */
    uint64_t storage;               /* its c10::StorageImpl */
    uint64_t first, count;          /* the tensor's, in elements */
    uint8_t element_size;           /* 0 if only tensor_element_size() can tell */
    uint8_t device;
    bool is_from_cpu_allocator;
};

/* What Python can tell of a CPU tensor that is a view into the middle of its storage. */
struct tensor_sample {
    PyObject *tensor;
    unsigned long long implementation, storage, address, storage_size, first, count;
};

/* False if the layout is not as expected. Nothing is then taken for a tensor. */
bool tensor_calibrate(PyTypeObject *base, const struct tensor_sample *sample);
bool tensor_check(PyObject *object);
/* False for one with no bytes of its own (meta, sparse, empty, or a wrapper), or on a device that we do not record. */
bool tensor_locate(PyObject *tensor, struct tensor_place *place);
/* The same for a c10::TensorImpl. */
bool tensor_locate_implementation(uint64_t tensor, struct tensor_place *place);
uint64_t tensor_implementation(PyObject *tensor);
/* Where a c10::TensorImpl has its storage offset. */
const uint64_t *tensor_offset_word(uint64_t tensor);

/* Optional, and after tensor_calibrate(). It spares the commonest questions their way through Python. */
struct tensor_autograd_sample {
    PyObject *bare;      /* a float64 Tensor that autograd has never seen */
    PyObject *leaf;      /* a Parameter whose gradient is `bare` */
    PyObject *result;    /* an operator's, which has no gradient */
    const void *grad_fn; /* the result's torch::autograd::Node */
};
bool tensor_calibrate_autograd(const struct tensor_autograd_sample *sample);
/* Whether it is known to be a Tensor or a Parameter, and of no subclass. */
bool tensor_is_plain(PyObject *object);
/* TENSOR_REQUIRES_GRAD and TENSOR_HAS_GRAPH are added to `flags`. False if Python must be asked. */
bool tensor_peek_graph(PyObject *tensor, uint16_t *flags);
/* tensor_locate() for a leaf's gradient. With none, `count` is 0. False if Python must be asked. */
bool tensor_peek_gradient(PyObject *tensor, struct tensor_place *place);

/* The rest read attributes, so call them under guard_hide_reads(). They fail with an exception set. */

/* 0 on failure. */
COLD uint64_t tensor_element_size(PyObject *tensor);
/* Appends "float32[4,2048]" to the text in `text`. */
COLD bool tensor_describe(PyObject *tensor, char *text, size_t room);
/* A new list of the tensors that a wrapper, such as DTensor, or a sparse tensor keeps its bytes in. */
COLD PyObject *tensor_inner(PyObject *tensor);
