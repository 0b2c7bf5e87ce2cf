#include "capture/agent/python/extension.h"

#include "capture/agent/allocators/cuda/cuda.h"
#include "capture/agent/autograd/markers.h"
#include "capture/agent/core/blocks.h"
#include "capture/agent/core/names.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/stack.h"
#include "capture/agent/python/calls.h"
#include "capture/agent/python/roles.h"

#define RETURN_UNLESS_RECORDING()                                                                                      \
    (void)self;                                                                                                        \
    if (!recorder_is_on()) Py_RETURN_NONE

PyObject *extension_outcome(bool fine) { return fine || guard_absorb() ? Py_NewRef(Py_None) : NULL; }

static PyObject *emit(PyObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"kind", "device", "flags", "subject", "address", "size", "values", "stack", NULL};
    RETURN_UNLESS_RECORDING();
    struct event event = {0};
    PyObject *values = NULL;
    int with_stack = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "b|$bHIKKO!p", names, &event.kind, &event.device,
                                     &event.flags, &event.subject, &event.address, &event.size, &PyTuple_Type, &values,
                                     &with_stack))
        return NULL;
    if (values && !PyArg_ParseTuple(values, "|KKK", &event.values[0], &event.values[1], &event.values[2])) return NULL;
    if (event.device >= DEVICE_COUNT) Py_RETURN_NONE;
    if (with_stack) event.stack = stack_current();
    if (event.kind == EVENT_BACKWARD_BEGIN || event.kind == EVENT_BACKWARD_END)
        markers_note_pass(event.kind == EVENT_BACKWARD_BEGIN);
    if (event.kind == EVENT_ALLOCATE)
        blocks_allocated(&event);
    else if (event.kind == EVENT_SEGMENT_ADD)
        cuda_segment_add(&event);
    else
        recorder_put(&event);
    Py_RETURN_NONE;
}

/* A file's name can hold bytes that are no UTF-8. */
static PyObject *encode(PyObject *text) { return PyUnicode_AsEncodedString(text, "utf-8", "replace"); }

static PyObject *string(PyObject *self, PyObject *text) {
    (void)self;
    PyObject *bytes = encode(text);
    if (!bytes) return NULL;
    uint32_t id = recorder_is_on() ? names_string(PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes)) : 0;
    Py_DECREF(bytes);
    return PyLong_FromUnsignedLong(id);
}

static PyObject *put_text(PyObject *arguments, void (*put)(const char *key, const char *text)) {
    const char *key;
    PyObject *text;
    PyObject *bytes = PyArg_ParseTuple(arguments, "sU", &key, &text) ? encode(text) : NULL;
    if (!bytes) return NULL;
    put(key, PyBytes_AS_STRING(bytes));
    Py_DECREF(bytes);
    Py_RETURN_NONE;
}

static PyObject *fact(PyObject *self, PyObject *arguments) {
    RETURN_UNLESS_RECORDING();
    return put_text(arguments, ring_put_fact);
}

static PyObject *warn(PyObject *self, PyObject *arguments) {
    RETURN_UNLESS_RECORDING();
    return put_text(arguments, recorder_warn);
}

static bool fill_field(struct record_field *field, PyObject *item) {
    PyObject *value;
    if (!PyArg_ParseTuple(item, "sO", &field->name, &value)) return false;
    field->type = PyUnicode_Check(value) ? RECORD_TEXT : PyLong_Check(value) ? RECORD_INTEGER : RECORD_NUMBER;
    switch (field->type) {
    case RECORD_TEXT: field->text = PyUnicode_AsUTF8(value); break;
    case RECORD_INTEGER: field->integer = PyLong_AsLongLong(value); break;
    case RECORD_NUMBER: field->number = PyFloat_AsDouble(value); break;
    }
    return !PyErr_Occurred();
}

static PyObject *put_record(PyObject *self, PyObject *arguments) {
    RETURN_UNLESS_RECORDING();
    struct record_field fields[RECORD_MOST_FIELDS];
    struct record record = {.fields = fields};
    PyObject *mapping;
    PyObject *items = PyArg_ParseTuple(arguments, "sO", &record.topic, &mapping) ? PyMapping_Items(mapping) : NULL;
    if (!items) return NULL;
    record.field_count = MINIMUM((size_t)PyList_GET_SIZE(items), RECORD_MOST_FIELDS);
    bool fine = true;
    for (size_t i = 0; fine && i < record.field_count; i++) fine = fill_field(&fields[i], PyList_GET_ITEM(items, i));
    if (fine) ring_put_record(&record);
    Py_DECREF(items);
    return extension_outcome(fine);
}

static PyObject *define_module(PyObject *self, PyObject *arguments) {
    RETURN_UNLESS_RECORDING();
    uint32_t id;
    struct module_definition module;
    if (!PyArg_ParseTuple(arguments, "IIIII", &id, &module.parent, &module.name, &module.class_name, &module.flags))
        return NULL;
    ring_define_module(id, module);
    Py_RETURN_NONE;
}

static PyObject *module_id(PyObject *self, PyObject *module) {
    (void)self;
    uint32_t id = 0;
    if (recorder_is_on() && !calls_module_id(module, &id) && !guard_absorb()) return NULL;
    return PyLong_FromUnsignedLong(id);
}

