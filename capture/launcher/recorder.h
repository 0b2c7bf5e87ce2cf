/* Gives a ring to each process that asks, and moves what the rings and the sampler hold into the trace. */
#pragma once

#include "capture/host/sampler.h"
#include "formats/base/error.h"

struct recorder_outcome {
    size_t processes;       /* that were given a ring */
    size_t running;         /* of those, the ones that are still being recorded, helpers aside */
    bool ran_out_of_memory; /* one failed after an allocation that it never got over */
    bool was_killed;        /* one ended by SIGKILL */
    bool has_unknown_ending;
    bool has_failed;   /* the trace stops early */
    bool has_declined; /* a process asked for a ring, and got none */
};

/* The caller keeps the trace's descriptor. */
struct recorder *recorder_create(int descriptor, struct sampler_options sampling, struct error *error);
/* Waits for the disk. */
void recorder_destroy(struct recorder *recorder);
/* Its threads run between these two. Stop them before a fork. */
void recorder_start(struct recorder *recorder);
void recorder_stop(struct recorder *recorder);

const char *recorder_address(const struct recorder *recorder);
struct recorder_outcome recorder_outcome(const struct recorder *recorder);

/* The command's own process is sampled from the start, and is in the trace even if nothing ever asks for a ring. */
void recorder_expect(struct recorder *recorder, pid_t pid);
/* `ending` is an exit status, or minus a signal's number. */
void recorder_note_ending(struct recorder *recorder, pid_t pid, int ending);

/* Waits a few milliseconds for work, or until `wake` is readable, and does what there is. */
void recorder_turn(struct recorder *recorder, int wake);
/* The job may be killed at any moment: seals what there is, and for a while seals more often. */
void recorder_hurry(struct recorder *recorder);
/* Ends every stream and the trace. */
void recorder_finish(struct recorder *recorder);
/* The bytes that the disk has yet to take. A failure to write them is told, as any other is, on standard error. */
size_t recorder_unwritten(struct recorder *recorder);
