/* What autograd saves, and when backward uses it. Predictions need only a few iterations of this, so only the first
 * pay for it. It watches torch::autograd::SavedVariable, and is no saved-tensor hook: nothing is packed or held. */
#pragma once

#include "capture/agent/python/guard.h"

/* `sample` is a bfloat16 tensor of shape [3,5] and strides [7,1]. False where this PyTorch or processor is not one that
 * we know; predictions then infer what is missing, and say so. */
bool saves_install(PyObject *sample);
/* For a new recording. */
void saves_begin(void);
/* An iteration has ended. */
void saves_count_iteration(void);
