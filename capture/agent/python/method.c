#include "capture/agent/python/method.h"

static PyCFunctionWithKeywords real_method;
static PyObject *open_scope;

static PyObject *call_in_scope(PyObject *self, PyObject *arguments, PyObject *keywords) {
    PyObject *scope = PyObject_CallNoArgs(open_scope);
    if (!scope) return NULL;
    PyObject *result = real_method(self, arguments, keywords), *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *left = PyObject_CallFunctionObjArgs(scope, Py_None, error ? error : Py_None, Py_None, NULL);
    Py_DECREF(scope);
    if (left) {
        Py_DECREF(left);
        PyErr_Restore(type, error, traceback);
        return result;
    }
    Py_XDECREF(result);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return NULL;
}

bool method_insert(PyObject *descriptor, PyObject *hook) {
    static PyMethodDef definition;
    PyMethodDescrObject *method = (PyMethodDescrObject *)descriptor;
    if (open_scope || !Py_IS_TYPE(descriptor, &PyMethodDescr_Type) ||
        method->d_method->ml_flags != (METH_VARARGS | METH_KEYWORDS)) {
        PyErr_Format(PyExc_TypeError, "%R cannot be hooked", descriptor);
        return false;
    }
    open_scope = Py_NewRef(hook);
    definition = *method->d_method;
    real_method = (PyCFunctionWithKeywords)(void (*)(void))definition.ml_meth;
    definition.ml_meth = (PyCFunction)(void (*)(void))call_in_scope;
    method->d_method = &definition;
    return true;
}
