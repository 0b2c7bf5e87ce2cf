/* One recorded process: its ring, its stream in the trace, and how it ended. */
#pragma once

#include "capture/host/machine.h"
#include "capture/ring/consumer.h"
#include "formats/trace/writer.h"

struct watched_process {
    pid_t pid;
    int handle; /* a pidfd, readable once it has died; -1 before Linux 5.3 */
    int socket; /* readable when it wants to be drained; -1 once closed */
    double started;
    struct cgroup cgroup;
    struct trace_stream *stream;
    struct ring_consumer *ring; /* NULL once it has had its last drain */

    uint64_t died_at; /* on the events' clock, or 0 */
    bool has_ending;
    int ending;         /* an exit status, or minus a signal's number */
    int claimed_status; /* what it passed to exit(), or -1 */
    bool is_sampled;

    uint64_t lost_events;
    bool has_urgent_news;  /* since this was last cleared */
    bool is_out_of_memory; /* an allocation has failed, and no step or root's call has succeeded since */

    void (*on_child_end)(void *owner, int pid, int ending);
    void *owner;
};

/* The facts that only /proc can tell. `wall_clock` is in Unix microseconds. */
void process_describe(pid_t pid, int64_t wall_clock, struct catalog *catalog);

/* Takes over the ring and the socket, which may be NULL and -1. */
struct watched_process *process_create(pid_t pid, struct trace_stream *stream, struct ring_consumer *ring, int socket);
/* Finishes its stream. */
void process_destroy(struct watched_process *process);

/* Returns how many slots it freed. */
uint64_t process_drain(struct watched_process *process);
/* Takes all that is left in the ring, and lets the ring go. */
void process_drain_last(struct watched_process *process);
void process_hear_socket(struct watched_process *process);
/* Asks the kernel. Where there is a `handle`, polling that is cheaper. */
bool process_is_dead(const struct watched_process *process);
/* Notes the time of death, and the state of the machine at that time. */
void process_mark_dead(struct watched_process *process, uint64_t time);
/* For one that is dead, and not our child. The kernel tells only at certain moments, so ask again. */
void process_seek_ending(struct watched_process *process);
/* No better word will come: takes its own, if it left any. */
void process_settle_ending(struct watched_process *process);
void process_set_ending(struct watched_process *process, int ending);

const char *process_fact(const struct watched_process *process, const char *key);
