#include "capture/agent/python/operands.h"

#include "capture/agent/core/heat.h"
#include "capture/agent/core/names.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/python/graphs.h"
#include "capture/agent/python/wrappers.h"

enum { MOST_DEPTH = 6, MOST_SEEN = 4096, SHAPE_BYTES = 128 };

static PyObject *symbolic;

void operands_install(PyObject *symbolic_types) { Py_XSETREF(symbolic, Py_NewRef(symbolic_types)); }

void operands_begin(struct operands *operands) {
    operands->count = operands->seen = operands->values = 0;
    operands->are_symbolic = false;
}

static bool is_symbolic(PyObject *value) {
    for (Py_ssize_t i = 0; symbolic && i < PyTuple_GET_SIZE(symbolic); i++)
        if (PyObject_TypeCheck(value, (PyTypeObject *)PyTuple_GET_ITEM(symbolic, i))) return true;
    return false;
}

static void add_tensor(struct operands *operands, PyObject *tensor, int depth) {
    if (operands->count == OPERANDS_MOST) return;
    operands->is_positional[operands->count] = depth == 1 && !operands->values;
    operands->tensors[operands->count++] = Py_NewRef(tensor);
}

WARM static void gather(struct operands *operands, PyObject *value, int depth);

static void gather_slots(struct operands *operands, PyObject *value, PyObject *fields, int depth) {
    PyObject *name;
    for (Py_ssize_t position = 0; PyDict_Next(fields, &position, &name, NULL);) {
        PyObject *slot = _PyType_Lookup(Py_TYPE(value), name);
        if (!slot || !Py_IS_TYPE(slot, &PyMemberDescr_Type)) continue;
        PyObject *field = PyMemberDescr_Type.tp_descr_get(slot, value, NULL);
        if (field)
            gather(operands, field, depth + 1);
        else
            PyErr_Clear();
        Py_XDECREF(field);
    }
}

/* Mappings that are no dict, such as a tokenizer's output, keep one as an attribute. */
COLD static void gather_attributes(struct operands *operands, PyObject *value, int depth) {
    GUARD_NAME(fields_name, "__dataclass_fields__");
    PyObject *fields = _PyType_Lookup(Py_TYPE(value), fields_name);
    if (!fields && !PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_MAPPING)) return;
    if (fields && PyDict_Check(fields)) gather_slots(operands, value, fields, depth);
    PyObject *attributes = PyObject_GenericGetDict(value, NULL);
    if (attributes)
        gather(operands, attributes, depth);
    else
        PyErr_Clear();
    Py_XDECREF(attributes);
}

WARM static void gather(struct operands *operands, PyObject *value, int depth) {
    if (depth > MOST_DEPTH || operands->seen++ > MOST_SEEN) return;
    if (tensor_is_plain(value)) {
        add_tensor(operands, value, depth);
    } else if (PyTuple_Check(value) || PyList_Check(value)) {
        for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(value) && operands->seen <= MOST_SEEN; i++)
            gather(operands, PySequence_Fast_GET_ITEM(value, i), depth + 1);
    } else if (PyDict_Check(value)) {
        PyObject *item;
        for (Py_ssize_t position = 0; operands->seen <= MOST_SEEN && PyDict_Next(value, &position, NULL, &item);)
            gather(operands, item, depth + 1);
    } else if (!PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_HEAPTYPE)) {
        return;
    } else if (is_symbolic(value)) {
        operands->are_symbolic = true;
    } else if (tensor_check(value)) {
        add_tensor(operands, value, depth);
    } else {
        gather_attributes(operands, value, depth);
    }
}

void operands_gather(struct operands *operands, PyObject *value) {
    gather(operands, value, 0);
    operands->values++;
}

WARM static bool ask_for_graph_flags(PyObject *tensor, uint16_t *flags) {
    GUARD_NAME(requires_grad, "requires_grad");
    GUARD_NAME(is_leaf, "is_leaf");
    PyObject *answer = PyObject_GetAttr(tensor, requires_grad);
    Py_XDECREF(answer);
    if (answer != Py_True) return answer;
    answer = PyObject_GetAttr(tensor, is_leaf);
    Py_XDECREF(answer);
    *flags |= TENSOR_REQUIRES_GRAD | (answer == Py_False ? TENSOR_HAS_GRAPH : 0);
    return answer || guard_ignore(); /* it raises for a view that was made under no_grad and then changed in place */
}

static void put_at(struct event *event, const struct tensor_place *place) {
    event->device = place->device;
    event->address = place->address;
    recorder_put(event);
}

COLD static bool record_storage(PyObject *tensor, struct event event, bool with_shape, int depth) {
    struct tensor_place place;
    if (!tensor_locate(tensor, &place)) {
        PyObject *parts = depth < MOST_DEPTH ? wrappers_parts(tensor) : PyList_New(0);
        bool fine = parts || guard_ignore();
        for (Py_ssize_t i = 0; parts && fine && i < PyList_GET_SIZE(parts); i++)
            if (tensor_check(PyList_GET_ITEM(parts, i)))
                fine = record_storage(PyList_GET_ITEM(parts, i), event, with_shape, depth + 1);
        Py_XDECREF(parts);
        return fine;
    }
    if (with_shape) {
        char shape[SHAPE_BYTES] = "";
        event.size = place.count * place.element_size;
        tensor_describe(&place, shape, sizeof shape);
        event.shape = names_detail(shape, strlen(shape));
    }
    put_at(&event, &place);
    return true;
}

WARM bool operands_record(const struct operands *operands, unsigned kind, bool is_outermost) {
    for (size_t i = 0; i < operands->count; i++) {
        struct event event = {.kind = (uint8_t)kind};
        if (kind == EVENT_CALL_INPUT && !operands->is_positional[i]) event.flags = TENSOR_KEYWORD;
        PyObject *tensor = operands->tensors[i];
        struct tensor_place place;
        if (!tensor_peek_graph(tensor, &event.flags) && !ask_for_graph_flags(tensor, &event.flags)) return false;
        if (!is_outermost && tensor_locate(tensor, &place))
            put_at(&event, &place);
        else if (!record_storage(tensor, event, is_outermost, 0))
            return false;
        if (is_outermost && kind == EVENT_CALL_OUTPUT && event.flags & TENSOR_HAS_GRAPH && !graphs_watch(tensor))
            return false;
    }
    return true;
}

void operands_end(struct operands *operands) {
    while (operands->count) Py_DECREF(operands->tensors[--operands->count]);
}
