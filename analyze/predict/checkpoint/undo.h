/* What the parts of checkpoint_undo() share. */
#pragma once

#include "analyze/predict/checkpoint/checkpoint.h"
#include "analyze/predict/script/edit.h"
#include "analyze/predict/script/lifetime.h"

#define GRAPH_FILE "torch/autograd/graph.py"

struct undo {
    struct edit edit;
    struct script *script;
    uint32_t *deaths; /* each block's new one */
    uint32_t *twins;  /* each recomputed block's, in the forward pass */
    bool *paired;
    uint32_t last_use; /* the place up to which the trace shows what autograd saved */
};

/* undo_inputs.c: a checkpoint holds its inputs, which the layer alone may not. */
/* Where the trace shows the saves. This also finds `last_use`. */
void release_recorded_inputs(struct undo *undo);
/* Where it does not. */
void release_inferred_inputs(struct undo *undo, uint32_t layer);
/* `call` is a recomputation. */
void undo_offloaded_input(struct undo *undo, const struct script_call *call);

/* A recomputed tensor goes as its node returns, and one that autograd saved only when the node drops it. */
uint32_t undo_release_after(const struct script *script, uint32_t first);
/* Checkpointing's own saving of a layer's inputs, and its use of them. */
bool undo_is_checkpoints_own(const struct script *script, const struct event *event);
