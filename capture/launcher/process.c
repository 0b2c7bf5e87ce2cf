#include "capture/launcher/process.h"

#include "capture/host/proc.h"
#include "capture/launcher/command.h"
#include "formats/event/facts.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* Linux 6.15's struct pidfd_info, which older headers lack. */
struct handle_information {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};

enum { INFORMATION_HAS_EXIT = 1 << 3 };
#define HANDLE_GET_INFORMATION _IOWR(0xff, 11, struct handle_information)

static void describe_command(pid_t pid, struct catalog *catalog) {
    struct buffer words = {0}, line = {0};
    const char *text = proc_read(&words, "/proc/%d/cmdline", pid);
    for (size_t at = 0; text && at < words.size; at += strlen(text + at) + 1) command_append_word(&line, text + at);
    catalog_set_fact(catalog, FACT_COMMAND, buffer_text(&line));
    buffer_clear(&words);
    buffer_clear(&line);
}

void process_describe(pid_t pid, int64_t wall_clock, struct catalog *catalog) {
    char host[HOST_NAME_MAX + 1] = "", link[32], directory[PATH_MAX] = "";
    gethostname(host, HOST_NAME_MAX);
    catalog_set_fact(catalog, FACT_HOST, host);
    const struct passwd *user = getpwuid(geteuid());
    if (user) catalog_set_fact(catalog, FACT_USER, user->pw_name);
    catalog_set_fact_integer(catalog, FACT_PID, pid);
    struct proc_status status;
    if (proc_status(pid, &status)) catalog_set_fact_integer(catalog, FACT_PARENT_PID, status.parent);
    describe_command(pid, catalog);
    snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    if (readlink(link, directory, sizeof directory - 1) > 0) catalog_set_fact(catalog, FACT_DIRECTORY, directory);
    catalog_set_fact_integer(catalog, FACT_WALL_CLOCK, wall_clock);
    catalog_set_fact(catalog, FACT_MEMCAP_VERSION, MEMCAP_VERSION);
}

struct watched_process *process_create(pid_t pid, struct trace_stream *stream, struct ring_consumer *ring, int socket) {
    struct watched_process *process = memory_zeroed(1, sizeof *process);
    process->pid = pid;
    process->claimed_status = -1;
    process->stream = stream;
    process->ring = ring;
    process->socket = socket;
    process->handle = (int)syscall(SYS_pidfd_open, pid, 0);
    struct proc_status status;
    if (proc_status(pid, &status)) process->started = status.started;
    cgroup_of_process(pid, &process->cgroup);
    return process;
}

static void close_descriptor(int *descriptor) {
    if (*descriptor >= 0) close(*descriptor);
    *descriptor = -1;
}

void process_destroy(struct watched_process *process) {
    ring_consumer_destroy(process->ring);
    trace_stream_finish(process->stream);
    close_descriptor(&process->socket);
    close_descriptor(&process->handle);
    free(process);
}

static void take_event(void *owner, const struct event *event) {
    struct watched_process *process = owner;
    if (event->kind == EVENT_OUT_OF_MEMORY) {
        process->has_urgent_news = process->is_out_of_memory = true;
    } else if (event->kind == EVENT_LOST) {
        process->lost_events += event->size;
    } else if (process->is_out_of_memory && !(event->flags & CALL_FAILED)) {
        bool ends_root = event->kind == EVENT_CALL_EXIT &&
                         !catalog_module(trace_stream_catalog(process->stream), event->module)->parent;
        if (ends_root || event->kind == EVENT_STEP_END || event->kind == EVENT_USER_STEP)
            process->is_out_of_memory = false;
    }
    trace_stream_event(process->stream, event);
}

static void take_record(void *owner, const struct record *record) {
    trace_stream_record(((struct watched_process *)owner)->stream, record);
}

static void take_child_end(void *owner, int pid, int ending) {
    const struct watched_process *process = owner;
    process->on_child_end(process->owner, pid, ending);
}

static uint64_t drain(struct watched_process *process, bool is_last) {
    struct ring_sink sink = {take_event, take_record, take_child_end, trace_stream_catalog(process->stream), process};
    return process->ring ? ring_consumer_drain(process->ring, &sink, is_last) : 0;
}

uint64_t process_drain(struct watched_process *process) { return drain(process, false); }

void process_drain_last(struct watched_process *process) {
    if (!process->ring) return;
    drain(process, true);
    process->claimed_status = ring_consumer_exit_status(process->ring);
    if (ring_consumer_is_disconnected(process->ring))
        catalog_set_fact(trace_stream_catalog(process->stream), FACT_STOPPED, "1");
    ring_consumer_destroy(process->ring);
    process->ring = NULL;
    close_descriptor(&process->socket);
}

/* A closed socket is no sign of death: daemons close every descriptor, and carry on. */
void process_hear_socket(struct watched_process *process) {
    char bytes[256];
    ssize_t size = recv(process->socket, bytes, sizeof bytes, MSG_DONTWAIT);
    if (!size || (size < 0 && errno != EAGAIN)) close_descriptor(&process->socket);
}

bool process_is_dead(const struct watched_process *process) {
    struct proc_status status;
    if (proc_status(process->pid, &status)) return status.is_dead || status.started != process->started;
    return kill(process->pid, 0) && errno == ESRCH;
}

void process_mark_dead(struct watched_process *process, uint64_t time) {
    process->died_at = MAXIMUM(time, 1);
    catalog_set_fact_integer(trace_stream_catalog(process->stream), FACT_ENDED_TIME, (int64_t)time);
    if (!process->is_sampled) return;
    struct machine machine;
    struct record_field fields[MACHINE_FIELDS];
    machine_read(&process->cgroup, &machine);
    trace_stream_record(process->stream,
                        &(struct record){"host_end", time, 0, fields, machine_fields(&machine, fields)});
}

void process_seek_ending(struct watched_process *process) {
    struct handle_information information = {.mask = INFORMATION_HAS_EXIT};
    struct proc_status status;
    if (process->has_ending) return;
    /* Until its parent waits for it, /proc has the status (or 0, where it will not say); after that, only a recent
     * kernel's pidfd does. */
    if (proc_status(process->pid, &status) && status.started == process->started && status.wait_status > 0)
        process_set_ending(process, command_ending_of(status.wait_status));
    else if (!ioctl(process->handle, HANDLE_GET_INFORMATION, &information) && information.mask & INFORMATION_HAS_EXIT)
        process_set_ending(process, command_ending_of(information.wait_status));
}

void process_settle_ending(struct watched_process *process) {
    if (!process->has_ending && process->claimed_status >= 0) process_set_ending(process, process->claimed_status);
}

void process_set_ending(struct watched_process *process, int ending) {
    char text[32];
    snprintf(text, sizeof text, ending < 0 ? "signal %d" : "exit %d", abs(ending));
    catalog_set_fact(trace_stream_catalog(process->stream), FACT_ENDED, text);
    process->has_ending = true;
    process->ending = ending;
}

const char *process_fact(const struct watched_process *process, const char *key) {
    return catalog_fact(trace_stream_catalog(process->stream), key);
}
