#include "capture/agent/torch/tensor.h"

#include "capture/agent/core/blocks.h"
#include "capture/agent/core/recorder.h"
#include "formats/event/facts.h"

enum { TORCH_CPU = 0, TORCH_CUDA = 1, TORCH_META = 9 };
enum { TORCH_UINT8 = 0, TORCH_FLOAT64 = 7, TORCH_TYPES = 256 };
/* How far it is safe, and needed, to look. */
enum { HEADER_WORDS = 5, IMPLEMENTATION_WORDS = 22, AUTOGRAD_WORDS = 10 };

/* c10::DataPtr and the size that follows it in c10::StorageImpl. */
struct torch_data {
    uint64_t address, owner[2]; /* a deleter and its argument, in the order that the C++ library likes */
    int8_t device_type, device_index;
    uint64_t size;
};

static struct {
    PyTypeObject *base;
    size_t implementation, storage, first, data, deleter; /* indices of words */
    uint64_t cpu_deleter;
    bool has_type; /* where type_of() looks */
} layout;

/* Of torch::autograd::AutogradMeta. All is 0 unless it was found as expected. */
static struct {
    PyTypeObject *tensor_type, *parameter_type;
    size_t gradient, grad_fn; /* indices of words */
    uint64_t no_gradient;
} autograd;

/* As Python has told them. */
static uint8_t element_sizes[TORCH_TYPES];

static const uint64_t *words_at(uint64_t address) { return (const uint64_t *)(uintptr_t)address; }

uint64_t tensor_implementation(PyObject *tensor) { return ((const uint64_t *)tensor)[layout.implementation]; }
static const uint64_t *implementation_of(PyObject *tensor) { return words_at(tensor_implementation(tensor)); }

/* In c10::TensorImpl, the dtype follows the count of elements, and autograd's part follows the storage. */
static unsigned type_of(const uint64_t *implementation) {
    uint16_t type;
    memcpy(&type, &implementation[layout.first + 2], sizeof type);
    return type;
}

static const uint64_t *autograd_of(PyObject *tensor) { return words_at(implementation_of(tensor)[layout.storage + 1]); }

static bool find_word(const uint64_t *words, size_t count, uint64_t wanted, size_t *index) {
    for (*index = 0; *index < count; ++*index)
        if (words[*index] == wanted) return true;
    return false;
}

bool tensor_calibrate(PyTypeObject *base, const struct tensor_sample *sample) {
    const uint64_t *implementation = words_at(sample->implementation), *storage = words_at(sample->storage);
    size_t object_words = (size_t)base->tp_basicsize / sizeof(uint64_t);
    if (!find_word((const uint64_t *)sample->tensor, object_words, sample->implementation, &layout.implementation) ||
        !find_word(implementation, HEADER_WORDS, sample->storage, &layout.storage) ||
        !find_word(implementation, IMPLEMENTATION_WORDS, sample->first, &layout.first) ||
        implementation[layout.first + 1] != sample->count ||
        !find_word(storage, HEADER_WORDS, sample->address, &layout.data))
        return false;
    const struct torch_data *data = (const struct torch_data *)&storage[layout.data];
    if (data->device_type != TORCH_CPU || data->size != sample->storage_size) return false;
    layout.deleter = data->owner[0] == data->address;
    layout.cpu_deleter = data->owner[layout.deleter];
    layout.has_type = type_of(implementation) == TORCH_UINT8;
    layout.base = base;
    return true;
}

