#include "capture/launcher/relay.h"

#include "capture/launcher/witness.h"
#include "formats/base/memory.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool relay_open(struct relay *relay, struct error *error) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP};
    *relay = (struct relay){.witness = -1};
    sigset_t handled;
    sigfillset(&handled);
    for (size_t i = 0; i < COUNT_OF(faults); i++) sigdelset(&handled, faults[i]);
    relay->inheritance.ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
    sigprocmask(SIG_BLOCK, &handled, &relay->inheritance.blocked);
    relay->descriptor = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    return relay->descriptor >= 0 || error_set(error, "cannot watch for signals: %s", strerror(errno));
}

void relay_call_witness(struct relay *relay, char **words) { relay->witness = witness_start(words); }

void relay_dismiss_witness(struct relay *relay) {
    witness_stop(relay->witness);
    relay->witness = -1;
}

static bool is_stop(int number) { return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU; }

static bool is_pending(int number) {
    sigset_t pending;
    return !sigpending(&pending) && sigismember(&pending, number);
}

/* A stop cancels a continue that is waiting, and the reverse. The witness has then lost this one, but the command may
 * have had both, and passing on the earlier would undo the later. */
static bool is_overtaken(int number) {
    if (number == SIGCONT) return is_pending(SIGTSTP) || is_pending(SIGTTIN) || is_pending(SIGTTOU);
    return is_stop(number) && is_pending(SIGCONT);
}

static void pass_on(const struct relay *relay, const struct command *command, const struct signalfd_siginfo *signal) {
    int number = (int)signal->ssi_signo;
    if (!command->pid || command->has_ended) return;
    bool reached_job = relay->witness >= 0 ? witness_got(relay->witness, number) : signal->ssi_code == SI_KERNEL;
    bool reached_command = reached_job && getpgid(command->pid) == getpgrp();
    if (number == SIGCONT && command->is_stopped) reached_command = false;
    if (!reached_command && !is_overtaken(number) && (pid_t)signal->ssi_pid != command->pid) kill(command->pid, number);
}

struct relay_news relay_handle(struct relay *relay, struct command *command) {
    struct relay_news news = {0};
    for (struct signalfd_siginfo signal; read(relay->descriptor, &signal, sizeof signal) == sizeof signal;) {
        int number = (int)signal.ssi_signo;
        command_reap(command);
        /* SIGPIPE and SIGXFSZ come of our own writes. */
        if (number == SIGCHLD || (pid_t)signal.ssi_pid == getpid()) continue;
        if (is_stop(number)) relay->stop_signal = number;
        if (number == SIGCONT) relay->stop_signal = 0;
        news.job_may_end |=
            number == SIGTERM || number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGXCPU;
        pass_on(relay, command, &signal);
    }
    news.should_stop = relay->stop_signal && command->is_stopped;
    return news;
}

void relay_stop(struct relay *relay, struct command *command) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, relay->stop_signal);
    if (!is_pending(SIGCONT)) {
        /* Raising cancels a continue that came since the look. The command then shows that there was one. */
        raise(relay->stop_signal);
        command_reap(command);
        if (!command->is_stopped) sigtimedwait(&stop, NULL, &(struct timespec){0});
        pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
        pthread_sigmask(SIG_BLOCK, &stop, NULL);
    }
    relay->stop_signal = 0;
}

void relay_wait(struct relay *relay, struct command *command) {
    while (!command->has_ended) {
        poll(&(struct pollfd){relay->descriptor, POLLIN}, 1, -1);
        if (relay_handle(relay, command).should_stop) relay_stop(relay, command);
    }
}
