/* Each script calls check(), which compares the recorded stack with the one that CPython's own API gives. */
#include <Python.h>

#include "capture/agent/core/recorder.h"
#include "capture/agent/core/stack.h"
#include "formats/base/array.h"
#include "formats/base/memory.h"

#include <frameobject.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { KEPT_DEPTH = 512, HOLDS = 1024 };

static ARRAY(char *) strings;
static ARRAY(struct frame) frames;
static struct stack_hold holds[HOLDS];
static size_t checks, mistakes;

void ring_put_event(struct event *event) { (void)event; }
void ring_put_fact(const char *key, const char *value) { (void)key, (void)value; }

bool ring_define_string(uint32_t id, const char *text, size_t length) {
    *array_push(&strings) = memory_copy(text, length + 1);
    return id == strings.count;
}

bool ring_define_frame(uint32_t id, struct frame frame) {
    *array_push(&frames) = frame;
    return id == frames.count;
}

static bool is_frame(struct frame ours, PyFrameObject *theirs) {
    PyCodeObject *code = PyFrame_GetCode(theirs);
    Py_DECREF(code);
    return (int)ours.line == PyFrame_GetLineNumber(theirs) &&
           !PyUnicode_CompareWithASCIIString(code->co_filename, strings.items[ours.file - 1]) &&
           !PyUnicode_CompareWithASCIIString(code->co_name, strings.items[ours.function - 1]);
}

static void compare(uint32_t id) {
    PyFrameObject *frame = PyEval_GetFrame();
    int depth = 0;
    for (; id && frame && is_frame(frames.items[id - 1], frame); depth++) {
        id = frames.items[id - 1].caller;
        Py_XDECREF(frame = PyFrame_GetBack(frame));
    }
    checks++;
    mistakes += id || (frame && depth != KEPT_DEPTH);
}

static PyObject *check(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    compare(stack_current());
    Py_RETURN_NONE;
}

static PyObject *hold(PyObject *self, PyObject *number) {
    (void)self;
    compare(stack_hold(&holds[PyLong_AsSize_t(number)]));
    Py_RETURN_NONE;
}

static PyObject *release(PyObject *self, PyObject *number) {
    (void)self;
    stack_release(&holds[PyLong_AsSize_t(number)]);
    Py_RETURN_NONE;
}

static int start_python(void **state) {
    (void)state;
    static PyMethodDef functions[] = {
        {"check", check, METH_NOARGS}, {"hold", hold, METH_O}, {"release", release, METH_O}, {0}};
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.site_import = 0;
    PyConfig_SetBytesString(&config, &config.program_name, PYTHON_PROGRAM);
    if (PyStatus_Exception(Py_InitializeFromConfig(&config))) return -1;
    PyConfig_Clear(&config);
    stack_install("/no/such/folder");
    return PyModule_AddFunctions(PyImport_AddModule("__main__"), functions);
}

static void run(const char *script, size_t expected_checks) {
    checks = mistakes = 0;
    assert_int_equal(PyRun_SimpleString(script), 0);
    assert_int_equal(checks, expected_checks);
    assert_int_equal(mistakes, 0);
}

static void the_same_call_from_two_places_has_two_stacks(void **state) {
    (void)state;
    run("def call(depth):\n"
        "    hold(depth)\n"
        "    check()\n"
        "    if depth: call(depth - 1)\n"
        "    if depth: call(depth - 1)\n"
        "    check()\n"
        "    release(depth)\n"
        "for _ in range(2):\n"
        "    call(12)\n",
        2 * 3 * ((1 << 13) - 1));
}

static void a_generator_has_the_stack_of_whoever_resumes_it(void **state) {
    (void)state;
    run("def endless():\n"
        "    while True: yield check()\n"
        "def resume(items=endless()):\n"
        "    hold(0); next(items); release(0)\n"
        "    next(items)\n"
        "resume()\n"
        "resume()\n",
        2 * 3);
}

static void a_deep_stack_keeps_its_innermost_frames(void **state) {
    (void)state;
    run("def descend(depth):\n"
        "    if depth % 100 == 0: hold(depth)\n"
        "    check()\n"
        "    if depth: descend(depth - 1)\n"
        "    if depth % 100 == 0: release(depth)\n"
        "descend(699)\n",
        700 + 7);
}

/* Each call of inner() puts its frame at the same address, under a different caller. */
static void holds_that_end_out_of_order_leave_no_dead_frame_behind(void **state) {
    (void)state;
    run("def inner(holds):\n"
        "    if holds: hold(0); (lambda: (hold(1), release(0), release(1)))()\n"
        "    check()\n"
        "inner(True)\n"
        "inner(False)\n"
        "inner(False)\n",
        2 + 3);
}

static void code_at_a_reused_address_is_not_taken_for_the_old(void **state) {
    (void)state;
    run("for line in range(200): exec(compile('\\n' * line + 'check()', f'made_{line}.py', 'exec'))\n", 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_call_from_two_places_has_two_stacks),
        cmocka_unit_test(a_generator_has_the_stack_of_whoever_resumes_it),
        cmocka_unit_test(a_deep_stack_keeps_its_innermost_frames),
        cmocka_unit_test(holds_that_end_out_of_order_leave_no_dead_frame_behind),
        cmocka_unit_test(code_at_a_reused_address_is_not_taken_for_the_old),
    };
    return cmocka_run_group_tests(tests, start_python, NULL);
}
