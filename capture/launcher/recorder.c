#include "capture/launcher/recorder.h"

#include "capture/launcher/listener.h"
#include "capture/launcher/process.h"
#include "capture/launcher/write_queue.h"
#include "formats/base/limits.h"
#include "formats/cli/program.h"
#include "formats/event/facts.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum {
    TURN_MILLISECONDS = 20,
    BUSY_SLOTS = RING_SLOTS / 4, /* a ring that held this many is looked at again without a pause */
    SEAL_MICROSECONDS = 1000000,
    HURRIED_SEAL_MICROSECONDS = 100000,
    HURRY_MICROSECONDS = 60000000,
    ENDING_MICROSECONDS = 10000000, /* how long a dead process's parent gets to tell how it ended */
    EARLY_DELAY_MICROSECONDS = 200000,
    EARLY_BYTES = 1 << 20,
};

/* The command's own process, for as long as nothing has asked for a ring. */
struct expected {
    pid_t pid;
    struct catalog facts;
    struct buffer records;
};

struct recorder {
    struct sampler_options sampling;
    uint64_t origin;
    int64_t wall_clock;
    struct listener listener;
    struct write_queue *queue;
    struct trace_writer *writer;
    struct sampler *sampler;
    struct expected expected;
    ARRAY(struct watched_process *) processes;
    ARRAY(struct pollfd) polled;
    uint64_t sealed_at, hurry_until;
    bool is_busy, has_warned_of_loss;
    struct recorder_outcome outcome;
};

static uint64_t now(const struct recorder *recorder) { return ring_clock() - recorder->origin; }

struct recorder *recorder_create(int descriptor, struct sampler_options sampling, struct error *error) {
    struct listener listener;
    if (!listener_open(&listener, error)) return NULL;
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    struct recorder *recorder = memory_zeroed(1, sizeof *recorder);
    *recorder = (struct recorder){sampling, ring_clock(), wall.tv_sec * 1000000 + wall.tv_nsec / 1000, listener};
    recorder->queue = write_queue_create(descriptor);
    recorder->writer = trace_writer_create(
        descriptor,
        &(struct trace_writer_options){.write = write_queue_add, .owner = recorder->queue, .outlasts_limits = true});
    recorder->sampler = sampler_create(sampling, recorder->origin);
    return recorder;
}

void recorder_start(struct recorder *recorder) {
    write_queue_start(recorder->queue);
    sampler_start(recorder->sampler);
}

void recorder_stop(struct recorder *recorder) {
    write_queue_stop(recorder->queue);
    sampler_stop(recorder->sampler);
}

const char *recorder_address(const struct recorder *recorder) { return recorder->listener.address; }

static bool is_helper(const struct watched_process *process) { return process_fact(process, FACT_WORKER); }

struct recorder_outcome recorder_outcome(const struct recorder *recorder) {
    struct recorder_outcome outcome = recorder->outcome;
    array_each (process, &recorder->processes) outcome.running += (*process)->ring && !is_helper(*process);
    return outcome;
}

static struct watched_process *find_process(const struct recorder *recorder, pid_t pid) {
    for (size_t i = recorder->processes.count; i--;)
        if (recorder->processes.items[i]->pid == pid) return recorder->processes.items[i];
    return NULL;
}

static void copy_facts(struct catalog *to, const struct catalog *from) {
    array_each (fact, &from->facts) catalog_set_fact(to, fact->key, fact->value);
}

static void note_child_end(void *recorder, int pid, int ending) {
    struct watched_process *process = find_process(recorder, pid);
    if (process && !process->has_ending && ending > -NSIG && ending <= UINT8_MAX) process_set_ending(process, ending);
}

static void forget_expected(struct recorder *recorder) {
    sampler_forget(recorder->sampler, recorder->expected.pid);
    catalog_clear(&recorder->expected.facts);
    buffer_clear(&recorder->expected.records);
    recorder->expected.pid = 0;
}

static struct watched_process *add_process(struct recorder *recorder, pid_t pid, struct ring_consumer *ring,
                                           int socket) {
    struct watched_process *process = process_create(pid, trace_writer_add_process(recorder->writer), ring, socket);
    *array_push(&recorder->processes) = process;
    process->on_child_end = note_child_end;
    process->owner = recorder;
    struct catalog *catalog = trace_stream_catalog(process->stream);
    if (pid == recorder->expected.pid) copy_facts(catalog, &recorder->expected.facts);
    if (ring) process_describe(pid, recorder->wall_clock, catalog);

    if (pid == recorder->expected.pid && !(ring && recorder->sampling.only_once)) {
        struct record_field fields[RECORD_MOST_FIELDS];
        struct record record;
        struct slice early = slice_of(recorder->expected.records.bytes, recorder->expected.records.size);
        while (slice_left(&early) && record_decode(&early, &record, fields))
            trace_stream_record(process->stream, &record);
    }
    forget_expected(recorder);
    sampler_watch(recorder->sampler, pid, &process->cgroup, 0);
    process->is_sampled = true;
    return process;
}

