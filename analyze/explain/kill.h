/* Whether a process was killed because its host or cgroup ran out of memory. */
#pragma once

#include "analyze/report/report.h"

extern const struct table_spec kills_table;

bool kill_ended(const struct process *process);
/* Whether it failed as one of its workers was killed, as a DataLoader's may be. */
bool kill_took_worker(const struct process *process);
/* For a process of either kind: adds its row, and says what the host samples show. */
void kill_explain(const struct request *request, const struct process *process, struct document *document);
