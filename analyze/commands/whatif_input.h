/* The recorded runs that a request to predict names. */
#pragma once

#include "analyze/predict/recorded_run.h"
#include "analyze/report/report.h"

/* The run that --with names: `*other` is NULL if there is none. */
bool whatif_input_open_other(struct run **other, const struct request *request, struct error *error);
/* Where a rank was restarted, only its last attempt that completed an iteration, unless the request names one. */
bool whatif_input_processes(const struct request *request, bool every_rank, struct process_list *list,
                            struct error *error);
/* recorded_run_load(), which also says what to record instead of a run that died too early. */
bool whatif_input_read(struct recorded_run *recording, const struct process_list *processes, const struct run *other,
                       const struct settings *settings, bool steady, struct error *error);
