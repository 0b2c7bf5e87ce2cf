/* Asks Python whether the user's hooks exist: see capture/memcap/profiling/preflight.py. */
#pragma once

#include "formats/config/config.h"

/* Looks for the user's own hooks with the Python that `command` (ended by NULL) will use, running none of their code.
 * It starts no process where there are only built-in hooks. `package` is the folder of memcap's Python package, and
 * `python` the interpreter to use where the command names none (NULL for python3). */
bool preflight_check_hooks(const struct config *config, const char *const *command, const char *package,
                           const char *python, struct error *error);
