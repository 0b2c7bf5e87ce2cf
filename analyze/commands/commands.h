/* The subcommands of memreport. meson.build lists them. */
#pragma once

#include "analyze/report/report.h"

/* All of them, in the order of the help, ended by NULL. */
extern const struct report *const reports[];
const struct report *report_find(const char *name);
