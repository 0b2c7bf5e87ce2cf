/* What `share` prints: a summary to paste into a bug report, and what was taken out. */
#pragma once

#include "analyze/export/destination.h"
#include "analyze/export/scrub.h"

extern const struct table_spec share_versions_table, share_removed_table;

/* It reads the cleaned trace in `descriptor`, and so can tell nothing that the attachment does not. */
bool share_say_summary(const struct request *request, int descriptor, struct document *document, struct error *error);
void share_say_result(uint64_t cut_events, const struct scrub *scrub, const struct destination *destination,
                      struct document *document);
