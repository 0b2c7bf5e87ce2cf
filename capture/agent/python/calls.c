#include "capture/agent/python/calls.h"

#include "capture/agent/allocators/cuda/cuda.h"
#include "capture/agent/autograd/markers.h"
#include "capture/agent/core/heat.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/stack.h"
#include "capture/agent/core/table.h"
#include "capture/agent/python/graphs.h"
#include "capture/agent/python/operands.h"
#include "capture/agent/python/roles.h"
#include "capture/agent/python/scope.h"
#include "capture/agent/torch/symbols.h"

#include <structmember.h>

static struct {
    PyObject *nodes, *unsettled, *meet;
    Py_ssize_t id_offset, flags_offset; /* of a node's slots */
} tree;

static uint64_t (*next_sequence)(void);
static int (*current_graph_task)(void);
static bool (*grad_is_enabled)(void);
static _Thread_local unsigned open_calls;
static uint64_t outermost_count;

static Py_ssize_t offset_of_slot(PyTypeObject *type, const char *name) {
    PyObject *slot = PyDict_GetItemString(type->tp_dict, name);
    return slot && Py_IS_TYPE(slot, &PyMemberDescr_Type) ? ((PyMemberDescrObject *)slot)->d_member->offset : 0;
}

bool calls_install(PyTypeObject *node_type, PyObject *nodes, PyObject *unsettled, PyObject *meet) {
    tree.id_offset = offset_of_slot(node_type, "id");
    tree.flags_offset = offset_of_slot(node_type, "call_flags");
    if (!tree.id_offset || !tree.flags_offset) return false;
    Py_XSETREF(tree.nodes, Py_NewRef(nodes));
    Py_XSETREF(tree.unsettled, Py_NewRef(unsettled));
    Py_XSETREF(tree.meet, Py_NewRef(meet));
    next_sequence = rebind_lookup(SYMBOL_NEXT_SEQUENCE);
    current_graph_task = rebind_lookup(SYMBOL_GRAPH_TASK);
    grad_is_enabled = rebind_lookup(SYMBOL_GRAD_IS_ENABLED);
    return next_sequence && current_graph_task && grad_is_enabled;
}

static uint32_t number_in(PyObject *node, Py_ssize_t offset) {
    PyObject *value = *(PyObject **)((char *)node + offset);
    return value ? (uint32_t)PyLong_AsUnsignedLongMask(value) : 0;
}

static uint32_t id_of(PyObject *node) { return number_in(node, tree.id_offset); }

/* Fills in the module and its flags, if it has an id. */
static bool look_up(PyObject *module, struct event *event) {
    PyObject *key = PyLong_FromVoidPtr(module), *node = key ? PyDict_GetItemWithError(tree.nodes, key) : NULL;
    Py_XDECREF(key);
    if (node && (event->module = id_of(node))) event->flags = (uint16_t)number_in(node, tree.flags_offset);
    return !PyErr_Occurred();
}

static bool identify(PyObject *module, bool must_meet, struct event *event) {
    if (!must_meet && !look_up(module, event)) return false;
    if (event->module) return true;
    PyObject *answer = guard_call(tree.meet, &module, 1);
    Py_XDECREF(answer);
    return answer && look_up(module, event);
}

bool calls_module_id(PyObject *module, uint32_t *id) {
    struct event event = {0};
    bool fine = module == Py_None || !tree.nodes || identify(module, false, &event);
    *id = event.module;
    return fine;
}

HOT static bool finish_call(struct hook_scope *scope, PyObject *result) {
    if (!recorder_is_on()) return true;
    struct operands outputs;
    operands_begin(&outputs);
    operands_gather(&outputs, result);
    int reads = guard_hide_reads();
    /* At the exit, as lazy modules make their weights, and offloading hooks fetch them, inside the call. */
    bool fine = operands_record(&outputs, EVENT_CALL_OUTPUT, open_calls == 1) &&
                roles_of_module(scope->subject, scope->module, ROLES_OF_WEIGHTS);
    guard_show_reads(reads);
    operands_end(&outputs);
    return fine || guard_absorb();
}

HOT static bool leave_call(struct hook_scope *scope, PyObject *error) {
    open_calls -= open_calls > 0;
    stack_release(&scope->stack);
    uint64_t sequence = next_sequence();
    markers_note_edge(sequence);
    if (recorder_is_on())
        recorder_put(&(struct event){.kind = EVENT_CALL_EXIT,
                                     .flags = error == Py_None ? 0 : CALL_FAILED,
                                     .module = scope->module,
                                     .call.sequence = sequence});
    return true;
}

