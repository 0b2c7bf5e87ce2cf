#include "capture/agent/python/scope.h"

#include "capture/agent/core/heat.h"
#include "capture/agent/core/recorder.h"

#include <stddef.h>

/* The frame may live on in a traceback, and we must not keep the program's objects alive through it. */
static void empty(struct hook_scope *scope) {
    scope->actions = NULL;
    Py_CLEAR(scope->subject);
    Py_CLEAR(scope->callback);
    Py_CLEAR(scope->result);
}

static PyObject *leave(struct hook_scope *scope, PyObject *error) {
    bool fine = !scope->actions || scope->actions->left(scope, error);
    empty(scope);
    return fine ? Py_NewRef(Py_False) : NULL;
}

/* A scope is its own __enter__() and __exit__(type, error, traceback), as `with` would allocate two bound methods. */
HOT static PyObject *call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *keywords) {
    (void)keywords;
    struct hook_scope *scope = (struct hook_scope *)self;
    if (!PyVectorcall_NARGS(count)) return Py_NewRef(self);
    if (PyVectorcall_NARGS(count) > 1) return leave(scope, arguments[1]);
    return !scope->actions || scope->actions->returned(scope, arguments[0]) ? Py_NewRef(arguments[0]) : NULL;
}

HOT static PyObject *itself(PyObject *self, void *unused) {
    (void)unused;
    return Py_NewRef(self);
}

HOT static void destroy(PyObject *self) {
    struct hook_scope *scope = (struct hook_scope *)self;
    if (scope->actions && scope->actions->dropped) scope->actions->dropped(scope);
    empty(scope);
    PyObject_Free(self);
}

static PyGetSetDef attributes[] = {{"__enter__", itself}, {"__exit__", itself}, {0}};

PyTypeObject scope_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "memcap._agent.Scope",
    .tp_basicsize = sizeof(struct hook_scope),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(struct hook_scope, call),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = destroy,
    .tp_getset = attributes,
};

struct hook_scope *scope_create(const struct scope_actions *actions) {
    struct hook_scope *scope = PyObject_New(struct hook_scope, &scope_type);
    if (scope) *scope = (struct hook_scope){scope->base, call, actions};
    return scope;
}

COLD PyObject *scope_idle(void) { return (PyObject *)scope_create(NULL); }

static bool keep_result(struct hook_scope *scope, PyObject *result) {
    Py_XSETREF(scope->result, Py_NewRef(result));
    return true;
}

static bool call_after(struct hook_scope *scope, PyObject *error) {
    PyObject *arguments[] = {scope->subject, scope->result ? scope->result : Py_None, error};
    PyObject *answer = guard_call(scope->callback, arguments, 3);
    Py_XDECREF(answer);
    return answer;
}

static PyObject *open_scope(PyObject *callbacks, PyObject *const *arguments, Py_ssize_t count) {
    static const struct scope_actions actions = {keep_result, call_after};
    if (recorder_state == RECORDER_OFF || guard_is_busy()) return scope_idle();
    PyObject *before = PyTuple_GET_ITEM(callbacks, 0), *after = PyTuple_GET_ITEM(callbacks, 1);
    PyObject *state =
        before != Py_None ? guard_call(before, arguments, (size_t)count) : Py_NewRef(count ? arguments[0] : Py_None);
    struct hook_scope *scope = state ? scope_create(after == Py_None ? NULL : &actions) : NULL;
    if (!scope) {
        Py_XDECREF(state);
        return NULL;
    }
    scope->subject = state;
    scope->callback = Py_NewRef(after);
    return (PyObject *)scope;
}

PyObject *scope_hook(PyObject *before, PyObject *after) {
    static PyMethodDef definition = {"hook", (PyCFunction)(void (*)(void))open_scope, METH_FASTCALL};
    PyObject *callbacks = PyTuple_Pack(2, before, after);
    PyObject *hook = callbacks ? PyCFunction_New(&definition, callbacks) : NULL;
    Py_XDECREF(callbacks);
    return hook;
}

static PyObject *call_unseen(PyObject *function, PyObject *const *arguments, Py_ssize_t count) {
    return guard_call(function, arguments, (size_t)count);
}

PyObject *scope_unseen(PyObject *function) {
    static PyMethodDef definition = {"unseen", (PyCFunction)(void (*)(void))call_unseen, METH_FASTCALL};
    return PyCFunction_New(&definition, function);
}
