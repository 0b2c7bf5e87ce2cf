/* The layouts of PyTorch's objects other than tensors, which are in tensor.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* c10::Device, which is passed in one register. */
struct torch_device {
    int8_t type, index;
};

/* c10::cuda::CUDAStream, which is returned in two registers. */
struct torch_stream {
    uint64_t device; /* only its low two bytes mean anything */
    int64_t id;
};

/* A torch::autograd::Node's number lies within its first words, and its thread's id this far after it. */
enum { NODE_HEADER_WORDS = 6, NODE_THREAD_WORD = 3 };

/* In a tensor or a storage, the word after the vtable pointer has the strong count in its lower half. From
 * PyTorch 2.10, its top bit says that a Python object holds one of those references for as long as the tensor lives,
 * and is itself kept alive by it. */
enum { COUNTS_WORD = 1 };
static inline bool counts_have_object(uint64_t counts) { return counts >> 63; }
static inline uint32_t counts_references(uint64_t counts) { return (uint32_t)counts - counts_have_object(counts); }
