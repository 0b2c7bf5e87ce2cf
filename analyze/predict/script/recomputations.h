/* The activation checkpointing that a run was recorded with. */
#pragma once

#include "analyze/predict/script/script.h"

#define CHECKPOINT_FILE "torch/utils/checkpoint.py"

/* Ties each recorded recomputation to its forward call, and marks the blocks born in it. */
void recomputations_find(struct script *script);
bool recomputations_are_recorded(const struct script *script);
/* The block of the call's first tensor, or 0. */
uint32_t call_first_input(const struct script *script, const struct script_call *call);
