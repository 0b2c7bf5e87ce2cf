/* A run as a Chrome JSON trace, which ui.perfetto.dev opens: counters by category, and slices for iterations, phases,
 * spans and modules. */
#pragma once

#include "analyze/report/report.h"

/* Each process that a scope names is written once, with the devices of all its scopes. */
void export_perfetto(const struct scopes *scopes, FILE *stream);
