#include "capture/host/machine.h"

#include "capture/host/proc.h"
#include "formats/base/text.h"

#include <stdio.h>

static const struct file_names {
    const char *limit, *usage, *events, *active_cache, *inactive_cache;
} file_names[] = {
    [1] = {"memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_active_file",
           "total_inactive_file"},
    [2] = {"memory.max", "memory.current", "memory.events", "active_file", "inactive_file"},
};

static int64_t read_number(const char *folder, const char *name) {
    struct buffer buffer = {0};
    const char *text = proc_read(&buffer, "%s/%s", folder, name);
    int64_t number = text && *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : -1;
    buffer_clear(&buffer);
    return number;
}

static bool list_has(const char *list, const char *word) {
    char *padded = text_format(",%s,", list), *needle = text_format(",%s,", word);
    bool found = strstr(padded, needle);
    free(padded);
    free(needle);
    return found;
}

/* Lines are "4:cpu,memory:/path" in version 1, and "0::/path" in version 2. A host can have both. */
static int find_membership(char *lines, const char **path) {
    int version = 0;
    for (char *line; (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !list_has(controllers, "memory"))) continue;
        *path = line;
        version = *controllers ? 1 : 2;
        if (version == 1) break;
    }
    return version;
}

/* A line is "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS". Returns the mount point's length. */
static size_t find_folder(char *lines, int version, const char *path, char *folder) {
    size_t length = 0;
    for (char *line; (line = strsep(&lines, "\n"));) {
        const char *kind = strstr(line, version == 1 ? " - cgroup " : " - cgroup2 "), *words[5];
        if (!kind || (version == 1 && !list_has(strrchr(kind, ' ') + 1, "memory"))) continue;
        for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = strsep(&line, " ");
        if (!line) continue;
        /* A container's mount shows only its own part of the tree. */
        size_t hidden = strcmp(words[3], "/") ? strlen(words[3]) : 0;
        if (strncmp(path, words[3], hidden) != 0 || (path[hidden] && path[hidden] != '/')) continue;
        snprintf(folder, PATH_MAX, "%s%s", words[4], strcmp(path + hidden, "/") ? path + hidden : "");
        length = strlen(words[4]);
    }
    return length;
}

static void climb(char *folder, size_t top, int version, struct cgroup *cgroup) {
    int64_t lowest = INT64_MAX;
    for (char *slash = folder + strlen(folder); slash && slash >= folder + top; slash = strrchr(folder, '/')) {
        *slash = 0;
        if (read_number(folder, file_names[version].usage) < 0) continue;
        int64_t limit = read_number(folder, file_names[version].limit);
        if (limit < 0 || limit > INT64_MAX / 2) limit = INT64_MAX;
        if (!cgroup->version) snprintf(cgroup->own, PATH_MAX, "%s", folder);
        /* Of equal limits, the outer one is met first, since its usage includes the inner one's. */
        if (!cgroup->version || (limit <= lowest && limit != INT64_MAX)) {
            snprintf(cgroup->limited, PATH_MAX, "%s", folder);
            lowest = limit;
        }
        cgroup->version = version;
    }
}

void cgroup_locate(const char *memberships, const char *mounts, struct cgroup *cgroup) {
    char *membership_lines = memory_string(memberships), *mount_lines = memory_string(mounts), folder[PATH_MAX];
    const char *path = NULL;
    int version = find_membership(membership_lines, &path);
    size_t top = version ? find_folder(mount_lines, version, path, folder) : 0;
    cgroup->version = 0;
    if (top) climb(folder, top, version, cgroup);
    free(membership_lines);
    free(mount_lines);
}

void cgroup_of_process(pid_t pid, struct cgroup *cgroup) {
    struct buffer memberships = {0}, mounts = {0};
    proc_read(&memberships, "/proc/%d/cgroup", pid);
    proc_read(&mounts, "/proc/self/mountinfo");
    cgroup_locate(buffer_text(&memberships), buffer_text(&mounts), cgroup);
    buffer_clear(&memberships);
    buffer_clear(&mounts);
}

static void read_cgroup(const struct cgroup *cgroup, struct machine *machine, struct buffer *buffer) {
    const struct file_names *names = &file_names[cgroup->version];
    int64_t limit = read_number(cgroup->limited, names->limit);
    if (limit > 0 && limit < machine->host_total) machine->cgroup_limit = limit;
    machine->cgroup_usage = read_number(cgroup->limited, names->usage);
    machine->cgroup_oom_kills = proc_field(proc_read(buffer, "%s/%s", cgroup->own, names->events), "oom_kill");
    const char *text = proc_read(buffer, "%s/memory.stat", cgroup->limited);
    int64_t active = proc_field(text, names->active_cache), inactive = proc_field(text, names->inactive_cache);
    if (active >= 0 && inactive >= 0) machine->cgroup_cache = active + inactive;
}

void machine_read(const struct cgroup *cgroup, struct machine *machine) {
    struct buffer buffer = {0};
    *machine = (struct machine){-1, -1, -1, -1, -1, -1, -1};
    const char *text = proc_read(&buffer, "/proc/meminfo");
    machine->host_total = proc_field(text, "MemTotal");
    machine->host_available = proc_field(text, "MemAvailable");
    machine->host_oom_kills = proc_field(proc_read(&buffer, "/proc/vmstat"), "oom_kill");
    if (cgroup->version) read_cgroup(cgroup, machine, &buffer);
    buffer_clear(&buffer);
}

size_t machine_fields(const struct machine *machine, struct record_field *fields) {
    const struct record_field all[MACHINE_FIELDS] = {
        {"host_total", .integer = machine->host_total},
        {"host_available", .integer = machine->host_available},
        {"host_oom_kills", .integer = machine->host_oom_kills},
        {"cgroup_limit", .integer = machine->cgroup_limit},
        {"cgroup_usage", .integer = machine->cgroup_usage},
        {"cgroup_cache", .integer = machine->cgroup_cache},
        {"cgroup_oom_kills", .integer = machine->cgroup_oom_kills},
    };
    size_t count = 0;
    for (size_t i = 0; i < MACHINE_FIELDS; i++)
        if (all[i].integer >= 0) fields[count++] = all[i];
    return count;
}

double machine_fullness(const struct machine *machine) {
    double host = 0, cgroup = 0;
    if (machine->host_total > 0 && machine->host_available >= 0)
        host = 1 - (double)machine->host_available / (double)machine->host_total;
    if (machine->cgroup_limit > 0)
        cgroup = (double)(machine->cgroup_usage - MAXIMUM(machine->cgroup_cache, 0)) / (double)machine->cgroup_limit;
    return MAXIMUM(host, cgroup);
}

double cgroup_rough_fullness(const struct cgroup *cgroup, int64_t limit) {
    if (!cgroup->version || limit <= 0) return 0;
    return (double)read_number(cgroup->limited, file_names[cgroup->version].usage) / (double)limit;
}
