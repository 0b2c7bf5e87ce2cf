/* Holds api.h to the toolkit's headers. It makes no code, and without a toolkit it checks nothing. */
#include "capture/agent/allocators/cuda/api.h"

#if __has_include(<cuda_runtime_api.h>) && __has_include(<crt/host_defines.h>)
#include <cuda.h>
#include <cuda_runtime_api.h>

#define DECLARED(function, ...)                                                                                        \
    _Static_assert(__builtin_types_compatible_p(__typeof__(function), __VA_ARGS__), #function " has changed")

DECLARED(cudaMalloc, cudaError_t(void **, size_t));
DECLARED(cudaFree, cudaError_t(void *));
DECLARED(cudaMallocAsync, cudaError_t(void **, size_t, cudaStream_t));
DECLARED(cudaFreeAsync, cudaError_t(void *, cudaStream_t));
DECLARED(cudaGetDevice, cudaError_t(int *));
DECLARED(cudaMemGetInfo, cudaError_t(size_t *, size_t *));
DECLARED(cudaGetDeviceProperties, cudaError_t(struct cudaDeviceProp *, int));
DECLARED(cudaDeviceGetAttribute, cudaError_t(int *, enum cudaDeviceAttr, int));
DECLARED(cudaDeviceGetPCIBusId, cudaError_t(char *, int, int));
DECLARED(cudaEventRecord, cudaError_t(cudaEvent_t, cudaStream_t));
DECLARED(cudaEventRecordWithFlags, cudaError_t(cudaEvent_t, cudaStream_t, unsigned));
DECLARED(cudaEventQuery, cudaError_t(cudaEvent_t));
DECLARED(cudaEventSynchronize, cudaError_t(cudaEvent_t));
#if CUDART_VERSION >= 12050
DECLARED(cudaGetDriverEntryPointByVersion,
         cudaError_t(const char *, void **, unsigned, unsigned long long, enum cudaDriverEntryPointQueryResult *));
#endif
DECLARED(cuMemMap, CUresult(unsigned long long, size_t, size_t, unsigned long long, unsigned long long));
DECLARED(cuMemUnmap, CUresult(unsigned long long, size_t));

_Static_assert(sizeof(cudaError_t) == sizeof(int) && sizeof(CUresult) == sizeof(int), "a status is an int");
_Static_assert((int)cudaErrorMemoryAllocation == API_OUT_OF_MEMORY, "the status of a refusal");
_Static_assert((int)cudaDevAttrMultiProcessorCount == API_PROCESSORS &&
                   (int)cudaDevAttrMaxThreadsPerMultiProcessor == API_PROCESSOR_THREADS,
               "the attributes");
_Static_assert(!offsetof(struct cudaDeviceProp, name) && sizeof(struct cudaDeviceProp) <= sizeof(struct api_properties),
               "the properties start with the name, and fit");
#endif

#if __has_include(<nvml.h>)
#include <nvml.h>

_Static_assert(sizeof(nvmlMemory_t) == sizeof(struct api_device_memory) &&
                   offsetof(nvmlMemory_t, free) == offsetof(struct api_device_memory, free),
               "NVML's memory figures");
_Static_assert(sizeof(nvmlProcessInfo_t) == sizeof(struct api_process) &&
                   offsetof(nvmlProcessInfo_t, usedGpuMemory) == offsetof(struct api_process, used),
               "NVML's process figures");
#endif
