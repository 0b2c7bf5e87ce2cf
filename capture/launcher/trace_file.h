/* Where the trace goes. No recording ever costs the user an earlier one, unless they said --force. */
#pragma once

#include "formats/base/error.h"

/* Zeroed with a `descriptor` of -1 is none. The descriptor holds a lock, which says that the file is being written. */
struct trace_file {
    int descriptor;
    char *path;
    char *moved_to;  /* where the file that had this name is now, or NULL */
    char *taken;     /* the name that was asked for, if another memcap is writing to it; or NULL */
    bool is_regular; /* not a pipe or a device, so it can be read back */
};

/* `pattern` with %h, %r, %p and %% filled in. `command` may tell the rank, and may be NULL. The caller frees it. */
char *trace_file_name(const char *pattern, char *const *command);
bool trace_file_open(struct trace_file *file, const char *path, bool force, struct error *error);
/* Frees the names. The caller closes the descriptor. */
void trace_file_clear(struct trace_file *file);
