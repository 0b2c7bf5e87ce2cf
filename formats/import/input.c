#include "formats/import/input.h"

#include <errno.h>
#include <fcntl.h>

struct trace_reader *input_open(const char *path, struct progress *progress, struct error *error) {
    (void)progress;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        error_set(error, "%s: %s", path, strerror(errno));
        return NULL;
    }
    struct trace_reader *reader = trace_reader_open(descriptor, error);
    if (!reader) error_prefix(error, "%s", path);
    return reader;
}
