/* Where a tensor's bytes are, and its shape and dtype. This reads PyTorch's structures directly, at offsets measured on
 * a sample tensor: data_ptr() is slow, copies a copy-on-write tensor, and raises for sparse, fake and wrapped ones.
 * Nothing here calls Python, and what takes no PyObject needs no GIL. */
#pragma once

#include "capture/agent/core/heat.h"

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>

struct tensor_place {
    uint64_t address, storage_size;   /* the storage's */
    uint64_t implementation, storage; /* its c10::TensorImpl and c10::StorageImpl */
    uint64_t first, count;            /* the tensor's, in elements */
    uint8_t element_size, device;
    bool is_from_cpu_allocator;
};

struct tensor_shape {
    const int64_t *sizes, *strides; /* inside the tensor */
    size_t dimensions;
    unsigned dtype;
};

/* Values of c10::ScalarType, which are part of PyTorch's file formats. */
enum { DTYPE_INT64 = 4, DTYPE_FLOAT64 = 7, DTYPE_COMPLEX128 = 10, DTYPE_BOOL = 11, DTYPE_BFLOAT16 = 15 };

/* What Python can tell of a bfloat16 CPU tensor of shape [3,5] and strides [7,1], from element 313 of its storage. */
struct tensor_sample {
    PyObject *tensor;
    unsigned long long implementation, storage, address, storage_size;
};

/* For each torch.dtype, before tensor_calibrate(). */
void tensor_define_dtype(PyObject *dtype, const char *name, uint8_t size);
/* False if the layout is not as expected. Nothing is then taken for a tensor. */
bool tensor_calibrate(PyTypeObject *base, const struct tensor_sample *sample);
bool tensor_check(PyObject *object);
/* False for one with no bytes of its own (meta, sparse, empty, or a wrapper), or on a device that we do not record. */
bool tensor_locate(PyObject *tensor, struct tensor_place *place);
/* The same for a c10::TensorImpl. */
bool tensor_locate_implementation(uint64_t tensor, struct tensor_place *place);
/* These two are for a tensor that has been located. */
struct tensor_shape tensor_shape(const struct tensor_place *place);
/* Appends "float32[4,2048]" to the text in `text`. */
COLD void tensor_describe(const struct tensor_place *place, char *text, size_t room);
/* Where a c10::TensorImpl keeps its Python object, or 0 if that is not known. */
size_t tensor_object_word(void);
/* The torch::autograd::Node behind a grad_fn, or NULL. */
const void *tensor_node_of(PyObject *grad_fn);

/* Optional, and after tensor_calibrate(). It spares the commonest questions their way through Python. */
struct tensor_autograd_sample {
    PyObject *bare;    /* a float64 Tensor that autograd has never seen */
    PyObject *leaf;    /* a Parameter whose gradient is `bare` */
    PyObject *result;  /* an operator's, which has no gradient */
    PyObject *grad_fn; /* the result's */
};
void tensor_calibrate_autograd(const struct tensor_autograd_sample *sample);
/* Whether it is known to be a Tensor or a Parameter, and of no subclass. */
bool tensor_is_plain(PyObject *object);
/* TENSOR_REQUIRES_GRAD and TENSOR_HAS_GRAPH are added to `flags`. False if Python must be asked. */
bool tensor_peek_graph(PyObject *tensor, uint16_t *flags);
/* tensor_locate() for a leaf's gradient. With none, `count` is 0. False if Python must be asked. */
bool tensor_peek_gradient(PyObject *tensor, struct tensor_place *place);
