#include "capture/agent/python/extension.h"

#include "capture/agent/allocators/cuda/cuda.h"
#include "capture/agent/autograd/holders.h"
#include "capture/agent/core/given_roles.h"
#include "capture/agent/core/names.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/core/stack.h"
#include "capture/agent/python/scope.h"
#include "formats/base/limits.h"

#include <pthread.h>

#define CONSTANT(name)                                                                                                 \
    { #name, name }

static const struct constant {
    const char *name;
    long value;
} constants[] = {
    CONSTANT(CATEGORY_PARAMETER),
    CONSTANT(CATEGORY_GRADIENT),
    CONSTANT(CATEGORY_OPTIMIZER),
    CONSTANT(CATEGORY_UNSHARDED_PARAMETER),
    CONSTANT(CATEGORY_UNSHARDED_GRADIENT),
    CONSTANT(CATEGORY_ALL_GATHER),
    CONSTANT(CATEGORY_REDUCE_SCATTER),
    CONSTANT(EVENT_ALLOCATE),
    CONSTANT(EVENT_SEGMENT_ADD),
    CONSTANT(EVENT_ROLE),
    CONSTANT(EVENT_BACKWARD_BEGIN),
    CONSTANT(EVENT_BACKWARD_END),
    CONSTANT(EVENT_OPTIMIZER),
    CONSTANT(EVENT_STEP_BEGIN),
    CONSTANT(EVENT_STEP_END),
    CONSTANT(EVENT_USER_STEP),
    CONSTANT(EVENT_SPAN_BEGIN),
    CONSTANT(EVENT_SPAN_END),
    CONSTANT(EVENT_STATE),
    CONSTANT(EVENT_COLLECTIVE),
    CONSTANT(EVENT_MICROBATCH_BEGIN),
    CONSTANT(EVENT_MICROBATCH_END),
    CONSTANT(MEMORY_PREEXISTING),
    CONSTANT(MEMORY_EXPANDABLE),
    CONSTANT(CALL_ROOT),
    CONSTANT(CALL_HAS_PARAMETERS),
    CONSTANT(CALL_FAILED),
    CONSTANT(STEP_SKIPPED),
    CONSTANT(DEVICE_CPU),
    CONSTANT(DEVICE_FIRST_CUDA),
    CONSTANT(SPAN_FUNCTION),
    CONSTANT(MODULE_COMPILED),
    CONSTANT(MODULE_PARALLEL),
    CONSTANT(MODULE_FSDP_UNIT),
    CONSTANT(LIMIT_MODULES),
    CONSTANT(CUDA_CACHING),
    CONSTANT(CUDA_ASYNC),
    CONSTANT(CUDA_UNCACHED),
};

/* Another thread may have held any of our locks, and it is gone. */
static void after_fork(void) {
    recorder_after_fork();
    names_after_fork();
    stack_after_fork();
    given_roles_after_fork();
    holders_after_fork();
    cuda_after_fork();
}

static bool fill(PyObject *module) {
    for (const struct constant *constant = constants; constant < constants + COUNT_OF(constants); constant++)
        if (PyModule_AddIntConstant(module, constant->name, constant->value)) return false;
    return !PyModule_AddFunctions(module, extension_control) && !PyType_Ready(&scope_type);
}

PyMODINIT_FUNC PyInit__agent(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "memcap._agent", NULL, -1, extension_recording};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module)) Py_CLEAR(module);
    if (module) pthread_atfork(NULL, NULL, after_fork);
    return module;
}
