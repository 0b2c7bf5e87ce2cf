#include "formats/base/file.h"

#include "formats/base/memory.h"
#include "formats/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_write_all(int descriptor, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

bool file_read_at(int descriptor, void *bytes, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        errno = 0;
        ssize_t got = pread(descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got <= 0 && errno != EINTR) return false;
        if (got > 0) done += (size_t)got;
    }
    return true;
}

int file_scratch(struct error *error) {
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) folder = "/tmp";
    char *path = text_format("%s/memcap-XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    else
        error_set(error, "cannot make a scratch file in %s: %s; set TMPDIR", folder, strerror(errno));
    free(path);
    return descriptor;
}

static bool is_among(const struct stat *file, const char *const *paths, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct stat other;
        if (strcmp(paths[i], "-") != 0 ? stat(paths[i], &other) : fstat(STDIN_FILENO, &other)) continue;
        if (other.st_dev == file->st_dev && other.st_ino == file->st_ino) return true;
    }
    return false;
}

bool output_open(struct output *output, const char *path, const char *const *inputs, size_t input_count,
                 struct error *error) {
    *output = (struct output){.stream = stdout};
    if (!path || !strcmp(path, "-")) return true;
    struct stat existing;
    bool exists = !stat(path, &existing);
    if (exists && S_ISREG(existing.st_mode) && is_among(&existing, inputs, input_count))
        return error_set(error, "%s is an input, and is never written over; give -o another name", path);
    output->path = exists ? realpath(path, NULL) : NULL; /* write through a symbolic link, not over it */
    if (!output->path) output->path = memory_string(path);
    if (exists && !S_ISREG(existing.st_mode)) {
        output->stream = fopen(path, "we");
    } else {
        output->temporary = text_format("%s.%ld.part", output->path, (long)getpid());
        output->stream = fopen(output->temporary, "w+xe");
    }
    if (output->stream) return true;
    error_set(error, "cannot write %s: %s", path, strerror(errno));
    free(output->temporary);
    free(output->path);
    *output = (struct output){0};
    return false;
}

bool output_commit(struct output *output, struct error *error) {
    bool done = !fflush(output->stream) && !ferror(output->stream);
    if (done && output->temporary) done = !fsync(fileno(output->stream)) && !rename(output->temporary, output->path);
    if (!done) error_set(error, "cannot write %s: %s", output->path ? output->path : "the output", strerror(errno));
    output_discard(output);
    return done;
}

void output_discard(struct output *output) {
    if (output->stream && output->path) fclose(output->stream);
    if (output->temporary) unlink(output->temporary);
    free(output->temporary);
    free(output->path);
    *output = (struct output){0};
}
