/* The few calls of CUDA, cuBLAS and NVML that we make or intercept, declared here so that building needs no toolkit.
 * Handles are pointers and statuses are ints, with 0 for success. api_check.c holds this to the toolkit's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { API_OUT_OF_MEMORY = 2 };
enum { API_PROCESSORS = 16, API_PROCESSOR_THREADS = 39 };

/* The start of cudaDeviceProp, with room for the rest to grow. */
struct api_properties {
    _Alignas(8) char name[256];
    char rest[7936];
};

struct api_device_memory {
    unsigned long long total, free, used;
};

struct api_process {
    unsigned pid;
    unsigned long long used; /* all ones where the driver does not tell */
    unsigned gpu_instance, compute_instance;
};

typedef int api_malloc(void **block, size_t size);
typedef int api_free(void *block);
typedef int api_malloc_async(void **block, size_t size, void *stream);
typedef int api_free_async(void *block, void *stream);
typedef int api_get_device(int *index);
typedef int api_memory_info(size_t *free, size_t *total);
typedef int api_get_properties(struct api_properties *properties, int index);
typedef int api_get_attribute(int *value, int attribute, int index);
typedef int api_get_bus_id(char *id, int size, int index);
typedef int api_event_record(void *event, void *stream);
typedef int api_event_record_with_flags(void *event, void *stream, unsigned flags);
typedef int api_event_wait(void *event); /* query and synchronize */
typedef int api_entry_point(const char *name, void **function, unsigned long long flags, void *status);
typedef int api_entry_point_by_version(const char *name, void **function, unsigned version, unsigned long long flags,
                                       void *status);
typedef int api_map(unsigned long long address, size_t size, size_t offset, unsigned long long page,
                    unsigned long long flags);
typedef int api_unmap(unsigned long long address, size_t size);
typedef int api_set_workspace(void *handle, void *workspace, size_t size);
typedef int api_matmul(void *handle, void *operation, const void *alpha, const void *a, void *a_layout, const void *b,
                       void *b_layout, const void *beta, const void *c, void *c_layout, void *d, void *d_layout,
                       const void *algorithm, void *workspace, size_t workspace_size, void *stream);
typedef int api_nvml_init(void);
typedef int api_nvml_find(const char *bus_id, void **handle);
typedef int api_nvml_memory(void *handle, struct api_device_memory *memory);
typedef int api_nvml_processes(void *handle, unsigned *count, struct api_process *processes);
