/* Makes memcap transparent to signals. It outlives those that end a job, so that it can finish the trace; passes on
 * those that only it was sent; and stops when Ctrl-Z stops the command, so that the shell sees the job stop. */
#pragma once

#include "capture/launcher/command.h"

struct relay {
    int descriptor; /* readable when relay_handle() has work */
    int witness;
    int stop_signal; /* the one that asked the job to stop, until it has */
    struct inheritance inheritance;
};

struct relay_news {
    bool job_may_end; /* SIGTERM or its like came, and SIGKILL may follow */
    bool should_stop; /* call relay_stop() */
};

/* Call both before any thread is started. The witness comes after the command, so that it vouches for no signal that
 * the command was not yet there to get. `words` are main()'s. */
bool relay_open(struct relay *relay, struct error *error);
void relay_call_witness(struct relay *relay, char **words);
void relay_dismiss_witness(struct relay *relay);

/* Deals with every pending signal, and brings `command` up to date. It need not have been started. */
struct relay_news relay_handle(struct relay *relay, struct command *command);
/* Returns when the job is continued. */
void relay_stop(struct relay *relay, struct command *command);
/* Does all that until the command ends. */
void relay_wait(struct relay *relay, struct command *command);
