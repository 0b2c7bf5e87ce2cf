/* What autograd saves, and when backward uses it. Predictions need only a few iterations of this, so only the first
 * pay for it. It watches torch::autograd::SavedVariable, and is no saved-tensor hook: nothing is packed or held. */
#pragma once

/* After tensor_calibrate(). Where this PyTorch or processor is not one that we know, it does nothing; predictions then
 * infer what is missing, and say so. */
void saves_install(void);
/* For a new recording. */
void saves_begin(void);
/* An iteration has ended. */
void saves_count_iteration(void);
