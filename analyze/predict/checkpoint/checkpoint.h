/* Activation checkpointing, as torch.utils.checkpoint does it with use_reentrant=False, and save_on_cpu. */
#pragma once

#include "analyze/predict/script/script.h"

#define CHECKPOINT_FILE "torch/utils/checkpoint.py"

enum { OFFLOAD_BYTES_PER_MICROSECOND = 25000 }; /* PCIe 4.0 with 16 lanes, each way */

/* Every call of a node that is `chosen` recomputes its activations, moves what it saves to the host, or both.
 * Returns false if what some of them save was not recorded, and had to be inferred. */
bool checkpoint_apply(struct script *script, const bool *chosen, bool recompute, bool offload);

/* Whether the run fills transformers' key-value cache, which has to be off under checkpointing. */
bool checkpoint_meets_cache(const struct script *script);

/* origins.c */
/* Ties each recorded recomputation to its forward call, and marks the blocks born in it. */
void checkpoint_find_origins(struct script *script);
bool checkpoint_is_recorded(const struct script *script);
/* The block of the call's first tensor, or 0. */
uint32_t checkpoint_first_input(const struct script *script, const struct script_call *call);

/* restore.c: makes it the run that it would have been with no checkpointing. Returns as checkpoint_apply() does. */
bool checkpoint_undo(struct script *script);