void recorder_expect(struct recorder *recorder, pid_t pid) {
    struct cgroup cgroup;
    cgroup_of_process(pid, &cgroup);
    recorder->expected.pid = pid;
    process_describe(pid, recorder->wall_clock, &recorder->expected.facts);
    sampler_watch(recorder->sampler, pid, &cgroup, EARLY_DELAY_MICROSECONDS);
}

static void take_sample(pid_t pid, const struct record *record, void *context) {
    struct recorder *recorder = context;
    struct watched_process *process = find_process(recorder, pid);
    if (process && process->is_sampled && !write_queue_is_full(recorder->queue))
        trace_stream_record(process->stream, record);
    if (pid != recorder->expected.pid) return;
    record_encode(record, &recorder->expected.records);
    if (recorder->expected.records.size > EARLY_BYTES) add_process(recorder, pid, NULL, -1);
}

static void stop_sampling(struct recorder *recorder, struct watched_process *process) {
    if (process->is_sampled) sampler_forget(recorder->sampler, process->pid);
    process->is_sampled = false;
}

static void bury(struct recorder *recorder, struct watched_process *process) {
    if (process->died_at) return;
    process_seek_ending(process);
    process_drain_last(process);
    sampler_collect(recorder->sampler, take_sample, recorder);
    process_mark_dead(process, now(recorder));
    stop_sampling(recorder, process);
    trace_stream_flush(process->stream);
}

void recorder_note_ending(struct recorder *recorder, pid_t pid, int ending) {
    sampler_collect(recorder->sampler, take_sample, recorder);
    struct watched_process *process =
        pid == recorder->expected.pid ? add_process(recorder, pid, NULL, -1) : find_process(recorder, pid);
    if (!process) return;
    if (!recorder->outcome.processes && !recorder->outcome.has_declined)
        catalog_set_fact(trace_stream_catalog(process->stream), FACT_WARNING_PREFIX "no_torch",
                         "memcap never saw this process import torch, so it has host samples and no allocations.");
    process_set_ending(process, ending);
    bury(recorder, process);
}

static void tell_of_losses(struct recorder *recorder, const struct watched_process *process) {
    if (!process->lost_events || recorder->has_warned_of_loss) return;
    recorder->has_warned_of_loss = true;
    program_say("some events of process %d were lost, so figures from there on are inexact", process->pid);
}

static void remove_process(struct recorder *recorder, struct watched_process *process) {
    process_drain_last(process);
    stop_sampling(recorder, process);
    tell_of_losses(recorder, process);
    process_settle_ending(process);
    const char *exception = process_fact(process, FACT_EXCEPTION);
    bool has_failed = process->has_ending ? process->ending : process->died_at || exception;
    struct recorder_outcome *outcome = &recorder->outcome;
    outcome->ran_out_of_memory |=
        has_failed && (process->is_out_of_memory || (exception && !strcmp(exception, "OutOfMemoryError")));
    outcome->was_killed |= process->has_ending && process->ending == -SIGKILL;
    outcome->has_unknown_ending |= process->died_at && !process->has_ending;
    for (size_t i = 0; i < recorder->processes.count; i++)
        if (recorder->processes.items[i] == process) array_remove(&recorder->processes, i, 1);
    process_destroy(process);
}

static void admit(struct recorder *recorder, pid_t pid, int socket) {
    struct watched_process *earlier = find_process(recorder, pid); /* it has since called exec */
    if (earlier) remove_process(recorder, earlier);
    struct error error = {"a trace has no room for more processes"};
    struct ring_consumer *ring =
        recorder->outcome.processes + 1 < LIMIT_PROCESSES ? ring_consumer_create(recorder->origin, &error) : NULL;
    if (!ring) {
        program_say("process %d is not recorded: %s", pid, error.message);
        recorder->outcome.has_declined = true;
        close(socket);
        return;
    }
    /* The process waits for the offer, so until then it is there to be described. */
    add_process(recorder, pid, ring, socket);
    ring_consumer_offer(ring, socket);
    recorder->outcome.processes++;
}

static void admit_caller(struct recorder *recorder) {
    pid_t pid;
    int socket = listener_accept(&recorder->listener, &pid);
    if (socket >= 0) {
        admit(recorder, pid, socket);
    } else if (errno == EMFILE || errno == ENFILE) {
        program_say("no more processes are recorded: %s", strerror(errno));
        listener_close(&recorder->listener);
    }
}

