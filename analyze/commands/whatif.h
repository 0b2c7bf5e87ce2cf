/* What-if, for callers that want the predicted run itself. */
#pragma once

#include "analyze/report/report.h"

/* The report, which writes the predicted run to `descriptor`, or for -1 to the request's -o. */
bool whatif_build(const struct request *request, int descriptor, struct document *document, struct error *error);

/* `settings` are flags as typed after `memreport whatif TRACE`: "--checkpoint uniform --batch 8". The result is a run
 * like any other, with one process for each of `run`'s, or for each rank of a predicted pipeline, and FACT_PREDICTED
 * says what changed. Of a long run it holds set-up and a few iterations. `document` gets what memreport would print.
 * Release the run with run_close(). Any thread. */
struct run *whatif_predict_run(struct run *run, const char *settings, struct document *document, struct error *error);
