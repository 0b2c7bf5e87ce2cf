/* When autograd and Python take and let go of a layer's tensors. This is for the iterations whose saves a trace
 * lacks, and infers them from the frees and the calls around them. All results are places. */
#pragma once

#include "analyze/predict/script/script.h"

/* The block that is born at this place, or 0. */
uint32_t script_born_at(const struct script *script, uint32_t place);
/* Transformers turns its key-value cache off under checkpointing, so only autograd then holds those tensors. */
bool lifetime_is_cached_key(const struct script *script, const struct script_block *block);
/* Whether the run fills that cache. */
bool checkpoint_meets_cache(const struct script *script);
/* Whether the layer's own backward pass is the last to need a block that was born in it. */
bool lifetime_is_saved(const struct script *script, const struct script_call *layer, const struct script_block *block);
/* When Python would let go of a block, if autograd did not hold it. One that
 * passes from call to call goes when the last has returned, and a local variable when its function does. */
uint32_t lifetime_unsaved(const struct script *script, const struct script_block *block);
uint32_t lifetime_of_checkpoint(const struct script *script, const struct script_call *layer);
bool script_has_weights(const struct script *script, uint32_t call);
uint32_t lifetime_recompute_start(const struct script *script, const struct script_call *layer);
/* An operator saves its inputs before it runs. */
uint32_t lifetime_recompute_stop(const struct script *script, const struct script_call *layer);
/* Where the recomputed copy of a block goes; 0 for at once. */
uint32_t lifetime_recomputed(const struct script *script, const struct script_call *layer,
                             const struct script_block *block);
/* Where the autograd node began that ends by freeing a saved block at `death`. */
uint32_t lifetime_node_start(const struct script *script, const struct script_call *layer, uint32_t death);
/* Where the first of a call's backward nodes to do any work has done it. */
uint32_t lifetime_first_node_end(const struct script *script, const struct script_call *call);
