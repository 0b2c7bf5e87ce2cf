/* A set of PyTorch's dumps is the ranks of one run, though a snapshot does not say which rank wrote it. */
#pragma once

#include "formats/trace/reader.h"

struct opened_process {
    const struct trace_process *trace;
    const char *path; /* of its file */
    unsigned device;  /* the one that it uses most */
};

/* Gives each imported process that has no rank one, as a fact, and notes where it came from. A lone one gets none. */
void ranks_infer(const struct opened_process *processes, size_t count);
