/* The saved attributes of every module, as a table. */
#pragma once

#include "analyze/commands/stats_calls.h"

extern const struct table_spec attributes_table;

/* People get each function's last collected call, and data formats all of them. */
void attributes_add(const struct request *request, const struct profile *profile, struct document *document);
