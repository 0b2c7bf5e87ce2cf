/* The facts that only an imported dump has. */
#pragma once

/* What it could not have shown. Each is a sentence that says what is missing, and how to record it. Every report shows
 * it, and none may give an all-clear. */
#define FACT_UNSEEN_PREFIX "unseen."
#define FACT_UNSEEN_DEVICE FACT_UNSEEN_PREFIX "device"   /* work ran on an accelerator that has no memory events */
#define FACT_UNSEEN_HISTORY FACT_UNSEEN_PREFIX "history" /* a snapshot holds its last state, and next to no events */

/* Sentences like FACT_INFERRED's. */
#define FACT_INFERRED_PREFIX "inferred."
#define FACT_INFERRED_RANK FACT_INFERRED_PREFIX "rank"
#define FACT_INFERRED_ORDER FACT_INFERRED_PREFIX "order" /* of the events of several devices */

#define FACT_HIP "hip" /* "1" where the cuda:N devices are ROCm's */
