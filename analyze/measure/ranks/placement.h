/* Which device is a rank's own, and whose the others that it touches are. */
#pragma once

#include "analyze/report/report.h"

/* The device that it computes on. Loading a checkpoint can make another one's peak higher. */
unsigned placement_own_device(const struct process *process);
/* The other rank of its host whose own device this is, unless it is this process's too; or NULL. */
const struct process *placement_host_of(const struct process *process, unsigned device);
/* Says that the run has no `what`, a plural; or, of PyTorch's own dumps, that they cannot show any. */
void placement_say_none(const struct request *request, const char *what, struct document *document);
/* One scope for each process, on the device that the request names or else on its own. `folded` is as for
 * request_scopes(). */
bool placement_scopes(const struct request *request, struct document *folded, struct scopes *scopes,
                      struct error *error);