bool tensor_calibrate_autograd(const struct tensor_autograd_sample *sample) {
    if (!tensor_check(sample->bare) || !tensor_check(sample->leaf) || !tensor_check(sample->result)) return false;
    const uint64_t *bare = implementation_of(sample->bare);
    const uint64_t *leaf = autograd_of(sample->leaf), *result = autograd_of(sample->result);
    if (!layout.has_type || type_of(bare) != TORCH_FLOAT64 || autograd_of(sample->bare) || !leaf || !result ||
        !find_word(leaf, AUTOGRAD_WORDS, (uintptr_t)bare, &autograd.gradient) ||
        !find_word(result, AUTOGRAD_WORDS, (uintptr_t)sample->grad_fn, &autograd.grad_fn) || leaf[autograd.grad_fn])
        return false;
    autograd.no_gradient = result[autograd.gradient];
    autograd.tensor_type = Py_TYPE(sample->bare);
    autograd.parameter_type = Py_TYPE(sample->leaf);
    return true;
}

bool tensor_is_plain(PyObject *object) {
    return Py_IS_TYPE(object, autograd.tensor_type) || Py_IS_TYPE(object, autograd.parameter_type);
}

bool tensor_check(PyObject *object) {
    return tensor_is_plain(object) || (layout.base && PyObject_TypeCheck(object, layout.base));
}

static bool find_device(const struct torch_data *data, uint8_t *device) {
    *device = DEVICE_CPU;
    if (data->device_type == TORCH_CPU) return true;
    if (data->device_type == TORCH_META) return false;
    if (data->device_type != TORCH_CUDA || data->device_index + DEVICE_FIRST_CUDA >= DEVICE_PINNED) {
        recorder_warn(FACT_WARNING_PREFIX "device", "tensors on devices other than cpu and cuda are not recorded");
        return false;
    }
    if (data->device_index < 0) return false;
    *device = (uint8_t)(data->device_index + DEVICE_FIRST_CUDA);
    if (!blocks_heard_from(*device))
        recorder_warn(FACT_INEXACT_PREFIX "cuda_silent",
                      "there are CUDA tensors that PyTorch's allocator did not report, and they are not recorded: they "
                      "come from a pluggable allocator, from another library or process, or from ROCm");
    return true;
}

const uint64_t *tensor_offset_word(uint64_t tensor) { return words_at(tensor) + layout.first; }

bool tensor_locate_implementation(uint64_t tensor, struct tensor_place *place) {
    const uint64_t *implementation = words_at(tensor);
    const uint64_t *storage = implementation ? words_at(implementation[layout.storage]) : NULL;
    if (!storage) return false;
    const struct torch_data *data = (const struct torch_data *)&storage[layout.data];
    *place = (struct tensor_place){.address = data->address,
                                   .storage_size = data->size,
                                   .storage = implementation[layout.storage],
                                   .first = implementation[layout.first],
                                   .count = implementation[layout.first + 1],
                                   .is_from_cpu_allocator = data->owner[layout.deleter] == layout.cpu_deleter};
    if (type_of(implementation) < TORCH_TYPES) place->element_size = element_sizes[type_of(implementation)];
    return data->address && find_device(data, &place->device);
}

bool tensor_locate(PyObject *tensor, struct tensor_place *place) {
    return tensor_locate_implementation(tensor_implementation(tensor), place);
}

static bool can_peek(PyObject *tensor) { return tensor_is_plain(tensor) && implementation_of(tensor); }

/* With no grad_fn of its own, a view may still have its base's. */
bool tensor_peek_graph(PyObject *tensor, uint16_t *flags) {
    if (!can_peek(tensor)) return false;
    const uint64_t *state = autograd_of(tensor);
    if (state && state[autograd.grad_fn]) *flags |= TENSOR_REQUIRES_GRAD | TENSOR_HAS_GRAPH;
    return !state || state[autograd.grad_fn];
}

bool tensor_peek_gradient(PyObject *tensor, struct tensor_place *place) {
    if (!can_peek(tensor)) return false;
    const uint64_t *state = autograd_of(tensor);
    *place = (struct tensor_place){0};
    if (!state || state[autograd.grad_fn] || state[autograd.gradient] == autograd.no_gradient) return true;
    return tensor_locate_implementation(state[autograd.gradient], place) && place->element_size;
}

