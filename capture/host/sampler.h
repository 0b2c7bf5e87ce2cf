/* Samples the host's side of each training process: a "host" record, then a "worker" record for each descendant.
 * docs/host.md lists their fields. Reading /proc can block for a second, so it has a thread of its own. */
#pragma once

#include "capture/host/machine.h"

struct sampler_options {
    double interval; /* seconds */
    bool only_once;
};

/* `origin` is ring_clock() at the trace's time 0. */
struct sampler *sampler_create(struct sampler_options options, uint64_t origin);
void sampler_destroy(struct sampler *sampler);
/* The thread runs between these two. Stop it before a fork. */
void sampler_start(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);

/* The first sample comes after `delay` microseconds, or with an earlier one of another process. */
void sampler_watch(struct sampler *sampler, pid_t pid, const struct cgroup *cgroup, uint64_t delay);
void sampler_forget(struct sampler *sampler, pid_t pid);

/* Hands over the records made since the last call. */
void sampler_collect(struct sampler *sampler, void (*visit)(pid_t pid, const struct record *record, void *context),
                     void *context);
/* Whether a watched process is so near a limit that the kernel may kill the job at any moment. */
bool sampler_sees_danger(const struct sampler *sampler);
