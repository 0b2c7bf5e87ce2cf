/* Asks Python whether the user's hooks exist: see capture/memcap/_hooks/profiling/preflight.py. */
#pragma once

#include "formats/config/config.h"

/* Looks for the user's own hooks with the Python that `command` (ended by NULL) will use, running none of their code.
 * It starts no process where there are only built-in hooks. */
bool preflight_check_hooks(const struct config *config, char *const *command, struct error *error);
