/* The facts by which a dump says what it could not have shown. Each is a sentence that says what is missing, and how
 * to record it. Every report shows it, and none may give an all-clear. */
#pragma once

#define FACT_UNSEEN_PREFIX "unseen."
#define FACT_UNSEEN_DEVICE FACT_UNSEEN_PREFIX "device"   /* work ran on an accelerator that has no memory events */
#define FACT_UNSEEN_HISTORY FACT_UNSEEN_PREFIX "history" /* a snapshot holds its last state, and next to no events */
