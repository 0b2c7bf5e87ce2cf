/* Scratch memory of CUDA kernels that follows the batch by neither a line nor a square. A block is taken for such
 * only where the kernel's own arithmetic gives its recorded size to the byte. */
#pragma once

#include "analyze/predict/script/script.h"

/* A sum over the rows of a matrix, as for a bias's gradient. PyTorch shares the rows among thread blocks, each with
 * its own partial sums, until the device is full; and beyond that only to keep each thread's work bounded. */
struct column_sum {
    uint64_t columns; /* 0 for none */
    double rows_per_sample;
    uint32_t processors, processor_threads; /* the device's */
};

/* Fills in `sum` if the block is the scratch of one. */
bool scratch_of_column_sum(const struct script *script, const struct script_block *block, uint64_t batch,
                           struct column_sum *sum);
/* 0 where one thread block does it all. */
uint64_t scratch_size(const struct column_sum *sum, double batch);
/* Without cuDNN, a convolution unfolds one sample at a time into the same buffer. */
bool scratch_unfolds_one_sample(const struct script *script, const struct script_block *block, uint64_t batch);

/* The size of the last block that the call returns, or 0. */
uint64_t call_output_size(const struct script *script, uint32_t call);
