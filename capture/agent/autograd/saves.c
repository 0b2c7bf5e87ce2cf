#include "capture/agent/autograd/saves.h"

#include "capture/agent/torch/tensor.h"

#include "capture/agent/autograd/holders.h"
#include "capture/agent/core/given_roles.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/stack.h"
#include "capture/agent/torch/symbols.h"

/* It goes on for these iterations and these saves at least, and never beyond the last. */
enum { LEAST_ITERATIONS = 3, LEAST_SAVES = 5000, MOST_SAVES = 200000 };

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

static uint16_t layout_flags(const struct tensor_shape *shape, uint64_t count) {
    uint64_t span = 1;
    for (size_t i = 0; i < shape->dimensions; i++) span += (uint64_t)((shape->sizes[i] - 1) * shape->strides[i]);
    bool repeats_rows = shape->dimensions && shape->sizes[0] > 1 && !shape->strides[0];
    return (span != count ? SAVED_SCATTERED : 0) | (repeats_rows ? SAVED_BROADCAST : 0);
}

/* As attention's kernels want a mask or bias. Returns the bytes of a row that needs the padding, or else 0. */
static uint64_t padded_row(const struct tensor_shape *shape, uint64_t element) {
    if (shape->dimensions != 4 || shape->strides[3] != 1) return 0;
    uint64_t row = (uint64_t)shape->sizes[3] * element;
    uint64_t stride = (uint64_t)shape->strides[2] * element;
    return row % SAVED_ALIGNMENT && stride > row && stride % SAVED_ALIGNMENT == 0 ? row : 0;
}

/* The Python number in `x * 2` is saved as a tensor, which checkpointing and offloading leave alone. */
static bool may_be_number(const struct tensor_shape *shape, unsigned device) {
    unsigned type = shape->dtype;
    return !shape->dimensions && device == DEVICE_CPU &&
           (type == DTYPE_INT64 || type == DTYPE_FLOAT64 || type == DTYPE_COMPLEX128 || type == DTYPE_BOOL);
}

static bool describe(uint64_t tensor, struct event *event, struct tensor_place *place) {
    if (!tensor_locate_implementation(tensor, place) || !place->count) return false;
    struct tensor_shape shape = tensor_shape(place);
    event->device = place->device;
    event->address = place->address;
    event->size = place->count * place->element_size;
    event->saved.row = padded_row(&shape, place->element_size);
    event->flags = layout_flags(&shape, place->count) | (event->saved.row ? SAVED_PADDED : 0);
    return !may_be_number(&shape, place->device);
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
    holders_check();
    real_unpack(result, saved, node);
    struct event event = {.kind = EVENT_UNPACK};
    struct tensor_place place;
    if (!describe(*result, &event, &place)) return result;
    holders_drop(place.device, place.address);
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

static bool set_hook(struct symbol symbol, void *hook, void *original, bool placed) {
    if (!placed) memcpy(&hook, original, sizeof hook);
    return rebind(symbol, hook, original);
}

/* Returns whether all are now as asked. */
static bool set_hooks(bool placed) {
    return set_hook(SYMBOL_SAVE(IN_TORCH), hook_save, &real_save, placed) &&
           set_hook(SYMBOL_SAVE(IN_TORCH_PYTHON), hook_save, &real_save, placed) &&
           set_hook(SYMBOL_UNPACK(IN_TORCH), hook_unpack, &real_unpack, placed) &&
           set_hook(SYMBOL_UNPACK(IN_TORCH_PYTHON), hook_unpack, &real_unpack, placed) &&
           set_hook(SYMBOL_RELEASE_SAVED, hook_release, &real_release, placed) &&
           set_hook(SYMBOL_IS_NESTED, hook_is_nested, &real_is_nested, placed);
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

void saves_install(void) {
#ifdef __x86_64__
    is_view = rebind_lookup(SYMBOL_IS_VIEW);
    base_of = rebind_lookup(SYMBOL_VIEW_BASE);
#endif /* Elsewhere, unpack() returns its tensor through a register that C cannot name. */
    is_installed = is_view && base_of && tensor_object_word();
    saves_begin();
}
