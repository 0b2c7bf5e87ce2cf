#include "capture/agent/python/extension.h"

#include "capture/agent/allocators/cpu.h"
#include "capture/agent/allocators/cuda/cuda.h"
#include "capture/agent/autograd/markers.h"
#include "capture/agent/autograd/saves.h"
#include "capture/agent/core/blocks.h"
#include "capture/agent/core/given_roles.h"
#include "capture/agent/core/names.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/stack.h"
#include "capture/agent/python/calls.h"
#include "capture/agent/python/method.h"
#include "capture/agent/python/operands.h"
#include "capture/agent/python/scope.h"

/* Python code that an allocator's hook wants run. It cannot take the GIL, so the main thread does it when it can. */
static struct errand {
    PyObject *function;
    atomic_bool is_queued;
} after_refusal, waking;

static int run_errand(void *context) {
    struct errand *errand = context;
    errand->is_queued = false;
    if (recorder_state == RECORDER_OFF || guard_is_busy()) return 0;
    PyObject *answer = guard_call(errand->function, NULL, 0);
    Py_XDECREF(answer);
    return answer ? 0 : -1;
}

static void queue_errand(struct errand *errand) {
    if (errand->function && !atomic_exchange(&errand->is_queued, true) && Py_AddPendingCall(run_errand, errand))
        errand->is_queued = false;
}

static void queue_after_refusal(void) { queue_errand(&after_refusal); }
static void queue_waking(void) { queue_errand(&waking); }

static PyObject *start(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *address, *folder, *reason;
    if (!PyArg_ParseTuple(arguments, "ss", &address, &folder)) return NULL;
    recorder_state = RECORDER_OFF;
    if (!ring_connect(address, &reason)) return PyErr_Format(PyExc_RuntimeError, "%s", reason);
    stack_install(folder);
    stack_forget();
    names_forget();
    given_roles_forget();
    saves_begin();
    recorder_generation++;
    recorder_thread();
    recorder_state = RECORDER_ON;
    Py_RETURN_NONE;
}

static PyObject *stop(PyObject *self, PyObject *disconnect) {
    (void)self;
    recorder_state = RECORDER_OFF;
    if (disconnect == Py_True) ring_disconnect();
    Py_RETURN_NONE;
}

static PyObject *is_recording(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    return PyBool_FromLong(recorder_is_on() && ring_is_live());
}

static PyObject *is_dormant(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    return PyBool_FromLong(recorder_state == RECORDER_DORMANT);
}

static PyObject *install_guard(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *set_eval_frame, *failed;
    if (!PyArg_ParseTuple(arguments, "OO", &set_eval_frame, &failed)) return NULL;
    guard_install(set_eval_frame, failed);
    Py_RETURN_NONE;
}

static PyObject *install_cpu(PyObject *self, PyObject *refused) {
    (void)self;
    Py_XSETREF(after_refusal.function, Py_NewRef(refused));
    blocks_on_refusal(queue_after_refusal);
    cpu_install();
    Py_RETURN_NONE;
}

static PyObject *cpu_hook_works(PyObject *self, PyObject *allocate) {
    (void)self;
    cpu_begin_check();
    PyObject *block = PyObject_CallNoArgs(allocate);
    bool allocated = block;
    Py_XDECREF(block);
    bool works = cpu_end_check();
    return allocated ? PyBool_FromLong(works) : NULL;
}

static PyObject *has_made_calls(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    return PyBool_FromLong(calls_outermost_count() > 0);
}

static PyObject *install_cuda(PyObject *self, PyObject *arguments) {
    (void)self;
    int backend;
    PyObject *wake;
    if (!PyArg_ParseTuple(arguments, "iO", &backend, &wake)) return NULL;
    Py_XSETREF(waking.function, Py_NewRef(wake));
    cuda_install((enum cuda_backend)backend, queue_waking);
    Py_RETURN_NONE;
}

static PyObject *install_calls(PyObject *self, PyObject *arguments) {
    (void)self;
    PyTypeObject *node_type;
    PyObject *nodes, *unsettled, *meet, *symbolic;
    if (!PyArg_ParseTuple(arguments, "O!O!O!OO!", &PyType_Type, &node_type, &PyDict_Type, &nodes, &PyDict_Type,
                          &unsettled, &meet, &PyTuple_Type, &symbolic))
        return NULL;
    operands_install(symbolic);
    return PyBool_FromLong(calls_install(node_type, nodes, unsettled, meet));
}