uint64_t tensor_element_size(PyObject *tensor) {
    GUARD_NAME(element_size, "element_size");
    PyObject *answer = PyObject_CallMethodNoArgs(tensor, element_size);
    long size = answer ? PyLong_AsLong(answer) : 0;
    Py_XDECREF(answer);
    if (size <= 0) return 0;
    unsigned type = can_peek(tensor) ? type_of(implementation_of(tensor)) : TORCH_TYPES;
    if (type < TORCH_TYPES && size <= UINT8_MAX) element_sizes[type] = (uint8_t)size;
    return (uint64_t)size;
}

static void append(char *text, size_t room, const char *more) { strncat(text, more, room - strlen(text) - 1); }

static bool append_type(PyObject *tensor, char *text, size_t room) {
    GUARD_NAME(dtype, "dtype");
    PyObject *type = PyObject_GetAttr(tensor, dtype), *printed = type ? PyObject_Str(type) : NULL;
    const char *name = printed ? PyUnicode_AsUTF8(printed) : NULL, *dot = name ? strchr(name, '.') : NULL;
    if (name) append(text, room, dot ? dot + 1 : name);
    Py_XDECREF(printed);
    Py_XDECREF(type);
    return name;
}

bool tensor_describe(PyObject *tensor, char *text, size_t room) {
    GUARD_NAME(shape_name, "shape");
    if (!append_type(tensor, text, room)) return false;
    if (guard_is_being_traced()) return true;
    PyObject *shape = PyObject_GetAttr(tensor, shape_name);
    if (!shape) return guard_ignore(); /* a nested tensor has none */
    append(text, room, "[");
    for (Py_ssize_t i = 0; PyTuple_Check(shape) && i < PyTuple_GET_SIZE(shape); i++) {
        char number[24] = "?";
        PyObject *length = PyTuple_GET_ITEM(shape, i);
        if (PyLong_CheckExact(length)) snprintf(number, sizeof number, "%lld", PyLong_AsLongLong(length));
        if (i) append(text, room, ",");
        append(text, room, number);
    }
    append(text, room, "]");
    Py_DECREF(shape);
    return true;
}

static PyObject *sparse_parts(PyObject *tensor) {
    GUARD_NAME(is_sparse, "is_sparse");
    PyObject *answer = PyObject_GetAttr(tensor, is_sparse);
    if (!answer) return NULL;
    Py_DECREF(answer);
    if (answer != Py_True) return PyList_New(0);
    PyObject *indices = PyObject_CallMethod(tensor, "_indices", NULL);
    PyObject *values = indices ? PyObject_CallMethod(tensor, "_values", NULL) : NULL;
    return Py_BuildValue("[NN]", indices, values);
}

static PyObject *attributes_named(PyObject *tensor, PyObject *names) {
    PyObject *parts = PySequence_List(names);
    for (Py_ssize_t i = 0; parts && i < PyList_GET_SIZE(parts); i++) {
        PyObject *part = PyObject_GetAttr(tensor, PyList_GET_ITEM(parts, i));
        if (part)
            PyList_SetItem(parts, i, part);
        else
            Py_CLEAR(parts);
    }
    return parts;
}

PyObject *tensor_inner(PyObject *tensor) {
    GUARD_NAME(flatten_name, "__tensor_flatten__");
    GUARD_NAME(local_name, "_local_tensor");
    PyObject *flatten = _PyType_Lookup(Py_TYPE(tensor), flatten_name);
    if (!flatten) return sparse_parts(tensor);
    if (_PyType_Lookup(Py_TYPE(tensor), local_name)) return Py_BuildValue("[N]", PyObject_GetAttr(tensor, local_name));
    PyObject *flat = guard_call(flatten, &tensor, 1);
    if (!flat) return NULL;
    bool has_names = PyTuple_Check(flat) && PyTuple_GET_SIZE(flat);
    PyObject *parts = has_names ? attributes_named(tensor, PyTuple_GET_ITEM(flat, 0)) : PyList_New(0);
    Py_DECREF(flat);
    return parts;
}
