/* One run of memcap, from the opening of the trace to the closing lines. This, closing.c and recorder.c print. */
#pragma once

#include "capture/launcher/recorder.h"
#include "capture/launcher/relay.h"
#include "capture/launcher/trace_file.h"

struct session_options {
    const char *output; /* as typed */
    bool force, quiet;
    char *const *words; /* the command, ending in NULL; or NULL, to serve a process that is already running */
    pid_t served;       /* that process */
    char **own_words;   /* main()'s */
    struct sampler_options sampling;
    const char *configuration; /* the text for the agent, or NULL */
    char *save_folder;         /* its save_dir, or NULL */
};

struct session {
    const struct session_options *options;
    struct relay relay;
    struct trace_file file;
    struct recorder *recorder;
    struct command command;
    double started;                  /* as struct proc_status has it */
    struct recorder_outcome outcome; /* once the recorder has gone */
};

/* Returns the status to exit with. */
int session_run(const struct session_options *options);
/* Answers memcap.record(), in four texts that each end in a zero byte: "ready", the address, the trace's path and the
 * configuration; or "invalid" or "failed", and why; or "disabled". */
void session_answer(const char *verdict, const char *detail, const char *path, const char *configuration);