static PyObject *install_markers(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *sample;
    unsigned long long sequence;
    if (!PyArg_ParseTuple(arguments, "OK", &sample, &sequence)) return NULL;
    return PyBool_FromLong(tensor_node_of(sample) && markers_install(tensor_node_of(sample), sequence));
}

static PyObject *count_iteration(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    saves_count_iteration();
    Py_RETURN_NONE;
}

static PyObject *activity(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    struct block_counts counts = blocks_counts();
    return Py_BuildValue("KKKK", (unsigned long long)counts.made, (unsigned long long)counts.freed,
                         (unsigned long long)given_roles_added(), (unsigned long long)given_roles_lasting_dropped());
}

static PyObject *define_dtype(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *dtype;
    const char *name;
    uint8_t size;
    if (!PyArg_ParseTuple(arguments, "Osb", &dtype, &name, &size)) return NULL;
    tensor_define_dtype(dtype, name, size);
    Py_RETURN_NONE;
}

static PyObject *calibrate(PyObject *self, PyObject *arguments) {
    (void)self;
    PyTypeObject *base;
    struct tensor_sample sample;
    if (!PyArg_ParseTuple(arguments, "O!OKKKK", &PyType_Type, &base, &sample.tensor, &sample.implementation,
                          &sample.storage, &sample.address, &sample.storage_size))
        return NULL;
    if (!PyObject_TypeCheck(sample.tensor, base) || !tensor_calibrate(base, &sample)) Py_RETURN_FALSE;
    saves_install();
    Py_RETURN_TRUE;
}

static PyObject *calibrate_autograd(PyObject *self, PyObject *arguments) {
    (void)self;
    struct tensor_autograd_sample sample;
    if (!PyArg_ParseTuple(arguments, "OOOO", &sample.bare, &sample.leaf, &sample.result, &sample.grad_fn)) return NULL;
    tensor_calibrate_autograd(&sample);
    Py_RETURN_NONE;
}

static PyObject *hook(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *before, *after;
    return PyArg_ParseTuple(arguments, "OO", &before, &after) ? scope_hook(before, after) : NULL;
}

static PyObject *insert_in_method(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *method, *made;
    return PyArg_ParseTuple(arguments, "OO", &method, &made) && method_insert(method, made) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *unseen(PyObject *self, PyObject *function) {
    (void)self;
    return scope_unseen(function);
}

static PyObject *cpu_bytes(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    return PyLong_FromUnsignedLongLong(blocks_counts().cpu_bytes);
}

static PyObject *stream_id(PyObject *self, PyObject *stream) {
    (void)self;
    uint64_t raw = PyLong_AsUnsignedLongLongMask(stream);
    return PyErr_Occurred() ? NULL : PyLong_FromUnsignedLong(cuda_stream_id(raw));
}

static PyObject *use_pool(PyObject *self, PyObject *arguments) {
    (void)self;
    unsigned long long pool, stream = 0;
    if (!PyArg_ParseTuple(arguments, "K|K", &pool, &stream)) return NULL;
    if (PyTuple_GET_SIZE(arguments) > 1)
        cuda_pool_for_stream(pool, stream);
    else
        cuda_pool_for_thread(pool);
    Py_RETURN_NONE;
}

PyMethodDef extension_control[] = {
    {"start", start, METH_VARARGS},
    {"stop", stop, METH_O},
    {"is_recording", is_recording, METH_NOARGS},
    {"is_dormant", is_dormant, METH_NOARGS},
    {"install_guard", install_guard, METH_VARARGS},
    {"install_cpu", install_cpu, METH_O},
    {"cpu_hook_works", cpu_hook_works, METH_O},
    {"has_made_calls", has_made_calls, METH_NOARGS},
    {"install_cuda", install_cuda, METH_VARARGS},
    {"install_markers", install_markers, METH_VARARGS},
    {"count_iteration", count_iteration, METH_NOARGS},
    {"activity", activity, METH_NOARGS},
    {"install_calls", install_calls, METH_VARARGS},
    {"define_dtype", define_dtype, METH_VARARGS},
    {"calibrate", calibrate, METH_VARARGS},
    {"calibrate_autograd", calibrate_autograd, METH_VARARGS},
    {"hook", hook, METH_VARARGS},
    {"insert_in_method", insert_in_method, METH_VARARGS},
    {"unseen", unseen, METH_O},
    {"cpu_bytes", cpu_bytes, METH_NOARGS},
    {"stream_id", stream_id, METH_O},
    {"use_pool", use_pool, METH_VARARGS},
    {0},
};
