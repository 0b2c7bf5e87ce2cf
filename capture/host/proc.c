#include "capture/host/proc.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { READ_BYTES = 4096, MOST_BYTES = 16 << 20 };

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_FAULTS = 10,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_EXIT = 52
};

char *proc_read(struct buffer *buffer, const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    buffer->size = 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return NULL;
    ssize_t size;
    while ((size = read(descriptor, buffer_room(buffer, READ_BYTES), READ_BYTES)) > 0 && buffer->size < MOST_BYTES)
        buffer->size += (size_t)size;
    close(descriptor);
    return size < 0 ? NULL : buffer_text(buffer);
}

int64_t proc_field(const char *text, const char *name) {
    size_t length = strlen(name);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, name, length) != 0 || (line[length] != ':' && line[length] != ' ')) continue;
        char *end;
        int64_t number = strtoll(line + length + 1, &end, 10);
        return text_starts_with(end, " kB") ? number * 1024 : number;
    }
    return -1;
}

static bool parse_status(char *text, struct proc_status *status) {
    /* The name is in brackets, and may hold brackets and spaces itself. */
    char *first = text ? strchr(text, '(') : NULL, *last = first ? strrchr(first, ')') : NULL;
    if (!last || strlen(last) < 4) return false;
    uint64_t fields[STAT_EXIT + 1] = {0};
    size_t count = STAT_PARENT;
    for (char *next = last + 3; count <= STAT_EXIT && *next == ' ';) fields[count++] = strtoull(next, &next, 10);

    double ticks = (double)sysconf(_SC_CLK_TCK);
    snprintf(status->name, sizeof status->name, "%.*s", (int)(last - first - 1), first + 1);
    status->parent = (pid_t)fields[STAT_PARENT];
    status->is_dead = (last[2] == 'Z' || last[2] == 'X') && fields[STAT_THREADS] <= 1;
    status->wait_status = status->is_dead && count > STAT_EXIT ? (int)fields[STAT_EXIT] : -1;
    status->touched = (int64_t)fields[STAT_FAULTS] * sysconf(_SC_PAGESIZE);
    status->cpu_seconds = (double)(fields[STAT_USER] + fields[STAT_SYSTEM]) / ticks;
    status->started = (double)fields[STAT_START] / ticks;
    return true;
}

bool proc_status(pid_t pid, struct proc_status *status) {
    struct buffer buffer = {0};
    bool found = parse_status(proc_read(&buffer, "/proc/%d/stat", pid), status);
    buffer_clear(&buffer);
    return found;
}

bool proc_sizes(pid_t pid, struct proc_sizes *sizes) {
    struct buffer buffer = {0};
    char *next = proc_read(&buffer, "/proc/%d/statm", pid);
    *sizes = (struct proc_sizes){0};
    if (next) {
        int64_t page = sysconf(_SC_PAGESIZE);
        sizes->vms = strtoll(next, &next, 10) * page;
        sizes->rss = strtoll(next, &next, 10) * page;
        sizes->shared = strtoll(next, &next, 10) * page;
    }
    buffer_clear(&buffer);
    return sizes->vms > 0;
}

int64_t proc_peak_rss(pid_t pid) {
    struct buffer buffer = {0};
    int64_t peak = proc_field(proc_read(&buffer, "/proc/%d/status", pid), "VmHWM");
    buffer_clear(&buffer);
    return peak;
}

static int64_t sum_of_field(const char *text, const char *name) {
    char needle[32];
    snprintf(needle, sizeof needle, "\n%s:", name);
    int64_t sum = 0;
    for (; (text = strstr(text, needle)); text++) sum += proc_field(text, name);
    return sum;
}

bool proc_own_sizes(pid_t pid, struct proc_own_sizes *sizes) {
    struct buffer buffer = {0};
    const char *text = proc_read(&buffer, "/proc/%d/smaps_rollup", pid);
    if (!text) text = proc_read(&buffer, "/proc/%d/smaps", pid); /* before Linux 4.14, and in gVisor */
    int64_t found = text ? sum_of_field(text, "Pss") : 0;
    if (found) {
        sizes->pss = found;
        sizes->private_dirty = sum_of_field(text, "Private_Dirty") + sum_of_field(text, "Private_Hugetlb");
        sizes->private_bytes = sizes->private_dirty + sum_of_field(text, "Private_Clean");
    }
    buffer_clear(&buffer);
    return found;
}

bool proc_descends_from(pid_t pid, pid_t ancestor) {
    struct proc_status status;
    for (int depth = 0; depth < LIMIT_NESTING && proc_status(pid, &status); depth++, pid = status.parent)
        if (status.parent == ancestor) return true;
    return false;
}

void proc_each(void (*visit)(pid_t pid, uint64_t inode, void *context), void *context) {
    DIR *folder = opendir("/proc");
    if (!folder) return;
    int64_t pid;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (text_to_integer(entry->d_name, &pid)) visit((pid_t)pid, entry->d_ino, context);
    closedir(folder);
}
