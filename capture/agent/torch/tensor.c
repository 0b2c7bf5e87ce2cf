#include "capture/agent/torch/tensor.h"

#include "capture/agent/core/blocks.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/torch/objects.h"
#include "formats/event/facts.h"

enum { TORCH_CPU = 0, TORCH_CUDA = 1, TORCH_META = 9 };
/* How far it is safe, and needed, to look. */
enum { HEADER_WORDS = 5, IMPLEMENTATION_WORDS = 22, AUTOGRAD_WORDS = 10 };
/* In c10::TensorImpl, counted from its storage offset. Up to 5 sizes and strides are inline, and more are behind a
 * pointer that stands in their place. */
enum { OBJECT_WORD = -12, DIMENSIONS_WORD = -11, SIZES_WORD = -10, COUNT_WORD = 1, DTYPE_WORD = 2 };
enum { INLINE_DIMENSIONS = 5, SAMPLE_FIRST = 313 };

/* c10::DataPtr and the size that follows it in c10::StorageImpl. */
struct torch_data {
    uint64_t address, owner[2]; /* a deleter and its argument, in the order that the C++ library likes */
    struct torch_device device;
    uint64_t size;
};

static struct {
    PyTypeObject *base;
    size_t implementation, storage, first, object, data, deleter; /* indices of words */
    uint64_t cpu_deleter;
} layout;

/* Of torch::autograd::AutogradMeta. All is 0 unless it was found as expected. */
static struct {
    PyTypeObject *tensor_type, *parameter_type;
    size_t gradient, grad_fn; /* indices of words */
    uint64_t no_gradient;
} autograd;

/* By c10::ScalarType, as Python has told them. */
static uint8_t dtype_sizes[UINT8_MAX + 1];
static char dtype_names[UINT8_MAX + 1][24];

static const uint64_t *words_at(uint64_t address) { return (const uint64_t *)(uintptr_t)address; }

static uint64_t implementation_of(PyObject *tensor) { return ((const uint64_t *)tensor)[layout.implementation]; }
static uint8_t dtype_of(uint64_t implementation) {
    return (uint8_t)words_at(implementation)[layout.first + DTYPE_WORD];
}

/* Autograd's part follows the storage. */
static const uint64_t *autograd_of(PyObject *tensor) {
    return words_at(words_at(implementation_of(tensor))[layout.storage + 1]);
}

static bool find_word(const uint64_t *words, size_t count, uint64_t wanted, size_t *index) {
    for (*index = 0; *index < count; ++*index)
        if (words[*index] == wanted) return true;
    return false;
}

/* The Python objects of a dtype and of a node both have what they stand for straight after their header. */
void tensor_define_dtype(PyObject *dtype, const char *name, uint8_t size) {
    uint8_t number = *(const uint8_t *)(dtype + 1);
    dtype_sizes[number] = size;
    snprintf(dtype_names[number], sizeof *dtype_names, "%s", name);
}

const void *tensor_node_of(PyObject *grad_fn) {
    return (size_t)Py_TYPE(grad_fn)->tp_basicsize > sizeof *grad_fn ? *(const void **)(grad_fn + 1) : NULL;
}

static bool has_samples_shape(uint64_t implementation) {
    if (layout.first < -OBJECT_WORD || words_at(implementation)[layout.first + DIMENSIONS_WORD] != 2) return false;
    struct tensor_shape shape = tensor_shape(&(struct tensor_place){.implementation = implementation});
    return shape.dtype == DTYPE_BFLOAT16 && dtype_sizes[shape.dtype] == 2 && shape.sizes[1] == 5 &&
           shape.strides[0] == 7;
}

bool tensor_calibrate(PyTypeObject *base, const struct tensor_sample *sample) {
    const uint64_t *implementation = words_at(sample->implementation), *storage = words_at(sample->storage);
    size_t object_words = (size_t)base->tp_basicsize / sizeof(uint64_t);
    if (!find_word((const uint64_t *)sample->tensor, object_words, sample->implementation, &layout.implementation) ||
        !find_word(implementation, HEADER_WORDS, sample->storage, &layout.storage) ||
        !find_word(implementation, IMPLEMENTATION_WORDS, SAMPLE_FIRST, &layout.first) ||
        implementation[layout.first + COUNT_WORD] != 3 * 5 || !has_samples_shape(sample->implementation) ||
        !find_word(storage, HEADER_WORDS, sample->address, &layout.data))
        return false;
    const struct torch_data *data = (const struct torch_data *)&storage[layout.data];
    if (data->device.type != TORCH_CPU || data->size != sample->storage_size) return false;
    layout.deleter = data->owner[0] == data->address;
    layout.cpu_deleter = data->owner[layout.deleter];
    if ((implementation[layout.first + OBJECT_WORD] & ~1ULL) == (uintptr_t)sample->tensor)
        layout.object = layout.first + OBJECT_WORD;
    layout.base = base;
    return true;
}

