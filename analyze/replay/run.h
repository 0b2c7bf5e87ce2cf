/* One or more trace files, read as one run of processes. */
#pragma once

#include "analyze/replay/tree.h"
#include "formats/base/progress.h"
#include "formats/import/unseen.h"
#include "formats/trace/reader.h"

#include <pthread.h>

struct process {
    struct run *run;
    const struct trace_process *trace;
    const struct catalog *catalog;
    const char *path; /* of its file */
    const char *host; /* NULL if unknown */
    int rank, attempt;
    struct tree tree;
    uint8_t *file_kinds; /* for stacks.h */

    struct survey *survey; /* use survey_of() */
    struct ending *ending; /* use ending_of() */
    pthread_mutex_t survey_lock, ending_lock;
};

struct run_file {
    char *path;
    struct trace_reader *reader;
};

struct run {
    ARRAY(struct run_file) files;
    ARRAY(struct process *) processes; /* those that train, by rank and then attempt */
    ARRAY(struct process *) helpers;   /* launchers, DataLoader workers and the like */
    struct progress *progress;         /* surveys add their events to it, and stop when it is cancelled; or NULL */
    bool followed;                     /* it is read while it is written, so it is meant to end early */
};

/* Reads only descriptors and catalogs, so it is quick for a trace of any length; other formats are imported here.
 * It succeeds on a trace with no processes. `progress` may be NULL, and else must outlive the run. */
struct run *run_open(const char *const *paths, size_t count, struct progress *progress, struct error *error);
void run_close(struct run *run);
bool run_was_restarted(const struct run *run);

bool process_uses(const struct process *process, unsigned device);
/* The highest allocated total that the descriptors state, with no replay. */
uint64_t process_stated_peak(const struct process *process, unsigned device);
/* The accelerator with the highest peak, or the CPU where there is none. */
unsigned process_main_device(const struct process *process);
uint64_t process_main_peak(const struct process *process);
/* False for a dump from which no pass or step could be inferred. */
bool process_knows_phases(const struct process *process);
enum device_kind process_device_kind(const struct process *process, unsigned device);
/* The sentence that says why a dump could not have shown a fault, which every report prints; or NULL. */
const char *process_unseen(const struct process *process);
/* A fact such as FACT_DEVICE_CAPACITY, or NULL. */
const char *process_device_fact(const struct process *process, unsigned device, const char *suffix);
/* One that is a size or a count. Both are 0 if unknown. */
uint64_t device_figure(const struct catalog *catalog, unsigned device, const char *suffix);
uint64_t process_capacity(const struct process *process, unsigned device);

/* The last part of a path that a trace names, which may be of another system. */
const char *path_base_name(const char *path);
