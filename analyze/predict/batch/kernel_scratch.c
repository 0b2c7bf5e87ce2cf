#include "analyze/predict/batch/kernel_scratch.h"

#include "formats/event/facts.h"

#include <math.h>

/* As ATen/native/cuda/Reduce.cuh has them. */
enum { MOST_THREADS = 512, WARP = 32, LEAST_PER_THREAD = 16, MOST_PER_THREAD = 256, PARTIAL_SUM_BYTES = 4 };

static uint64_t power_of_two_up_to(uint64_t count, uint64_t most) {
    return MINIMUM((uint64_t)1 << (63 - __builtin_clzll(count)), most);
}

uint64_t scratch_size(const struct column_sum *sum, double batch) {
    uint64_t rows = (uint64_t)llround(fmin(sum->rows_per_sample * batch, 0x1p40));
    if (rows < MOST_PER_THREAD) return 0;
    uint64_t vector = sum->columns % 4 == 0 ? 4 : sum->columns % 2 == 0 ? 2 : 1, most = MOST_THREADS / vector;
    uint64_t across = power_of_two_up_to(sum->columns / vector, most);
    uint64_t height = MINIMUM(power_of_two_up_to(rows, most), most / MINIMUM(across, WARP));
    uint64_t width = MINIMUM(across, most / height), per_thread = DIVIDE_UP(rows, height);
    uint64_t grid = DIVIDE_UP(sum->columns / vector, width);
    uint64_t full_grid = sum->processors * (sum->processor_threads / (width * height));
    if (per_thread < MOST_PER_THREAD || grid > full_grid) return 0;
    uint64_t shares = MINIMUM(DIVIDE_UP(full_grid, grid), DIVIDE_UP(per_thread, LEAST_PER_THREAD));
    shares = MAXIMUM(shares, DIVIDE_UP(per_thread, MOST_PER_THREAD));
    return shares > 1 ? PARTIAL_SUM_BYTES * sum->columns * shares * width * vector : 0;
}

static uint32_t processor_figure(const struct script *script, unsigned device, const char *ending) {
    uint64_t figure = device_figure(script->catalog, device, ending);
    return figure <= UINT16_MAX ? (uint32_t)figure : 0;
}

uint64_t call_output_size(const struct script *script, uint32_t call) {
    uint32_t place = script->calls.items[call].exit;
    if (!call || place == NEVER) return 0;
    while (script->actions.items[--place].event.kind == EVENT_ROLE) continue;
    const struct action *action = &script->actions.items[place];
    return action->event.kind == EVENT_CALL_OUTPUT ? script->blocks.items[action->block].size : 0;
}

bool scratch_of_column_sum(const struct script *script, const struct script_block *block, uint64_t batch,
                           struct column_sum *sum) {
    /* The result comes just before it, and the kernel's semaphores come and go within its life. */
    if (!device_is_accelerator(block->device) || !block->birth || block->birth == NEVER ||
        block->death != block->birth + 3)
        return false;
    const struct action *before = &script->actions.items[block->birth - 1];
    uint64_t result = before->event.kind == EVENT_ALLOCATE ? script->blocks.items[before->block].size : 0;
    if (result < PARTIAL_SUM_BYTES || result > UINT32_MAX) return false;
    struct column_sum guess = {0, (double)call_output_size(script, block->call) / (double)result / (double)batch,
                               processor_figure(script, block->device, FACT_DEVICE_PROCESSORS),
                               processor_figure(script, block->device, FACT_DEVICE_PROCESSOR_THREADS)};
    for (uint64_t element = 4; element >= 2; element /= 2) {
        guess.columns = result / element;
        if (!block->size || scratch_size(&guess, (double)batch) != block->size) continue;
        *sum = guess;
        return true;
    }
    return false;
}

bool scratch_unfolds_one_sample(const struct script *script, const struct script_block *block, uint64_t batch) {
    const struct script_call *call = &script->calls.items[block->call];
    if (!device_is_accelerator(block->device) || !call->is_leaf) return false;
    const struct weight *end, *weight = weights_of(script, call->node, &end);
    for (; weight != end; weight++) {
        struct shape shape = weight->shape;
        /* Each of the output's positions has a column, as long as one filter. */
        if (shape.rank > 2 && (double)block->size * (double)(batch * shape.rows * shape.rows) ==
                                  shape.elements * (double)call_output_size(script, block->call))
            return true;
    }
    return false;
}
