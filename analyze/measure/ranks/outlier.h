/* Why one rank's peak is higher than another's: by module, by category and by line. */
#pragma once

#include "analyze/report/report.h"

extern const struct table_spec outlier_table;

void outlier_explain(const struct request *request, const struct scope *outlier, const struct scope *typical,
                     struct document *document);
