#include "capture/launcher/trace_file.h"

#include "formats/base/buffer.h"
#include "formats/base/file.h"
#include "formats/base/memory.h"
#include "formats/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_TRIES = 200, LOCK_NAP_MICROSECONDS = 5000 };

static bool rank_from_command(char *const *command, int64_t *rank) {
    static const char *const options[] = {"--node_rank", "--node-rank", "--machine_rank", "--machine-rank"};
    for (char *const *word = command; word && *word; word++) {
        for (size_t i = 0; i < COUNT_OF(options); i++) {
            if (!text_starts_with(*word, options[i])) continue;
            const char *rest = *word + strlen(options[i]), *value = *rest == '=' ? rest + 1 : *rest ? NULL : word[1];
            if (value && text_to_integer(value, rank)) return true;
        }
    }
    return false;
}

/* The rank of whatever started memcap. The innermost launcher comes first, since it tells the most copies apart. */
static int64_t launcher_rank(char *const *command) {
    static const char *const names[] = {"RANK",          "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                        "PMI_RANK",      "SLURM_PROCID",         "NODE_RANK",
                                        "PET_NODE_RANK", "GROUP_RANK",           "JOB_COMPLETION_INDEX"};
    int64_t rank;
    if (rank_from_command(command, &rank)) return rank;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && text_to_integer(value, &rank)) return rank;
    }
    return 0;
}

char *trace_file_name(const char *pattern, char *const *command) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    struct buffer name = {0};
    for (const char *next = pattern; *next; next++) {
        switch (*next == '%' && next[1] && strchr("hrp%", next[1]) ? *++next : 0) {
        case 'h': buffer_print(&name, "%s", host); break;
        case 'r': buffer_print(&name, "%" PRId64, launcher_rank(command)); break;
        case 'p': buffer_print(&name, "%d", getpid()); break;
        default: buffer_append(&name, next, 1);
        }
    }
    return buffer_text(&name);
}

/* Keeps memcaps that start together from moving each other's new files. Where it cannot be had, O_EXCL still holds. */
static int lock_folder(const char *path) {
    char *copy = memory_string(path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    for (int i = 0; folder >= 0 && i < LOCK_TRIES && flock(folder, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; i++)
        usleep(LOCK_NAP_MICROSECONDS);
    return folder;
}

static int create(const char *path) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0) flock(descriptor, LOCK_EX | LOCK_NB);
    return descriptor;
}

/* Creates the first free one of trace.1.zst, trace.2.zst and so on. */
static int create_numbered(const char *path, char **numbered) {
    for (unsigned number = 1;; number++) {
        free(*numbered);
        *numbered = file_numbered_name(path, number);
        int descriptor = create(*numbered);
        if (descriptor >= 0 || errno != EEXIST) return descriptor;
    }
}

static bool is_being_written(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return false;
    bool is_locked = flock(descriptor, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    close(descriptor);
    return is_locked;
}

static bool move_aside(struct trace_file *file) {
    int placeholder = create_numbered(file->path, &file->moved_to);
    if (placeholder < 0) return false;
    close(placeholder);
    if (!rename(file->path, file->moved_to)) return true;
    int cause = errno;
    unlink(file->moved_to);
    errno = cause;
    return false;
}

static bool claim(struct trace_file *file, bool force) {
    file->descriptor = create(file->path);
    if (file->descriptor >= 0 || errno != EEXIST) return file->descriptor >= 0;
    if (!is_being_written(file->path)) {
        if (force ? unlink(file->path) : !move_aside(file)) return false;
        file->descriptor = create(file->path);
        if (file->descriptor >= 0 || errno != EEXIST) return file->descriptor >= 0;
    }
    file->taken = file->path;
    file->path = NULL;
    file->descriptor = create_numbered(file->taken, &file->path);
    return file->descriptor >= 0;
}

/* A link is there to send the trace somewhere else, so it stays, whether or not its target exists yet. */
static char *follow_links(const char *path) {
    enum { MOST_LINKS = 40 };
    char *followed = memory_string(path), target[PATH_MAX];
    ssize_t length;
    for (int i = 0; i < MOST_LINKS && (length = readlink(followed, target, sizeof target)) > 0; i++) {
        const char *slash = strrchr(followed, '/');
        int kept = slash && *target != '/' ? (int)(slash + 1 - followed) : 0;
        char *next = text_format("%.*s%.*s", kept, followed, (int)length, target);
        free(followed);
        followed = next;
    }
    return followed;
}

bool trace_file_open(struct trace_file *file, const char *path, bool force, struct error *error) {
    *file = (struct trace_file){.descriptor = -1};
    if (!*path || !strcmp(path, "-"))
        return error_set(error, "-o needs the name of a file; standard output belongs to the command");
    if (!file_may_replace(path, error)) return false;
    struct stat status;
    file->is_regular = stat(path, &status) || S_ISREG(status.st_mode);
    file->path = file->is_regular ? follow_links(path) : memory_string(path);
    int folder = file->is_regular ? lock_folder(file->path) : -1;
    if (file->is_regular)
        claim(file, force);
    else
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    int cause = errno;
    if (folder >= 0) close(folder);
    if (file->descriptor >= 0) return true;
    return error_set(error, "cannot write %s: %s; choose another file with -o", path,
                     cause == ENOENT ? "its folder does not exist" : strerror(cause));
}

void trace_file_clear(struct trace_file *file) {
    free(file->path);
    free(file->moved_to);
    free(file->taken);
}
