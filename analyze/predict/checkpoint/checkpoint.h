/* Activation checkpointing, as torch.utils.checkpoint does it with use_reentrant=False, and save_on_cpu. */
#pragma once

#include "analyze/predict/script/recomputations.h"

enum { OFFLOAD_BYTES_PER_MICROSECOND = 25000 }; /* PCIe 4.0 with 16 lanes, each way */

/* Every call of a node that is `chosen` recomputes its activations, moves what it saves to the host, or both.
 * Returns false if what some of them save was not recorded, and had to be inferred. */
bool checkpoint_apply(struct script *script, const bool *chosen, bool recompute, bool offload);

/* undo.c: makes it the run that it would have been with no checkpointing. Returns as checkpoint_apply() does. */
bool checkpoint_undo(struct script *script);

/* Whether PyTorch is copying a generator's state there, as a checkpoint does to repeat its random numbers. */
static inline bool checkpoint_copies_generator(const struct script *script, uint32_t stack) {
    return script_stack_has(script, stack, "torch/random.py", "get_rng_state") ||
           script_stack_has(script, stack, "torch/cuda/random.py", "get_rng_state");
}