static void drop_call(struct hook_scope *scope) { leave_call(scope, NULL); }

/* With no optimizer there is no step to do it in. Twice as long passes each time. */
static void sample_devices_now_and_then(void) {
    outermost_count++;
    if (outermost_count > 1 && !(outermost_count & (outermost_count - 1))) cuda_sample_devices();
}

uint64_t calls_outermost_count(void) { return outermost_count; }

static bool record_entry(struct hook_scope *scope, struct event *event, const struct operands *inputs) {
    GUARD_NAME(training, "training");
    if (grad_is_enabled()) event->flags |= CALL_GRAD_ENABLED;
    if (PyDict_GetItemWithError(scope->subject, training) == Py_True) event->flags |= CALL_TRAINING;
    if (current_graph_task() != -1) event->flags |= CALL_IN_BACKWARD;
    event->call.sequence = next_sequence();
    markers_note_edge(event->call.sequence);
    event->stack = stack_hold(&scope->stack);
    bool is_outermost = !open_calls++;
    if (is_outermost) {
        markers_note_thread();
        graphs_note_held();
        sample_devices_now_and_then();
    }
    recorder_put(event);
    int reads = guard_hide_reads();
    bool fine = operands_record(inputs, EVENT_CALL_INPUT, is_outermost);
    guard_show_reads(reads);
    return fine || guard_absorb();
}

static PyObject *begin_call(PyObject *module, const struct operands *inputs) {
    static const struct scope_actions actions = {finish_call, leave_call, drop_call};
    struct event event = {.kind = EVENT_CALL_ENTER};
    bool must_meet = !recorder_is_on() || (!open_calls && PyDict_GET_SIZE(tree.unsettled));
    if (!identify(module, must_meet, &event)) return guard_absorb() ? scope_idle() : NULL;
    if (!event.module || !recorder_is_on()) return scope_idle();
    PyObject *attributes = PyObject_GenericGetDict(module, NULL);
    struct hook_scope *scope = attributes ? scope_create(&actions) : NULL;
    if (!scope) {
        Py_XDECREF(attributes);
        return NULL;
    }
    scope->module = event.module;
    scope->subject = attributes;
    if (record_entry(scope, &event, inputs)) return (PyObject *)scope;
    Py_DECREF(scope);
    return NULL;
}

HOT PyObject *calls_enter(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    (void)self;
    if (recorder_state == RECORDER_OFF || !count || guard_is_busy() || guard_is_being_traced()) return scope_idle();
    struct operands inputs;
    operands_begin(&inputs);
    for (Py_ssize_t i = 1; i < count; i++) operands_gather(&inputs, arguments[i]);
    PyObject *scope = inputs.are_symbolic ? scope_idle() : begin_call(arguments[0], &inputs);
    operands_end(&inputs);
    return scope;
}

static bool scan_module(PyObject *module, uint32_t id, uint64_t *shape) {
    GUARD_NAME(children_name, "_modules");
    GUARD_NAME(compiled_name, "_compiled_call_impl");
    PyObject *attributes = PyObject_GenericGetDict(module, NULL), *child;
    if (!attributes) return false;
    PyObject *children = PyDict_GetItemWithError(attributes, children_name);
    for (Py_ssize_t position = 0; children && PyDict_Check(children) && PyDict_Next(children, &position, NULL, &child);)
        *shape += table_key(id, (uintptr_t)child);
    if (PyDict_GetItemWithError(attributes, compiled_name)) *shape += map_mix(id);
    bool fine = roles_of_module(attributes, id, ROLES_AND_GRADIENTS);
    Py_DECREF(attributes);
    return fine;
}

bool calls_scan(uint64_t *shape) {
    *shape = 0;
    if (!tree.nodes) return true;
    PyObject *nodes = PyDict_Values(tree.nodes);
    bool fine = nodes;
    for (Py_ssize_t i = 0; fine && i < PyList_GET_SIZE(nodes); i++) {
        uint32_t id = id_of(PyList_GET_ITEM(nodes, i));
        PyObject *module = id ? PyObject_CallNoArgs(PyList_GET_ITEM(nodes, i)) : NULL;
        fine = !PyErr_Occurred() && (!module || module == Py_None || scan_module(module, id, shape));
        Py_XDECREF(module);
    }
    Py_XDECREF(nodes);
    return fine;
}
