/* Whether a process was killed because its host or cgroup ran out of memory. */
#pragma once

#include "analyze/report/report.h"

extern const struct table_spec kills_table;

/* By a signal, a status other than 0, or an exception. */
bool process_ended_badly(const struct process *process);
bool kill_ended(const struct process *process);
/* Whether it failed just after the kernel killed another process for memory, such as its DataLoader's worker. */
bool kill_took_worker(const struct process *process);
/* For a process of either kind: adds its row, and says what the host samples show. */
void kill_explain(const struct request *request, const struct process *process, struct document *document);
