#include "capture/launcher/session.h"

#include "capture/host/proc.h"
#include "capture/launcher/closing.h"
#include "capture/launcher/installation.h"
#include "capture/launcher/leftover_processes.h"
#include "capture/ring/layout.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/cli/program.h"
#include "formats/config/config.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SECOND = 1000000,
    STRAGGLER_MICROSECONDS = SECOND, /* what processes get, after the command, before memcap leaves the foreground */
    IDLE_MICROSECONDS = 60 * SECOND, /* in the background: how long it waits for another to import torch */
    TERMINATION_MICROSECONDS = 10 * SECOND, /* with no command: how long it records after SIGTERM */
    SLOW_DISK_MICROSECONDS = 3 * SECOND,
    DISK_POLL_MILLISECONDS = 2,
};

static bool open_recording(struct session *session, struct error *error) {
    const struct session_options *options = session->options;
    char *path = trace_file_name(options->output, options->words);
    bool opened = trace_file_open(&session->file, path, options->force, error);
    free(path);
    if (!opened) return false;
    const struct trace_file *file = &session->file;
    if (file->moved_to && !options->quiet) program_say("moved the earlier %s to %s", file->path, file->moved_to);
    if (file->taken) program_say("%s is still being written, so this run goes to %s", file->taken, file->path);
    if (!relay_open(&session->relay, error)) return false;
    session->recorder = recorder_create(file->descriptor, options->sampling, error);
    return session->recorder;
}

static void set_variable(const char *name, const char *value) {
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

/* An outer memcap's boot folder goes, or each would hand over to the other as the user's own sitecustomize. */
static void prepend_to_python_path(const char *boot_folder) {
    const char *before = getenv("PYTHONPATH");
    char *entries = before && *before ? memory_string(before) : NULL, *rest = entries;
    struct buffer path = {0};
    buffer_print(&path, "%s", boot_folder);
    for (const char *entry; (entry = strsep(&rest, ":"));)
        if (!text_ends_with(entry, "/memcap/_boot")) buffer_print(&path, ":%s", entry);
    setenv("PYTHONPATH", buffer_text(&path), 1);
    buffer_clear(&path);
    free(entries);
}

static void prepare_environment(const struct session *session, const char *boot_folder) {
    const struct session_options *options = session->options;
    if (getenv("MEMCAP_SESSION") && !options->quiet)
        program_say("running under another memcap, whose trace will not have this command's processes");
    char *trace = realpath(session->file.path, NULL);
    set_variable("MEMCAP_SESSION", recorder_address(session->recorder));
    set_variable("MEMCAP_TRACE", trace);
    set_variable(CONFIG_VARIABLE, options->configuration);
    prepend_to_python_path(boot_folder);
    free(trace);
}

/* Each recorded process takes two descriptors. The command has already inherited the user's own limit. */
static void allow_many_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* A stopped job is often killed next, so the disk gets a moment to take what has been sealed. */
static void stop_with_job(struct session *session) {
    for (uint64_t start = ring_clock(); recorder_unwritten(session->recorder) && ring_clock() - start < SECOND;)
        poll(NULL, 0, DISK_POLL_MILLISECONDS);
    relay_stop(&session->relay, &session->command);
}

/* Returns whether the job was told to end. */
static bool take_turn(struct session *session) {
    recorder_turn(session->recorder, session->relay.descriptor);
    struct relay_news news = relay_handle(&session->relay, &session->command);
    if (news.job_may_end || news.should_stop) recorder_hurry(session->recorder);
    if (news.should_stop) stop_with_job(session);
    return news.job_may_end;
}

/* Whether some process has our address in its environment, and so might yet import torch. */
static bool has_leftovers(const struct session *session) {
    char *entry = text_format("MEMCAP_SESSION=%s", recorder_address(session->recorder));
    bool found = leftover_processes_exist(entry, session->started);
    free(entry);
    return found;
}

static bool has_stragglers(const struct session *session) {
    struct recorder_outcome outcome = recorder_outcome(session->recorder);
    if (outcome.has_failed) return false;
    return outcome.processes ? outcome.running : !session->command.ending && has_leftovers(session);
}

static void silence(int stream) {
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, stream);
    close(nothing);
}

/* Returns true in the copy that carries on, away from the terminal and from whoever waits for this one. */
static bool leave_foreground(void) {
    pid_t copy = fork();
    if (copy > 0) return false;
    if (!copy) setsid();
    return true;
}

/* memcap.record() sends a byte when it is over, whatever its forked children may still be doing. */
static bool is_dismissed(const struct session *session) {
    char byte;
    return !session->options->words && recv(STDOUT_FILENO, &byte, 1, MSG_DONTWAIT) == 1;
}

