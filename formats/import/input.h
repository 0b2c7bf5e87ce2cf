/* Opens whatever a user names as a trace, recognised by its content. */
#pragma once

#include "formats/base/progress.h"
#include "formats/trace/reader.h"

/* "-" is standard input. Anything but a plain trace file is first spooled or imported into a scratch file.
 * The error names the path. `progress` may be NULL, and counts bytes of input. */
struct trace_reader *input_open(const char *path, struct progress *progress, struct error *error);
