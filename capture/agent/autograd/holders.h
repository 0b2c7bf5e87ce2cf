/* Finds the moment from which autograd alone holds a saved block, which is when checkpointing would free it. It counts
 * PyTorch's references to the block's tensors, and holds none itself. Any thread, with no GIL. */
#pragma once

#include "capture/agent/core/heat.h"
#include "formats/event/event.h"

/* What autograd keeps for one save: c10::TensorImpl and c10::StorageImpl pointers. */
struct saved_tensor {
    uint64_t tensor, base, storage; /* `base` is that of a view, or 0 */
};

void holders_watch(unsigned device, uint64_t address, struct saved_tensor saved);
/* Records EVENT_LET_GO for each watched block that only autograd now holds. */
COLD void holders_check(void);
/* The block is freed, or backward has begun to use it. */
COLD void holders_drop(unsigned device, uint64_t address);
void holders_forget(void);
void holders_after_fork(void);
