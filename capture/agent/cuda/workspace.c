/* PyTorch takes cuBLAS's scratch memory from its own allocator. Only handing it over shows what the block is for. */
#include "capture/agent/claims.h"
#include "capture/agent/cuda/internal.h"
#include "capture/agent/names.h"

static api_set_workspace *real_set_workspace;
static api_matmul *real_matmul;

static void note_workspace(void *workspace, const char *library) {
    if (!workspace || !recorder_is_on()) return;
    unsigned device = device_current();
    struct claim whole = {0};
    if (!device || claims_find(device, (uintptr_t)workspace, &whole)) return;
    whole.label = names_string(library, strlen(library));
    claims_add(device, (uintptr_t)workspace, whole, CATEGORY_WORKSPACE);
}

static int hook_set_workspace(void *handle, void *workspace, size_t size) {
    note_workspace(workspace, "cuBLAS");
    return real_set_workspace(handle, workspace, size);
}

static int hook_matmul(void *handle, void *operation, const void *alpha, const void *a, void *a_layout, const void *b,
                       void *b_layout, const void *beta, const void *c, void *c_layout, void *d, void *d_layout,
                       const void *algorithm, void *workspace, size_t workspace_size, void *stream) {
    note_workspace(workspace, "cuBLASLt");
    return real_matmul(handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm,
                       workspace, workspace_size, stream);
}

void workspace_install(void) {
    rebind(CUDA_KERNEL_LIBRARY, &(struct rebinding){"cublasSetWorkspace_v2", hook_set_workspace, &real_set_workspace});
    rebind(CUDA_KERNEL_LIBRARY, &(struct rebinding){"cublasLtMatmul", hook_matmul, &real_matmul});
}
