/* What memcap, memreport and memview do alike. Unlike the rest of formats/, this prints: only a main() calls it. */
#pragma once

#include "formats/base/progress.h"
#include "formats/cli/arguments.h"

/* The first thing that a program does. If memory runs out later, it says so and exits with `failure_status`.
 * Only the locale's character set is taken up, so that numbers are read and written the same everywhere. */
void program_start(const char *name, int failure_status);
/* Prints "name: message" on standard error, with control characters spelt out. Line feeds stay. */
void program_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Says the error, and returns the failure status: `return program_fail(&error);`. */
int program_fail(const struct error *error);

struct terminal_traits {
    bool is_terminal;
    unsigned width; /* COLUMNS overrides a terminal's own; 0 for a pipe or a file */
    bool colour;    /* a terminal that is not dumb, unless NO_COLOR is set */
    bool unicode;   /* the locale is UTF-8 */
};

struct terminal_traits program_terminal(FILE *stream);

/* A bar on standard error, once the work has taken half a second; stopping wipes it. NULL, which progress_bar_stop()
 * accepts, where that is not a terminal with us in its foreground. `label` and `progress` must outlive the bar. */
struct progress_bar *progress_bar_start(const char *label, const struct progress *progress);
void progress_bar_stop(struct progress_bar *bar);
