/* PyTorch takes cuBLAS's scratch memory from its own allocator. Only handing it over shows what the block is for. */
#include "capture/agent/allocators/cuda/internal.h"
#include "capture/agent/core/given_roles.h"
#include "capture/agent/core/heat.h"
#include "capture/agent/core/names.h"

static api_set_workspace *real_set_workspace;
static api_matmul *real_matmul;

struct library {
    const char *name;
    _Atomic uint64_t label; /* the recording's generation, above the name's id in it */
};

static uint32_t label_of(struct library *library) {
    uint64_t generation = recorder_generation, label = library->label;
    if (label >> 32 != generation)
        library->label = label = generation << 32 | names_string(library->name, strlen(library->name));
    return (uint32_t)label;
}

/* Some releases make a workspace for every product, so one is remembered only when it comes a second time. */
static void note_workspace(void *workspace, struct library *library) {
    if (!workspace || !recorder_is_on()) return;
    unsigned device = allocator_take_newest((uintptr_t)workspace);
    if (device) {
        given_roles_repeat(device, (uintptr_t)workspace, (struct given_role){.label = label_of(library)},
                           CATEGORY_WORKSPACE);
        return;
    }
    device = device_current();
    struct given_role whole = {0};
    if (!device || given_roles_find(device, (uintptr_t)workspace, &whole)) return;
    whole.label = label_of(library);
    given_roles_add(device, (uintptr_t)workspace, whole, CATEGORY_WORKSPACE);
}

HOT static int hook_set_workspace(void *handle, void *workspace, size_t size) {
    static struct library blas = {"cuBLAS"};
    note_workspace(workspace, &blas);
    return real_set_workspace(handle, workspace, size);
}

HOT static int hook_matmul(void *handle, void *operation, const void *alpha, const void *a, void *a_layout,
                           const void *b, void *b_layout, const void *beta, const void *c, void *c_layout, void *d,
                           void *d_layout, const void *algorithm, void *workspace, size_t workspace_size,
                           void *stream) {
    static struct library light = {"cuBLASLt"};
    note_workspace(workspace, &light);
    return real_matmul(handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm,
                       workspace, workspace_size, stream);
}

void workspace_install(void) {
    rebind(SYMBOL_BLAS_WORKSPACE, hook_set_workspace, &real_set_workspace);
    rebind(SYMBOL_BLAS_MATMUL, hook_matmul, &real_matmul);
}
