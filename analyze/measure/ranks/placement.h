/* Which device is a rank's own, and whose the others that it touches are. */
#pragma once

#include "analyze/replay/run.h"

/* The device that it computes on. Loading a checkpoint can make another one's peak higher. */
unsigned placement_own_device(const struct process *process);
/* The other rank of its host whose own device this is, unless it is this process's too; or NULL. */
const struct process *placement_host_of(const struct process *process, unsigned device);
