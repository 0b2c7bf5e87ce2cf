#include "capture/agent/autograd/saves.h"

#include "capture/agent/autograd/holders.h"
#include "capture/agent/core/given_roles.h"
#include "capture/agent/core/rebind.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/stack.h"
#include "capture/agent/torch/tensor.h"
#include "formats/base/memory.h"

#define ENGINE "libtorch_cpu.so"
#define SAVED_VARIABLE "5torch8autograd13SavedVariable"

/* It goes on for these iterations and these saves at least, and never beyond the last. */
enum { LEAST_ITERATIONS = 3, LEAST_SAVES = 5000, MOST_SAVES = 200000 };

/* In c10::TensorImpl, counted from its storage offset. Up to 5 sizes and strides are inline, and more are behind a
 * pointer that stands in their place. */
enum { OBJECT_WORD = -12, DIMENSIONS_WORD = -11, SIZES_WORD = -10, INLINE_DIMENSIONS = 5, TYPE_WORD = 2 };
enum { TYPE_LONG = 4, TYPE_DOUBLE = 7, TYPE_COMPLEX_DOUBLE = 10, TYPE_BOOL = 11, TYPE_BFLOAT16 = 15 };

struct geometry {
    const int64_t *sizes, *strides;
    size_t dimensions;
    uint16_t type; /* c10::ScalarType, whose numbers are part of PyTorch's file formats */
};

/* An at::Tensor is a pointer to its c10::TensorImpl, and is the first member of a SavedVariable. */
static void (*real_save)(uint64_t *saved, const uint64_t *tensor, bool is_output, bool is_in_place);
static uint64_t *(*real_unpack)(uint64_t *result, const void *saved, void *node);
static void (*real_release)(void *saved);
static bool (*real_is_nested)(const void *metadata);
static bool (*is_view)(const uint64_t *tensor);
static const uint64_t *(*base_of)(const uint64_t *tensor);

static bool is_installed, are_placed;
static atomic_bool is_wanted;
static atomic_uint save_count, iteration_count;
static _Thread_local enum { NODE_IDLE, NODE_UNPACKED, NODE_RETURNED } node_state;

static bool is_on(void) { return atomic_load_explicit(&is_wanted, memory_order_relaxed) && recorder_is_on(); }

static void stop(void) {
    is_wanted = false;
    holders_forget();
}

static struct geometry geometry_of(uint64_t tensor) {
    const uint64_t *words = tensor_offset_word(tensor);
    struct geometry geometry = {.dimensions = words[DIMENSIONS_WORD], .type = (uint16_t)words[TYPE_WORD]};
    bool is_inline = geometry.dimensions <= INLINE_DIMENSIONS;
    geometry.sizes = is_inline ? (const int64_t *)&words[SIZES_WORD] : (const int64_t *)(uintptr_t)words[SIZES_WORD];
    geometry.strides = geometry.sizes + (is_inline ? INLINE_DIMENSIONS : geometry.dimensions);
    return geometry;
}

static uint64_t element_size(unsigned type) {
    static const uint8_t sizes[] = {1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2, [22] = 2, [27] = 2, 4, 8};
    return type < COUNT_OF(sizes) && sizes[type] ? sizes[type] : 1;
}

static uint16_t layout_flags(const struct geometry *geometry, uint64_t count) {
    uint64_t span = 1;
    for (size_t i = 0; i < geometry->dimensions; i++)
        span += (uint64_t)((geometry->sizes[i] - 1) * geometry->strides[i]);
    bool repeats_rows = geometry->dimensions && geometry->sizes[0] > 1 && !geometry->strides[0];
    return (span != count ? SAVED_SCATTERED : 0) | (repeats_rows ? SAVED_BROADCAST : 0);
}

/* As attention's kernels want a mask or bias. Returns the bytes of a row that needs the padding, or else 0. */
static uint64_t padded_row(const struct geometry *geometry) {
    if (geometry->dimensions != 4 || geometry->strides[3] != 1) return 0;
    uint64_t element = element_size(geometry->type), row = (uint64_t)geometry->sizes[3] * element;
    uint64_t stride = (uint64_t)geometry->strides[2] * element;
    return row % SAVED_ALIGNMENT && stride > row && stride % SAVED_ALIGNMENT == 0 ? row : 0;
}

/* The Python number in `x * 2` is saved as a tensor, which checkpointing and offloading leave alone. */
static bool may_be_number(const struct geometry *geometry, unsigned device) {
    unsigned type = geometry->type;
    return !geometry->dimensions && device == DEVICE_CPU &&
           (type == TYPE_LONG || type == TYPE_DOUBLE || type == TYPE_COMPLEX_DOUBLE || type == TYPE_BOOL);
}

static bool describe(uint64_t tensor, struct event *event, struct tensor_place *place) {
    if (!tensor_locate_implementation(tensor, place) || !place->count) return false;
    struct geometry geometry = geometry_of(tensor);
    event->device = place->device;
    event->address = place->address;
    event->size = place->count * element_size(geometry.type);
    event->saved.row = padded_row(&geometry);
    event->flags = layout_flags(&geometry, place->count) | (event->saved.row ? SAVED_PADDED : 0);
    return !may_be_number(&geometry, place->device);
}

