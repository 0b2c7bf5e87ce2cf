/* What is said of the host's memory. */
#pragma once

#include "analyze/measure/host/growth.h"
#include "analyze/report/report.h"

/* Says nothing where nothing grows. `graphs_pile_up` names the likely cause. */
void host_growth_say(const struct request *request, const struct process *process, const struct host_growth *growth,
                     bool graphs_pile_up, struct document *document);

extern const struct table_spec kills_table;
/* For a process that was killed, or whose worker was: adds its row, and says what the host samples show. */
void kill_explain(const struct request *request, const struct process *process, struct document *document);