static void wait_for_work(struct recorder *recorder, int wake) {
    recorder->polled.count = 0;
    *array_push(&recorder->polled) = (struct pollfd){wake, POLLIN};
    *array_push(&recorder->polled) = (struct pollfd){recorder->listener.socket, POLLIN};
    array_each (process, &recorder->processes) {
        *array_push(&recorder->polled) = (struct pollfd){(*process)->socket, POLLIN};
        *array_push(&recorder->polled) = (struct pollfd){(*process)->died_at ? -1 : (*process)->handle, POLLIN};
    }
    poll(recorder->polled.items, recorder->polled.count, recorder->is_busy ? 0 : TURN_MILLISECONDS);
}

static void tend(struct recorder *recorder, struct watched_process *process, const struct pollfd polled[2]) {
    if (polled[0].revents) process_hear_socket(process);
    if (process->died_at) {
        process_seek_ending(process);
    } else if (process->handle >= 0 ? polled[1].revents : process_is_dead(process)) {
        bury(recorder, process);
    } else if (!write_queue_is_full(recorder->queue)) {
        recorder->is_busy |= process_drain(process) >= BUSY_SLOTS;
        if (process->is_sampled && is_helper(process)) stop_sampling(recorder, process);
    }
    if (process->has_urgent_news) trace_stream_flush(process->stream);
    process->has_urgent_news = false;
    tell_of_losses(recorder, process);
}

static bool is_over(const struct recorder *recorder, const struct watched_process *process) {
    if (process->died_at) return process->has_ending || now(recorder) > process->died_at + ENDING_MICROSECONDS;
    return process->ring && ring_consumer_is_disconnected(process->ring);
}

static void check_writing(struct recorder *recorder) {
    const struct error *failure = recorder->writer ? trace_writer_failure(recorder->writer) : NULL;
    int cause = write_queue_failure(recorder->queue);
    if (recorder->outcome.has_failed || (!failure && !cause)) return;
    recorder->outcome.has_failed = true;
    program_say(
        "%s%s; it keeps what was written, and the rest of the run is not recorded",
        cause ? "cannot write the trace: " : "the trace has stopped: ", cause ? strerror(cause) : failure->message);
    listener_close(&recorder->listener);
    forget_expected(recorder);
    while (recorder->processes.count) remove_process(recorder, recorder->processes.items[0]);
}

static void seal(struct recorder *recorder) {
    trace_writer_flush(recorder->writer);
    recorder->sealed_at = now(recorder);
}

void recorder_turn(struct recorder *recorder, int wake) {
    wait_for_work(recorder, wake);
    recorder->is_busy = false;
    const struct pollfd *polled = recorder->polled.items;
    for (size_t i = 0; 2 * i + 2 < recorder->polled.count; i++)
        tend(recorder, recorder->processes.items[i], &polled[2 * i + 2]);
    sampler_collect(recorder->sampler, take_sample, recorder);
    for (size_t i = recorder->processes.count; i--;)
        if (is_over(recorder, recorder->processes.items[i])) remove_process(recorder, recorder->processes.items[i]);
    if (polled[1].revents) admit_caller(recorder);

    bool is_hurried = now(recorder) < recorder->hurry_until || sampler_sees_danger(recorder->sampler);
    if (now(recorder) - recorder->sealed_at >= (is_hurried ? HURRIED_SEAL_MICROSECONDS : SEAL_MICROSECONDS))
        seal(recorder);
    check_writing(recorder);
}

void recorder_hurry(struct recorder *recorder) {
    array_each (process, &recorder->processes) process_drain(*process);
    seal(recorder);
    recorder->hurry_until = now(recorder) + HURRY_MICROSECONDS;
}

void recorder_finish(struct recorder *recorder) {
    listener_close(&recorder->listener);
    sampler_stop(recorder->sampler);
    sampler_collect(recorder->sampler, take_sample, recorder);
    array_each (process, &recorder->processes) {
        if (process_is_dead(*process)) bury(recorder, *process);
        if ((*process)->died_at) process_seek_ending(*process);
        process_drain_last(*process);
    }
    while (recorder->processes.count) remove_process(recorder, recorder->processes.items[0]);
    check_writing(recorder);
    trace_writer_close(recorder->writer, NULL);
    recorder->writer = NULL;
}

size_t recorder_unwritten(struct recorder *recorder) {
    size_t queued = write_queue_size(recorder->queue);
    check_writing(recorder);
    return queued;
}

void recorder_destroy(struct recorder *recorder) {
    if (recorder->writer) recorder_finish(recorder);
    forget_expected(recorder);
    sampler_destroy(recorder->sampler);
    write_queue_destroy(recorder->queue);
    array_clear(&recorder->processes);
    array_clear(&recorder->polled);
    free(recorder);
}
