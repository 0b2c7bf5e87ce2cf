#include "capture/agent/python/markers.h"

#include "capture/agent/recorder.h"

enum { RECENT_SLOTS = 256 };

struct marker {
    PyObject base;
    uint64_t sequence;
    uint32_t thread;
};

static _Thread_local struct {
    uint64_t first;                /* the first node of the present outermost call */
    uint64_t marked[RECENT_SLOTS]; /* numbers, plus one */
} recent;

static uint64_t live_markers;

static void destroy(PyObject *self) {
    live_markers--;
    PyObject_Free(self);
}

static PyObject *fire(PyObject *self, PyObject *arguments, PyObject *keywords) {
    (void)arguments, (void)keywords;
    const struct marker *marker = (struct marker *)self;
    if (recorder_is_on())
        recorder_put(&(struct event){.kind = EVENT_BACKWARD_MARKER, .call = {marker->sequence, marker->thread}});
    Py_RETURN_NONE;
}

PyTypeObject marker_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "memcap._agent.Marker",
    .tp_basicsize = sizeof(struct marker),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_call = fire,
    .tp_dealloc = destroy,
};

bool markers_install(PyObject *nothing) {
    /* Going round the type's setter leaves tp_call, which real calls use, as it is. */
    if (PyDict_SetItemString(marker_type.tp_dict, "__call__", nothing)) return false;
    PyType_Modified(&marker_type);
    return true;
}

/* Markers die with their nodes, so a count that keeps rising means that the program holds on to graphs. */
static void note_held_graphs(void) {
    static uint64_t most;
    static unsigned generation;
    if (generation != recorder_generation) most = 0;
    generation = recorder_generation;
    if (live_markers <= most) return;
    most = live_markers;
    struct record_field nodes = {"nodes", RECORD_INTEGER, .integer = (int64_t)most};
    ring_put_record(&(struct record){.topic = "graph", .fields = &nodes, .field_count = 1});
}

void markers_begin(uint64_t sequence) {
    recent.first = sequence;
    note_held_graphs();
}

/* An older node may live for the whole run, and must not gain a hook in every step. Flagging it is exact, but slow. */
static int flag_old_node(PyObject *node) {
    GUARD_NAME(metadata_name, "metadata");
    GUARD_NAME(flag, "memcap");
    PyObject *metadata = PyObject_GetAttr(node, metadata_name);
    int was_flagged = metadata ? PySequence_Contains(metadata, flag) : -1;
    if (!was_flagged && PyObject_SetItem(metadata, flag, Py_True)) was_flagged = -1;
    Py_XDECREF(metadata);
    return was_flagged;
}

static bool add_hook(PyObject *node, uint64_t sequence) {
    GUARD_NAME(register_prehook, "register_prehook");
    struct marker *marker = PyObject_New(struct marker, &marker_type);
    if (!marker) return false;
    live_markers++;
    marker->sequence = sequence;
    marker->thread = recorder_thread();
    PyObject *handle = PyObject_CallMethodOneArg(node, register_prehook, (PyObject *)marker);
    Py_DECREF(marker);
    Py_XDECREF(handle);
    return handle || guard_ignore();
}

bool markers_attach(PyObject *node) {
    GUARD_NAME(sequence_name, "_sequence_nr");
    PyObject *number = PyObject_CallMethodNoArgs(node, sequence_name);
    uint64_t sequence = number ? PyLong_AsUnsignedLongLong(number) : 0;
    Py_XDECREF(number);
    if (PyErr_Occurred()) return guard_ignore();

    uint64_t *slot = &recent.marked[sequence % RECENT_SLOTS];
    if (*slot == sequence + 1) return true;
    *slot = sequence + 1;
    int was_flagged = sequence < recent.first ? flag_old_node(node) : 0;
    if (was_flagged) return was_flagged > 0 || guard_ignore();
    return add_hook(node, sequence);
}