static void hook_save(uint64_t *saved, const uint64_t *tensor, bool is_output, bool is_in_place) {
    struct event event = {.kind = EVENT_SAVE};
    struct tensor_place place;
    bool is_noted = is_on() && describe(*tensor, &event, &place);
    if (is_noted) {
        event.stack = stack_current();
        recorder_put(&event);
    }
    real_save(saved, tensor, is_output, is_in_place);
    if (!is_noted) return;
    /* Under saved-tensor hooks autograd keeps an undefined tensor, which is_view() throws for. A block with a role is
     * its module's to the end. */
    if (tensor_locate_implementation(*saved, &place) &&
        !given_roles_find(place.device, place.address, &(struct given_role){0, place.storage_size}))
        holders_watch(place.device, place.address,
                      (struct saved_tensor){*saved, is_view(saved) ? *base_of(saved) : 0, place.storage});
    if (++save_count >= MOST_SAVES) stop();
}

static uint64_t *hook_unpack(uint64_t *result, const void *saved, void *node) {
    if (!is_on()) return real_unpack(result, saved, node);
    if (holders_are_watched()) holders_check();
    real_unpack(result, saved, node);
    struct event event = {.kind = EVENT_UNPACK};
    struct tensor_place place;
    if (!describe(*result, &event, &place)) return result;
    if (holders_are_watched()) holders_drop(place.device, place.address);
    event.stack = stack_current();
    recorder_put(&event);
    node_state = NODE_UNPACKED;
    return result;
}

static void note_return(void) {
    if (node_state != NODE_UNPACKED) return;
    recorder_put(&(struct event){.kind = EVENT_NODE_RETURN});
    node_state = NODE_RETURNED;
}

/* The engine asks this first of all, when it checks the gradients that a node has returned. */
static bool hook_is_nested(const void *metadata) {
    if (is_on()) note_return();
    return real_is_nested(metadata);
}

static void hook_release(void *saved) {
    if (is_on() && node_state != NODE_IDLE) {
        note_return();
        recorder_put(&(struct event){.kind = EVENT_NODE_RELEASE});
        node_state = NODE_IDLE;
    }
    real_release(saved);
}

static bool is_layout_known(PyObject *sample) {
    uint64_t tensor = tensor_implementation(sample);
    const uint64_t *words = tensor_offset_word(tensor);
    if (words[DIMENSIONS_WORD] != 2 || (words[OBJECT_WORD] & ~1ULL) != (uintptr_t)sample) return false;
    struct geometry geometry = geometry_of(tensor);
    holders_install((size_t)(words + OBJECT_WORD - (const uint64_t *)(uintptr_t)tensor));
    return geometry.type == TYPE_BFLOAT16 && geometry.sizes[1] == 5 && geometry.strides[0] == 7;
}

static const struct {
    struct rebinding rebinding;
    bool in_python; /* libtorch_python has the calls that a torch.autograd.Function makes */
} hooks[] = {
    {{"_ZN" SAVED_VARIABLE "C1ERKN2at6TensorEbb", hook_save, &real_save}, true},
    {{"_ZN" SAVED_VARIABLE "10reset_dataEv", hook_release, &real_release}},
    {{"_ZNK5torch8autograd13InputMetadata20is_cpp_nested_tensorEv", hook_is_nested, &real_is_nested}},
    /* Each release has one of these two. */
    {{"_ZNK" SAVED_VARIABLE "6unpackESt10shared_ptrINS0_4NodeEE", hook_unpack, &real_unpack}, true},
    {{"_ZNK" SAVED_VARIABLE "6unpackEN3c1013intrusive_ptrINS0_4NodeENS2_6detail"
      "34intrusive_target_default_null_typeIS4_EEEE",
      hook_unpack, &real_unpack},
     true},
};

/* Returns whether all that are needed are now as asked. */
static bool set_hooks(bool placed) {
    size_t done = 0;
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        struct rebinding rebinding = hooks[i].rebinding;
        if (!placed) memcpy(&rebinding.replacement, rebinding.original, sizeof rebinding.replacement);
        done += rebind(ENGINE, &rebinding) && (!hooks[i].in_python || rebind("libtorch_python.so", &rebinding));
    }
    return done == COUNT_OF(hooks) - 1;
}

void saves_begin(void) {
    stop();
    save_count = iteration_count = 0;
    is_wanted = are_placed = is_installed && (are_placed || set_hooks(true));
}

void saves_count_iteration(void) {
    if (is_wanted && ++iteration_count >= LEAST_ITERATIONS && save_count >= LEAST_SAVES) stop();
    if (are_placed && !is_wanted) {
        set_hooks(false);
        are_placed = false;
    }
}

bool saves_install(PyObject *sample) {
#ifdef __x86_64__
    is_view = rebind_lookup(ENGINE, "_ZNK2at10TensorBase7is_viewEv");
    base_of = rebind_lookup(ENGINE, "_ZNK2at10TensorBase5_baseEv");
#endif /* Elsewhere, unpack() returns its tensor through a register that C cannot name. */
    is_installed = is_view && base_of && tensor_check(sample) && is_layout_known(sample);
    saves_begin();
    return is_wanted;
}
