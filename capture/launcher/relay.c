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

static void pass_on(const struct relay *relay, const struct command *command, const struct signalfd_siginfo *signal) {
    int number = (int)signal->ssi_signo;
    if (!command->pid || command->has_ended) return;
    bool reached_job = relay->witness >= 0 ? witness_got(relay->witness, number) : signal->ssi_code == SI_KERNEL;
    bool reached_command = reached_job && getpgid(command->pid) == getpgrp();
    if (number == SIGCONT && command->is_stopped) reached_command = false;
    if (!reached_command && (pid_t)signal->ssi_pid != command->pid) kill(command->pid, number);
}

struct relay_news relay_handle(struct relay *relay, struct command *command) {
    struct relay_news news = {0};
    for (struct signalfd_siginfo signal; read(relay->descriptor, &signal, sizeof signal) == sizeof signal;) {
        int number = (int)signal.ssi_signo;
        command_reap(command);
        /* SIGPIPE and SIGXFSZ come of our own writes. */
        if (number == SIGCHLD || (pid_t)signal.ssi_pid == getpid()) continue;
        if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) relay->stop_signal = number;
        if (number == SIGCONT) relay->stop_signal = 0;
        news.job_may_end |=
            number == SIGTERM || number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGXCPU;
        pass_on(relay, command, &signal);
    }
    news.should_stop = relay->stop_signal && command->is_stopped;
    return news;
}

void relay_stop(struct relay *relay) {
    sigset_t stop, pending;
    sigemptyset(&stop);
    sigaddset(&stop, relay->stop_signal);
    sigpending(&pending);
    if (!sigismember(&pending, SIGCONT)) {
        raise(relay->stop_signal);
        pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
        pthread_sigmask(SIG_BLOCK, &stop, NULL);
    }
    relay->stop_signal = 0;
}

void relay_wait(struct relay *relay, struct command *command) {
    while (!command->has_ended) {
        poll(&(struct pollfd){relay->descriptor, POLLIN}, 1, -1);
        if (relay_handle(relay, command).should_stop) relay_stop(relay);
    }
}
