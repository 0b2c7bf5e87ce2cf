#include "capture/agent/python/guard.h"

#include "capture/agent/torch/symbols.h"

enum { TORCH_FUNCTIONS_DISABLED = 2 };

static PyObject *switch_dynamo, *report_failure;
static int (*get_disabled)(void);
static void (*set_disabled)(int state);
static void *const *(*tracing_state)(void); /* a reference to a shared_ptr */
static _Thread_local unsigned busy;

void guard_install(PyObject *set_eval_frame, PyObject *failed) {
    Py_XSETREF(switch_dynamo, set_eval_frame == Py_None ? NULL : Py_NewRef(set_eval_frame));
    Py_XSETREF(report_failure, Py_NewRef(failed));
    get_disabled = rebind_lookup(SYMBOL_GET_FUNCTION_STATE);
    set_disabled = rebind_lookup(SYMBOL_SET_FUNCTION_STATE);
    if (!get_disabled) set_disabled = NULL;
    tracing_state = rebind_lookup(SYMBOL_TRACING_STATE);
}

bool guard_is_being_traced(void) { return tracing_state && *tracing_state(); }

int guard_hide_reads(void) {
    if (!set_disabled) return 0;
    int before = get_disabled();
    set_disabled(TORCH_FUNCTIONS_DISABLED);
    return before;
}

void guard_show_reads(int before) {
    if (set_disabled) set_disabled(before);
}

static void pause_tracing(bool paused) {
    PyThreadState *thread = PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030b0000
    (paused ? PyThreadState_EnterTracing : PyThreadState_LeaveTracing)(thread);
#else
    thread->tracing += paused ? 1 : -1;
#endif
}

/* Returns what was there, or NULL. An exception that is set stays set. */
static PyObject *swap_dynamo(PyObject *callback) {
    if (!switch_dynamo || !callback) return NULL;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *before = PyObject_CallOneArg(switch_dynamo, callback);
    PyErr_Restore(type, value, traceback);
    return before;
}

static PyObject *call_unseen(PyObject *function, PyObject *const *arguments, size_t count) {
    busy++;
    pause_tracing(true);
    int reads = guard_hide_reads();
    PyObject *dynamo = swap_dynamo(Py_None);
    PyObject *result = PyObject_Vectorcall(function, arguments, count, NULL);
    if (dynamo != Py_None) Py_XDECREF(swap_dynamo(dynamo));
    Py_XDECREF(dynamo);
    guard_show_reads(reads);
    pause_tracing(false);
    busy--;
    return result;
}

static bool judge_failure(PyObject *warns) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback) PyException_SetTraceback(value, traceback);
    PyObject *verdict = report_failure ? call_unseen(report_failure, (PyObject *[]){value, warns}, 2) : NULL;
    bool is_programs = verdict == Py_True;
    Py_XDECREF(verdict);
    if (!verdict && PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
        return false;
    }
    PyErr_Restore(type, value, traceback);
    if (!is_programs) PyErr_Clear();
    return !is_programs;
}

/* The program is about to overflow its stack anyway, and will be told so by its own next call. */
bool guard_absorb(void) { return judge_failure(PyErr_ExceptionMatches(PyExc_RecursionError) ? Py_False : Py_True); }
bool guard_ignore(void) { return judge_failure(Py_False); }

PyObject *guard_call(PyObject *function, PyObject *const *arguments, size_t count) {
    PyObject *result = call_unseen(function, arguments, count);
    return result || !guard_absorb() ? result : Py_NewRef(Py_None);
}

bool guard_is_busy(void) { return busy; }