void tensor_calibrate_autograd(const struct tensor_autograd_sample *sample) {
    if (!tensor_check(sample->bare) || !tensor_check(sample->leaf) || !tensor_check(sample->result)) return;
    uint64_t bare = implementation_of(sample->bare), node = (uintptr_t)tensor_node_of(sample->grad_fn);
    const uint64_t *leaf = autograd_of(sample->leaf), *result = autograd_of(sample->result);
    if (!node || autograd_of(sample->bare) || !leaf || !result ||
        !find_word(leaf, AUTOGRAD_WORDS, bare, &autograd.gradient) ||
        !find_word(result, AUTOGRAD_WORDS, node, &autograd.grad_fn) || leaf[autograd.grad_fn])
        return;
    autograd.no_gradient = result[autograd.gradient];
    autograd.tensor_type = Py_TYPE(sample->bare);
    autograd.parameter_type = Py_TYPE(sample->leaf);
}

bool tensor_is_plain(PyObject *object) {
    return Py_IS_TYPE(object, autograd.tensor_type) || Py_IS_TYPE(object, autograd.parameter_type);
}

bool tensor_check(PyObject *object) {
    return tensor_is_plain(object) || (layout.base && PyObject_TypeCheck(object, layout.base));
}

static bool find_device(const struct torch_data *data, uint8_t *device) {
    *device = DEVICE_CPU;
    if (data->device.type == TORCH_CPU) return true;
    if (data->device.type == TORCH_META) return false;
    if (data->device.type != TORCH_CUDA || data->device.index + DEVICE_FIRST_CUDA >= DEVICE_PINNED) {
        recorder_warn(FACT_WARNING_PREFIX "device", "tensors on devices other than cpu and cuda are not recorded");
        return false;
    }
    if (data->device.index < 0) return false;
    *device = (uint8_t)(data->device.index + DEVICE_FIRST_CUDA);
    if (!blocks_heard_from(*device))
        recorder_warn(FACT_INEXACT_PREFIX "cuda_silent",
                      "there are CUDA tensors that PyTorch's allocator did not report, and they are not recorded: they "
                      "come from a pluggable allocator, from another library or process, or from ROCm");
    return true;
}

size_t tensor_object_word(void) { return layout.object; }

bool tensor_locate_implementation(uint64_t tensor, struct tensor_place *place) {
    const uint64_t *implementation = words_at(tensor);
    const uint64_t *storage = implementation ? words_at(implementation[layout.storage]) : NULL;
    if (!storage) return false;
    const struct torch_data *data = (const struct torch_data *)&storage[layout.data];
    *place = (struct tensor_place){.address = data->address,
                                   .storage_size = data->size,
                                   .implementation = tensor,
                                   .storage = implementation[layout.storage],
                                   .first = implementation[layout.first],
                                   .count = implementation[layout.first + COUNT_WORD],
                                   .element_size = dtype_sizes[dtype_of(tensor)],
                                   .is_from_cpu_allocator = data->owner[layout.deleter] == layout.cpu_deleter};
    return data->address && find_device(data, &place->device);
}

bool tensor_locate(PyObject *tensor, struct tensor_place *place) {
    return tensor_locate_implementation(implementation_of(tensor), place);
}

struct tensor_shape tensor_shape(const struct tensor_place *place) {
    const uint64_t *words = words_at(place->implementation) + layout.first;
    struct tensor_shape shape = {.dimensions = words[DIMENSIONS_WORD], .dtype = dtype_of(place->implementation)};
    bool is_inline = shape.dimensions <= INLINE_DIMENSIONS;
    shape.sizes = (const int64_t *)(is_inline ? &words[SIZES_WORD] : words_at(words[SIZES_WORD]));
    shape.strides = shape.sizes + (is_inline ? INLINE_DIMENSIONS : shape.dimensions);
    return shape;
}

void tensor_describe(const struct tensor_place *place, char *text, size_t room) {
    struct tensor_shape shape = tensor_shape(place);
    size_t used = strlen(text);
    used += (size_t)snprintf(text + used, room - used, "%s", dtype_names[shape.dtype]);
    if (!place->count) return; /* a nested tensor, which has no shape, seems to have no elements */
    for (size_t i = 0; i < shape.dimensions && used < room; i++)
        used += (size_t)snprintf(text + used, room - used, "%c%lld", i ? ',' : '[', (long long)shape.sizes[i]);
    if (used < room) snprintf(text + used, room - used, shape.dimensions ? "]" : "[]");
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
    return tensor_locate_implementation(state[autograd.gradient], place);
}
