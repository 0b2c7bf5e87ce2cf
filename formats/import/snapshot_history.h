/* Writes a snapshot's events, with the calls, backward passes and steps that their stacks and annotations imply. */
#pragma once

#include "formats/import/snapshot_start.h"

/* After snapshot_start(). */
void snapshot_write_history(struct snapshot_import *import);