static void record_while(struct session *session, bool (*is_wanted)(const struct session *, uint64_t idle)) {
    uint64_t deadline = UINT64_MAX, active_at = ring_clock(), asked_at = 0;
    for (uint64_t now; (now = ring_clock()) < deadline && !is_dismissed(session);) {
        if (recorder_outcome(session->recorder).running) {
            active_at = now;
            asked_at = 0;
        } else if (now - asked_at > SECOND / 4) {
            if (!is_wanted(session, now - active_at)) break;
            asked_at = now;
        }
        if (take_turn(session)) deadline = MINIMUM(deadline, now + TERMINATION_MICROSECONDS);
    }
}

static bool awaits_leftovers(const struct session *session, uint64_t idle) {
    return idle < IDLE_MICROSECONDS && !recorder_outcome(session->recorder).has_failed && has_leftovers(session);
}

static bool awaits_served(const struct session *session, uint64_t idle) {
    struct recorder_outcome outcome = recorder_outcome(session->recorder);
    struct proc_status status;
    (void)idle;
    return !outcome.processes && !outcome.has_failed && proc_status(session->options->served, &status) &&
           !status.is_dead;
}

static void wait_for_disk(struct session *session) {
    bool has_told = false;
    uint64_t start = ring_clock();
    for (size_t left; (left = recorder_unwritten(session->recorder));) {
        if (!has_told && ring_clock() - start > SLOW_DISK_MICROSECONDS) {
            program_say("waiting for the disk to take the last %s of %s; Ctrl-C gives up",
                        size_text(left, UNIT_AUTO).text, session->file.path);
            has_told = true;
        }
        poll(&(struct pollfd){session->relay.descriptor, POLLIN}, 1, DISK_POLL_MILLISECONDS);
        if (relay_handle(&session->relay, &session->command).job_may_end && has_told)
            _exit(command_status(&session->command));
    }
}

static void finish(struct session *session) {
    recorder_finish(session->recorder);
    wait_for_disk(session);
    session->outcome = recorder_outcome(session->recorder);
    recorder_destroy(session->recorder);
    session->recorder = NULL;
    if (close(session->file.descriptor) && !session->outcome.has_failed)
        program_say("the end of %s may be missing: %s", session->file.path, strerror(errno));
    session->file.descriptor = -1;
    closing_tell(session);
}

static void follow_stragglers(struct session *session) {
    program_say("the command has left processes running; they are recorded to %s, in the background, until they end",
                session->file.path);
    recorder_stop(session->recorder);
    relay_dismiss_witness(&session->relay);
    if (!leave_foreground()) _exit(command_status(&session->command));
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) silence(stream);
    recorder_start(session->recorder);
    record_while(session, awaits_leftovers);
}

static int record_command(struct session *session, struct error *error) {
    char *const *words = session->options->words;
    int status = command_check(words[0], error);
    if (status) return status;
    char *boot_folder = installation_boot_folder(error);
    bool is_ready = boot_folder && open_recording(session, error);
    if (is_ready) prepare_environment(session, boot_folder);
    free(boot_folder);
    status =
        is_ready ? command_start(&session->command, words, &session->relay.inheritance, -1, error) : EXIT_OWN_FAILURE;
    if (status) return status;

    struct proc_status own;
    if (proc_status(getpid(), &own)) session->started = own.started;
    relay_call_witness(&session->relay, session->options->own_words);
    allow_many_descriptors();
    recorder_expect(session->recorder, session->command.pid);
    recorder_start(session->recorder);
    while (!session->command.has_ended) take_turn(session);
    recorder_note_ending(session->recorder, session->command.pid, session->command.ending);
    for (uint64_t start = ring_clock(); has_stragglers(session); take_turn(session)) {
        if (ring_clock() - start < STRAGGLER_MICROSECONDS) continue;
        follow_stragglers(session);
        break;
    }
    finish(session);
    return 0;
}

void session_answer(const char *verdict, const char *detail, const char *path, const char *configuration) {
    dprintf(STDOUT_FILENO, "%s%c%s%c%s%c%s%c", verdict, 0, detail, 0, path, 0, configuration ? configuration : "", 0);
}

/* The served process must not find a child that it did not ask for, hence the fork. It knows that the trace is complete
 * when our standard output closes. */
static int serve(struct session *session, struct error *error) {
    if (!leave_foreground()) _exit(0);
    if (!open_recording(session, error)) return EXIT_OWN_FAILURE;
    session_answer("ready", recorder_address(session->recorder), session->file.path, session->options->configuration);
    recorder_start(session->recorder);
    record_while(session, awaits_served);
    finish(session);
    return 0;
}

int session_run(const struct session_options *options) {
    struct session session = {options, .relay.witness = -1, .file.descriptor = -1};
    struct error error;
    int failure = options->words ? record_command(&session, &error) : serve(&session, &error);
    if (failure && options->words) program_say("%s", error.message);
    if (failure && !options->words) session_answer("failed", error.message, "", "");
    if (session.recorder) recorder_destroy(session.recorder);
    if (session.file.descriptor >= 0) close(session.file.descriptor);
    trace_file_clear(&session.file);
    relay_dismiss_witness(&session.relay);
    return failure ? failure : command_status(&session.command);
}
