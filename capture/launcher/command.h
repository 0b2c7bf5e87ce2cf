/* A child of memcap: the user's command, or memreport. It stays in memcap's process group, and so on its terminal. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

#include <signal.h>
#include <sys/types.h>

enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_BY_SIGNAL = 128 };

/* What memcap was started with, and hands on. */
struct inheritance {
    sigset_t blocked;
    bool ignores_children;
};

struct command {
    pid_t pid; /* 0 until it is started */
    bool has_ended, is_stopped;
    int ending; /* an exit status, or minus a signal's number */
};

/* 0 if `name` is a program, looked for on PATH as `env` would; or else the status that `env` exits with. */
int command_check(const char *name, struct error *error);
/* Returns 0 once the program runs, or else the status to exit with. `output` is its standard output, or -1 for ours. */
int command_start(struct command *command, char *const *words, const struct inheritance *inheritance, int output,
                  struct error *error);
/* Replaces this process. Returns only on failure, with the status to exit with. */
int command_become(char *const *words, struct error *error);
/* Takes in what has happened to it, without waiting. */
void command_reap(struct command *command);
/* As a shell reports it. */
int command_status(const struct command *command);

int command_ending_of(int wait_status);
/* Whether the word names an interpreter, such as "python" or "/usr/bin/python3.13t". */
bool command_is_python(const char *word);
/* Appends a word as it would be typed in a shell, after a space unless it is the first. */
void command_append_word(struct buffer *line, const char *word);