static PyObject *role(PyObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"tensor", "category", "module", "name", "rest", NULL};
    RETURN_UNLESS_RECORDING();
    PyObject *tensor, *module, *name = NULL;
    unsigned category;
    int rest = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OIO|Up", names, &tensor, &category, &module, &name, &rest))
        return NULL;
    uint32_t id;
    int reads = guard_hide_reads();
    bool fine = calls_module_id(module, &id) && roles_of_tensor(tensor, category, id, name, rest);
    guard_show_reads(reads);
    return extension_outcome(fine);
}

/* These four are called only by way of guard_call(), which hides their reads. */

static PyObject *module_roles(PyObject *self, PyObject *arguments) {
    RETURN_UNLESS_RECORDING();
    PyObject *attributes;
    uint32_t id;
    if (!PyArg_ParseTuple(arguments, "O!I", &PyDict_Type, &attributes, &id)) return NULL;
    return extension_outcome(roles_of_module(attributes, id, ROLES_AND_TIES));
}

static PyObject *optimizer_roles(PyObject *self, PyObject *arguments) {
    RETURN_UNLESS_RECORDING();
    PyObject *groups, *state;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &groups, &PyDict_Type, &state)) return NULL;
    return extension_outcome(roles_of_optimizer(groups, state));
}

static PyObject *gradient_roles(PyObject *self, PyObject *groups) {
    (void)self;
    return PyLong_FromSize_t(recorder_is_on() ? roles_of_plain_gradients(groups) : 0);
}

static PyObject *scan_modules(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    uint64_t shape = 0;
    if (recorder_is_on() && !calls_scan(&shape) && !guard_absorb()) return NULL;
    return PyLong_FromUnsignedLongLong(shape);
}

static PyObject *locate(PyObject *self, PyObject *tensor) {
    (void)self;
    struct tensor_place place;
    if (!tensor_check(tensor) || !tensor_locate(tensor, &place)) Py_RETURN_NONE;
    return Py_BuildValue("bKKO", place.device, (unsigned long long)place.address,
                         (unsigned long long)place.storage_size, place.is_from_cpu_allocator ? Py_True : Py_False);
}

static PyObject *child_ended(PyObject *self, PyObject *arguments) {
    RETURN_UNLESS_RECORDING();
    int pid, status;
    if (!PyArg_ParseTuple(arguments, "ii", &pid, &status)) return NULL;
    ring_put_child_end(pid, status);
    Py_RETURN_NONE;
}

static PyObject *births_begin(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    blocks_begin_births();
    Py_RETURN_NONE;
}

static PyObject *births_end(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    size_t count;
    struct birth *births = blocks_end_births(&count);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = Py_BuildValue("bKK", births[i].device, (unsigned long long)births[i].address,
                                       (unsigned long long)births[i].size);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    free(births);
    return list;
}

/* A short run may never collect but for this once, after the recording's end and before any module is torn down. */
static PyObject *note_last_collection(PyObject *self, PyObject *arguments) {
    (void)self;
    static int phases;
    const char *phase;
    PyObject *details;
    if (!PyArg_ParseTuple(arguments, "sO", &phase, &details)) return NULL;
    if (Py_IsInitialized() || phases++ > 1) Py_RETURN_NONE;
    blocks_list_garbage();
    recorder_state = strcmp(phase, "start") ? RECORDER_OFF : RECORDER_ON;
    Py_RETURN_NONE;
}

static PyObject *note_collection(PyObject *self, PyObject *arguments) {
    RETURN_UNLESS_RECORDING();
    const char *phase;
    PyObject *details;
    if (!PyArg_ParseTuple(arguments, "sO!", &phase, &PyDict_Type, &details)) return NULL;
    PyObject *generation = PyDict_GetItemString(details, "generation");
    recorder_put(&(struct event){.kind = strcmp(phase, "start") ? EVENT_COLLECT_END : EVENT_COLLECT_BEGIN,
                                 .label.number = generation ? PyLong_AsUnsignedLongMask(generation) : 0});
    Py_RETURN_NONE;
}

static PyObject *sample_devices(PyObject *self, PyObject *unused) {
    (void)unused;
    RETURN_UNLESS_RECORDING();
    cuda_sample_devices();
    Py_RETURN_NONE;
}

PyMethodDef extension_recording[] = {
    {"emit", WITH_KEYWORDS(emit)},
    {"string", string, METH_O},
    {"fact", fact, METH_VARARGS},
    {"warn", warn, METH_VARARGS},
    {"record", put_record, METH_VARARGS},
    {"define_module", define_module, METH_VARARGS},
    {"module_id", module_id, METH_O},
    {"role", WITH_KEYWORDS(role)},
    {"module_roles", module_roles, METH_VARARGS},
    {"optimizer_roles", optimizer_roles, METH_VARARGS},
    {"gradient_roles", gradient_roles, METH_O},
    {"scan_modules", scan_modules, METH_NOARGS},
    {"locate", locate, METH_O},
    {"child_ended", child_ended, METH_VARARGS},
    {"births_begin", births_begin, METH_NOARGS},
    {"births_end", births_end, METH_NOARGS},
    {"note_last_collection", note_last_collection, METH_VARARGS},
    {"note_collection", note_collection, METH_VARARGS},
    {"sample_devices", sample_devices, METH_NOARGS},
    {"enter_call", (PyCFunction)(void (*)(void))calls_enter, METH_FASTCALL},
    {0},
};
