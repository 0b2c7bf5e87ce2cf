#include "analyze/measure/host/samples.h"

#include <math.h>
#include <stdio.h>

enum { MOST_WORKERS = 1 << 16, KILL_WINDOW_MICROSECONDS = 10000000 };

/* Bounded, so that sums and differences of a damaged trace's figures cannot overflow. */
static int64_t figure(const struct record *record, const char *name) {
    int64_t value = record_integer(record, name, -1);
    return value < 0 || value > INT64_MAX >> 8 ? -1 : value;
}

/* An anonymized copy has the second name. */
static int64_t figure_by_either(const struct record *record, const char *name, const char *other) {
    return figure(record, record_find(record, name) ? name : other);
}

static double percent(const struct record *record, const char *name) {
    double value = record_number(record, name, -1);
    return isfinite(value) && value >= 0 ? value : -1;
}

static struct host_machine machine_of(const struct record *record) {
    return (struct host_machine){
        .total = figure(record, "host_total"),
        .available = figure(record, "host_available"),
        .cgroup_limit = figure(record, "cgroup_limit"),
        .cgroup_usage = figure(record, "cgroup_usage"),
        .cgroup_cache = figure(record, "cgroup_cache"),
        .oom_kills = figure(record, "host_oom_kills"),
        .cgroup_oom_kills = figure(record, "cgroup_oom_kills"),
    };
}

static struct host_sample sample_of(const struct record *record) {
    return (struct host_sample){
        .time = record->time,
        .position = record->position,
        .cpu_percent = percent(record, "cpu_percent"),
        .mem_percent = percent(record, "mem_percent"),
        .rss = figure(record, "mem_rss"),
        .peak_rss = figure(record, "mem_rss_peak"),
        .vms = figure(record, "mem_vms"),
        .shared = figure(record, "mem_shared"),
        .rss_total = figure(record, "mem_rss_total"),
        .vms_total = figure(record, "mem_vms_total"),
        .pss_total = figure(record, "mem_pss_total"),
        .child_cpu_percent = percent(record, "child_cpu_percent"),
        .child_mem_percent = percent(record, "child_mem_percent"),
        .child_count = figure(record, "num_child_procs"),
        .machine = machine_of(record),
    };
}

static struct host_worker worker_of(const struct record *record) {
    struct host_worker worker = {
        .pid = (int)figure(record, "pid"),
        .started = figure(record, "started"),
        .cpu_percent = percent(record, "cpu_percent"),
        .rss = figure(record, "rss"),
        .shared = figure(record, "shared"),
        .touched = figure(record, "touched"),
        .pss = figure(record, "pss"),
        .private_bytes = figure_by_either(record, "private", "uss"),
        .private_dirty = figure_by_either(record, "private_dirty", "uss_dirty"),
    };
    snprintf(worker.name, sizeof worker.name, "%s", record_text(record, "name", ""));
    return worker;
}

/* A sample's workers follow it, so it is held back until the next one. */
struct walk {
    bool (*visit)(const struct host_sample *sample, void *context);
    void *context;
    bool is_holding;
    struct host_sample held;
    ARRAY(struct host_worker) workers;
};

static bool release(struct walk *walk) {
    walk->held.workers = walk->workers.items;
    walk->held.worker_count = walk->workers.count;
    bool goes_on = !walk->is_holding || walk->visit(&walk->held, walk->context);
    walk->is_holding = false;
    walk->workers.count = 0;
    return goes_on;
}

static bool take_record(const struct record *record, void *context) {
    struct walk *walk = context;
    if (!strcmp(record->topic, "host")) {
        if (!release(walk)) return false;
        walk->held = sample_of(record);
        walk->is_holding = true;
    } else if (!strcmp(record->topic, "worker") && record->time == walk->held.time &&
               walk->workers.count < MOST_WORKERS) {
        struct host_worker worker = worker_of(record);
        *array_push(&walk->workers) = worker;
    }
    return true;
}

void host_samples_each(const struct process *process, bool (*visit)(const struct host_sample *sample, void *context),
                       void *context) {
    struct walk walk = {visit, context};
    trace_process_records(process->trace, NULL, take_record, &walk);
    release(&walk);
    array_clear(&walk.workers);
}

struct host_pressure host_pressure_of(const struct host_machine *machine) {
    struct host_pressure host = {-1, -1, false}, cgroup = {-1, machine->cgroup_limit, true};
    if (machine->total > 0 && machine->available >= 0) {
        host.used = MAXIMUM(machine->total - machine->available, 0);
        host.limit = machine->total;
    }
    if (machine->cgroup_limit <= 0 || machine->cgroup_usage < 0) return host;
    cgroup.used = MAXIMUM(machine->cgroup_usage - MAXIMUM(machine->cgroup_cache, 0), 0);
    return host.limit < 0 || cgroup.limit - cgroup.used <= host.limit - host.used ? cgroup : host;
}

/* A dying process is still sampled while the kernel frees its pages, after the counter has moved, and one whose worker
 * is killed takes seconds to notice. So a kill counts if it was first seen shortly before the end. */
struct kill_counter {
    int64_t count, rise;
    uint64_t risen_at;
    bool has_end;
};

static void count_kills(struct kill_counter *counter, int64_t count, const struct record *record) {
    if (count < 0) return;
    if (record->time - counter->risen_at > KILL_WINDOW_MICROSECONDS) counter->rise = 0;
    if (counter->count >= 0 && count > counter->count) {
        counter->rise = MINIMUM(counter->rise + (count - counter->count), INT32_MAX);
        counter->risen_at = record->time;
    }
    counter->has_end = counter->count >= 0 && !strcmp(record->topic, "host_end");
    counter->count = count;
}

struct ending_search {
    struct host_ending ending;
    struct kill_counter host, cgroup;
};

static bool seek_ending(const struct record *record, void *context) {
    struct ending_search *search = context;
    if (!strcmp(record->topic, "host")) {
        search->ending.has_sample = true;
        search->ending.last = sample_of(record);
    } else if (strcmp(record->topic, "host_end") != 0) {
        return true;
    }
    struct host_machine machine = machine_of(record);
    count_kills(&search->host, machine.oom_kills, record);
    count_kills(&search->cgroup, machine.cgroup_oom_kills, record);
    return true;
}

struct host_ending host_ending_of(const struct process *process) {
    struct ending_search search = {.host.count = -1, .cgroup.count = -1};
    trace_process_records(process->trace, NULL, seek_ending, &search);
    search.ending.oom_kills = search.host.has_end ? search.host.rise : -1;
    search.ending.cgroup_oom_kills = search.cgroup.has_end ? search.cgroup.rise : -1;
    return search.ending;
}
