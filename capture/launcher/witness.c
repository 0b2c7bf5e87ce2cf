#include "capture/launcher/witness.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LAG_NANOSECONDS = 50000000, /* Slurm and systemd signal a job's processes one by one */
    ANSWER_MILLISECONDS = 1000,
    OWN_DESCRIPTORS = 1024,
};

/* Or `pkill memcap` would reach the witness too, and pass for a signal to the whole job. */
static void change_name(char **words) {
    static const char name[] = "signal-witness";
    char *end = words[0];
    for (char **word = words; *word == end; word++) end += strlen(*word) + 1;
    memset(words[0], 0, (size_t)(end - words[0]));
    snprintf(words[0], (size_t)(end - words[0]), "%s", name);
    prctl(PR_SET_NAME, name);
}

static void serve(int socket) {
    for (int descriptor = 0; descriptor < OWN_DESCRIPTORS; descriptor++)
        if (descriptor != socket) close(descriptor);
    for (unsigned char number; read(socket, &number, 1) == 1;) {
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, number);
        bool got = sigtimedwait(&wanted, NULL, &(struct timespec){.tv_nsec = LAG_NANOSECONDS}) == number;
        if (write(socket, &got, 1) != 1) break;
    }
}

int witness_start(char **words) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return -1;
    pid_t between = fork();
    if (!between) {
        /* A grandchild, so that the command is memcap's only child to whoever looks for it. */
        close(ends[0]);
        change_name(words);
        if (!fork()) serve(ends[1]);
        _exit(0);
    }
    if (between > 0) waitpid(between, NULL, 0);
    close(ends[1]);
    return ends[0];
}

static bool read_answer(int witness) {
    char answer = 0;
    return poll(&(struct pollfd){witness, POLLIN}, 1, ANSWER_MILLISECONDS) > 0 && read(witness, &answer, 1) == 1 &&
           answer;
}

void witness_stop(int witness) {
    if (witness < 0) return;
    shutdown(witness, SHUT_WR);
    read_answer(witness);
    close(witness);
}

bool witness_got(int witness, int signal_number) {
    char late[16], number = (char)signal_number;
    recv(witness, late, sizeof late, MSG_DONTWAIT);
    return send(witness, &number, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 && read_answer(witness);
}
