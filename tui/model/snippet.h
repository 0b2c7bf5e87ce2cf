/* The lines of a source file that a stack names, where this machine has the file. */
#pragma once

#include "analyze/replay/run.h"

/* Zeroed is empty. */
struct snippet {
    ARRAY(char *) lines; /* with tabs as spaces, and without the indentation that they share; not yet safe text */
    uint32_t first;      /* the number of the first */
    bool newer;          /* the file has changed since the recording began */
};

/* The frame's line, with up to `around` on each side. False if the file or the line is not at hand. */
bool snippet_read(struct snippet *snippet, const struct process *process, uint32_t frame, uint32_t around);
void snippet_clear(struct snippet *snippet);
