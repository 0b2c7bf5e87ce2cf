#include "formats/base/file.h"

#include "formats/base/array.h"
#include "formats/base/memory.h"
#include "formats/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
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

struct identity {
    dev_t device;
    ino_t inode;
};

static ARRAY(struct identity) inputs;
static pthread_mutex_t inputs_lock = PTHREAD_MUTEX_INITIALIZER;

static void note_input(const struct stat *status) {
    if (!S_ISREG(status->st_mode) || !status->st_nlink) return;
    pthread_mutex_lock(&inputs_lock);
    *array_push(&inputs) = (struct identity){status->st_dev, status->st_ino};
    pthread_mutex_unlock(&inputs_lock);
}

void file_note_input(int descriptor) {
    struct stat status;
    if (!fstat(descriptor, &status)) note_input(&status);
}

void file_note_input_path(const char *path) {
    struct stat status;
    if (!stat(path, &status)) note_input(&status);
}

bool file_may_replace(const char *path, struct error *error) {
    struct stat status;
    bool is_input = false;
    if (stat(path, &status)) return true;
    pthread_mutex_lock(&inputs_lock);
    array_each (input, &inputs) is_input |= input->device == status.st_dev && input->inode == status.st_ino;
    pthread_mutex_unlock(&inputs_lock);
    return !is_input || error_set(error, "%s is an input, and is never written over; give -o another name", path);
}

char *file_numbered_name(const char *path, unsigned number) {
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path, *dot = strrchr(base, '.');
    if (!dot || dot == base) dot = base + strlen(base);
    return text_format("%.*s.%u%s", (int)(dot - path), path, number, dot);
}

static bool cannot_write(const char *path, struct error *error) {
    return error_set(error, "cannot write %s: %s", path ? path : "the output", strerror(errno));
}

bool output_open_new(struct output *output, const char *path, struct error *error) {
    char *temporary = text_format("%s.%ld.part", path, (long)getpid());
    *output = (struct output){fopen(temporary, "w+xe")};
    if (!output->stream) {
        cannot_write(path, error);
        free(temporary);
        return false;
    }
    output->path = memory_string(path);
    output->temporary = temporary;
    return true;
}

bool output_open(struct output *output, const char *path, struct error *error) {
    *output = (struct output){.stream = stdout};
    if (!path || !strcmp(path, "-")) return true;
    struct stat existing;
    if (!stat(path, &existing) && !S_ISREG(existing.st_mode)) {
        if (!(output->stream = fopen(path, "we"))) return cannot_write(path, error);
        output->path = memory_string(path);
        return true;
    }
    char *target = realpath(path, NULL);
    bool opened = file_may_replace(path, error) && output_open_new(output, target ? target : path, error);
    free(target);
    return opened;
}

static bool flush(const struct output *output) {
    return !fflush(output->stream) && !ferror(output->stream) && (!output->temporary || !fsync(fileno(output->stream)));
}

/* Inputs are asked about again here, since most are opened after the output is. */
bool output_commit(struct output *output, struct error *error) {
    bool done = !output->temporary || file_may_replace(output->path, error);
    if (done && (!flush(output) || (output->temporary && rename(output->temporary, output->path))))
        done = cannot_write(output->path, error);
    output_discard(output);
    return done;
}

static bool has_same_bytes(int ours, const char *path) {
    struct stat own, other;
    if (fstat(ours, &own) || lstat(path, &other) || !S_ISREG(other.st_mode) || own.st_size != other.st_size)
        return false;
    int theirs = open(path, O_RDONLY | O_CLOEXEC);
    bool same = theirs >= 0;
    char pieces[2][BUFSIZ];
    for (uint64_t offset = 0; same && offset < (uint64_t)own.st_size; offset += BUFSIZ) {
        size_t size = MINIMUM((uint64_t)own.st_size - offset, BUFSIZ);
        same = file_read_at(ours, pieces[0], size, offset) && file_read_at(theirs, pieces[1], size, offset) &&
               !memcmp(pieces[0], pieces[1], size);
    }
    if (theirs >= 0) close(theirs);
    return same;
}

/* An empty file holds the name, since not every file system can rename without replacing. */
static bool move_if_free(const char *from, const char *to) {
    int holder = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (holder < 0) return false;
    close(holder);
    if (!rename(from, to)) return true;
    int cause = errno;
    unlink(to);
    errno = cause;
    return false;
}

static bool place(const struct output *output, const char *name) {
    return has_same_bytes(fileno(output->stream), name) || move_if_free(output->temporary, name);
}

char *output_commit_beside(struct output *output, bool takes_name, struct error *error) {
    char *name = memory_string(output->path);
    takes_name = takes_name && file_may_replace(name, NULL);
    bool done = flush(output) && place(output, name);
    for (unsigned number = 1; !done && errno == EEXIST; number++) {
        char *numbered = file_numbered_name(output->path, number);
        done = takes_name ? move_if_free(name, numbered) && place(output, name) : place(output, numbered);
        free(takes_name ? numbered : name);
        if (!takes_name) name = numbered;
    }
    if (!done) {
        cannot_write(name, error);
        free(name);
    }
    output_discard(output);
    return done ? name : NULL;
}

void output_discard(struct output *output) {
    if (output->stream && output->path) fclose(output->stream);
    if (output->temporary) unlink(output->temporary);
    free(output->temporary);
    free(output->path);
    *output = (struct output){0};
}
