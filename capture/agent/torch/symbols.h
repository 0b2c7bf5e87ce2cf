/* Every function that the agent hooks or calls in PyTorch, by the library whose calls to it matter. A C++ name is whole
 * where it can be, since it spells the arguments. */
#pragma once

#include "capture/agent/core/rebind.h"

#define IN_C10(...) ((struct symbol){"libc10.so", __VA_ARGS__})
#define IN_TORCH(...) ((struct symbol){"libtorch_cpu.so", __VA_ARGS__})
#define IN_TORCH_PYTHON(...) ((struct symbol){"libtorch_python.so", __VA_ARGS__})
#define IN_C10_CUDA(...) ((struct symbol){"libc10_cuda.so", __VA_ARGS__})
#define IN_TORCH_CUDA(...) ((struct symbol){"libtorch_cuda.so", __VA_ARGS__})

/* The CPU allocator. */
#define SYMBOL_ALLOC_CPU IN_C10("_ZN3c109alloc_cpuEm")
#define SYMBOL_FREE_CPU IN_C10("_ZN3c108free_cpuEPv")
#define SYMBOL_LIBC_MEMALIGN IN_C10("posix_memalign")
#define SYMBOL_LIBC_FREE IN_C10("free")

/* The CUDA allocator. */
#define SYMBOL_REPORT_USAGE IN_C10_CUDA("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")
#define SYMBOL_REPORT_REFUSAL IN_C10_CUDA("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE")
#define SYMBOL_DIVISIONS IN_C10_CUDA("*roundup_power2_divisionsEm")
#define SYMBOL_DRIVER_TABLE IN_C10_CUDA("_ZN3c104cuda9DriverAPI3getEv")
#define SYMBOL_CURRENT_STREAM IN_C10_CUDA("_ZN3c104cuda20getCurrentCUDAStreamEa")
#define SYMBOL_RAW_STREAM IN_C10_CUDA("_ZNK3c104cuda10CUDAStream6streamEv")
#define SYMBOL_ALLOCATOR_LOCK IN_C10_CUDA("pthread_mutex_lock")
#define SYMBOL_ALLOCATOR_UNLOCK IN_C10_CUDA("pthread_mutex_unlock")
/* Its calls to the runtime, by what follows "cuda" in their names. */
#define SYMBOL_RUNTIME(name) IN_C10_CUDA("cuda" name)
#define SYMBOL_DEVICE_PROPERTIES IN_C10_CUDA("cudaGetDeviceProperties_v2", "cudaGetDeviceProperties")
#define SYMBOL_BLAS_WORKSPACE IN_TORCH_CUDA("cublasSetWorkspace_v2")
#define SYMBOL_BLAS_MATMUL IN_TORCH_CUDA("cublasLtMatmul")

/* The calling thread's state. */
#define SYMBOL_GRAD_IS_ENABLED IN_C10("_ZN3c108GradMode10is_enabledEv")
#define SYMBOL_NEXT_SEQUENCE IN_TORCH("_ZN2at15sequence_number4peekEv")
#define SYMBOL_THREAD_ID IN_TORCH("_ZN2at14RecordFunction15currentThreadIdEv")
#define SYMBOL_GRAPH_TASK IN_TORCH("_ZN5torch8autograd25get_current_graph_task_idEv")
#define SYMBOL_TRACING_STATE IN_TORCH("_ZN5torch3jit6tracer15getTracingStateEv")
#define SYMBOL_GET_FUNCTION_STATE IN_TORCH("_ZN2at4impl22PythonTorchFunctionTLS18get_disabled_stateEv")
#define SYMBOL_SET_FUNCTION_STATE                                                                                      \
    IN_TORCH("_ZN2at4impl22PythonTorchFunctionTLS18set_disabled_stateENS0_26TorchFunctionDisabledStateE")

/* Autograd. A torch.autograd.Function saves and unpacks from IN_TORCH_PYTHON, so those two take the library. */
#define SYMBOL_IS_VIEW IN_TORCH("_ZNK2at10TensorBase7is_viewEv")
#define SYMBOL_VIEW_BASE IN_TORCH("_ZNK2at10TensorBase5_baseEv")
#define SYMBOL_IS_NESTED IN_TORCH("_ZNK5torch8autograd13InputMetadata20is_cpp_nested_tensorEv")
#define SYMBOL_RELEASE_SAVED IN_TORCH("_ZN5torch8autograd13SavedVariable10reset_dataEv")
#define SYMBOL_SAVE(in) in("_ZN5torch8autograd13SavedVariableC1ERKN2at6TensorEbb")
#define SYMBOL_UNPACK(in)                                                                                              \
    in("_ZNK5torch8autograd13SavedVariable6unpackESt10shared_ptrINS0_4NodeEE",                                         \
       "_ZNK5torch8autograd13SavedVariable6unpackEN3c1013intrusive_ptrINS0_4NodeENS2_6detail"                          \
       "34intrusive_target_default_null_typeIS4_EEEE")
#define SYMBOL_EVALUATE_NODE                                                                                           \
    IN_TORCH(                                                                                                          \
        "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBuffer"   \
        "ERKS2_INS0_10ReadyQueueEE")
