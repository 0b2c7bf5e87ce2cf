/* What predictions are made from: one process, or all the ranks of a pipeline, read once. */
#pragma once

#include "analyze/allocator/in_force.h"
#include "analyze/measure/capacity.h"
#include "analyze/measure/ranks/schedules.h"
#include "analyze/predict/script/play.h"
#include "analyze/predict/settings.h"
#include "analyze/replay/scope.h"

/* One growth for each block of a script. Release with array_clear(). */
struct batch_fit {
    struct batch_growth *items;
    size_t count, capacity;
};

/* A recorded run, and how its blocks follow the batch. */
struct batch_sample {
    struct script script;
    struct batch_fit fit; /* empty where the batch size is unknown */
    uint64_t batch;
};

struct recorded_process {
    const struct process *process;
    struct batch_sample own, other; /* `other` is that of --with, if its `batch` is not 0 */
    double paired;                  /* the share of the growing bytes that the two have in common */
    unsigned device;
    uint32_t shards; /* as recorded; 0 without FSDP */
    struct capacity_taken taken;
    uint64_t pooled;          /* the most that private pools held */
    struct in_force in_force; /* at the peak, or at the failure that ended the run */
    struct tuning tuning;
    bool fills_cache;      /* see checkpoint_meets_cache() */
    bool ran_out;          /* a failed allocation on the device ended the run */
    uint64_t died_needing; /* what the iteration that it died in needed, if that is more than those in `own` do */
};

struct recorded_run {
    ARRAY(struct recorded_process) sources;
    struct pipeline_shape pipeline;   /* as recorded */
    const struct run *other;          /* that of --with, or NULL */
    bool steady;                      /* see script_load() */
    const struct process *died_early; /* where loading failed because it died before completing an iteration */
};

/* Clear it after a failure too. */
bool recorded_run_load(struct recorded_run *recording, const struct process_list *processes, const struct run *other,
                       const struct settings *settings, bool steady, struct error *error);
void recorded_run_clear(struct recorded_run *recording);
/* For a pass that reads another run. Clear the script after a failure too. */
bool recorded_run_load_script(struct recorded_run *recording, struct script *script, const struct process *process,
                              const struct tuning *tuning, struct error *error);

/* Fills in all but the samples. */
struct recorded_process source_describe(const struct process *process);
void source_clear(struct recorded_process *source);
/* The budget, or the recorded device's size; 0 if there is neither. */
uint64_t source_budget(const struct recorded_process *source, const struct settings *settings);
/* Whether the batch size is changed from one trace alone. */
bool source_is_estimated(const struct recorded_process *source, const struct settings *settings);
/* Whether others, or a cap, keep a part of the recorded device from the run. --budget names a device without them. */
bool source_is_crowded(const struct recorded_process *source, const struct settings *settings);
/* Whether the unchanged run is known to fail with that much for its allocator, whatever the model makes of it. */
bool source_fails_in(const struct recorded_process *source, const struct settings *settings, uint64_t capacity);
/* The recorded allocator with the settings' changes. Its capacity is what the budget leaves to it. */
struct allocator_settings source_allocator(const struct recorded_process *source, const struct settings *settings);
