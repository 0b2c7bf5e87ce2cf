/* Finds processes that the command left behind. They may have no parent any more, but they have its environment. */
#pragma once

#include <stdbool.h>

/* Whether any process has this "NAME=value". `since` is when the command started, as struct proc_status has it. */
bool leftover_processes_exist(const char *entry, double since);
