#include "capture/agent/python/wrappers.h"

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

PyObject *wrappers_parts(PyObject *tensor) {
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
