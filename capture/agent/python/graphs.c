#include "capture/agent/python/graphs.h"

#include "capture/agent/core/recorder.h"

static uint64_t live_tokens;

static void token_died(PyObject *token) {
    (void)token;
    live_tokens--;
}

bool graphs_watch(PyObject *tensor) {
    GUARD_NAME(grad_fn, "grad_fn");
    GUARD_NAME(metadata_name, "metadata");
    GUARD_NAME(key, "memcap");
    PyObject *node = PyObject_GetAttr(tensor, grad_fn);
    PyObject *metadata = node ? PyObject_GetAttr(node, metadata_name) : NULL;
    PyObject *token = metadata ? PyCapsule_New(&live_tokens, "memcap", token_died) : NULL;
    live_tokens += token != NULL;
    bool fine = token && !PyObject_SetItem(metadata, key, token);
    Py_XDECREF(token);
    Py_XDECREF(metadata);
    Py_XDECREF(node);
    return fine || guard_ignore();
}

void graphs_note_held(void) {
    static uint64_t most;
    static unsigned generation;
    if (generation != recorder_generation) most = 0;
    generation = recorder_generation;
    if (live_tokens <= most) return;
    most = live_tokens;
    struct record_field nodes = {"nodes", RECORD_INTEGER, .integer = (int64_t)most};
    ring_put_record(&(struct record){.topic = "graph", .fields = &nodes, .field_count = 1});
}
