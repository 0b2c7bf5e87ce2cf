/* A process's memory as a snapshot: the pickle that torch.cuda._memory_viz and pytorch.org/memory_viz read. */
#pragma once

#include "analyze/replay/survey.h"

#include <stdio.h>

/* Writes the history of `range`, and the state just after its last event; for the state alone, give a `first` above
 * `last`. A `device` below 0 is every accelerator, or else the CPU. The format knows no CPU, so that is written as
 * device 0. Sizes are those of blocks, so the peak stays the same. The caller checks the stream for errors. */
void export_snapshot(const struct process *process, int device, struct range range, FILE *stream);
