#include "capture/host/sampler.h"

#include "capture/host/census.h"
#include "capture/ring/layout.h"

#include <math.h>
#include <pthread.h>

enum { GLANCE_MICROSECONDS = 100000, HOST_FIELDS = 13 + MACHINE_FIELDS };

static const double SHORTEST_INTERVAL = 0.001, LONGEST_INTERVAL = 1e9;
static const double DANGER = 0.9;     /* of a limit */
static const double NEWS_STEP = 0.01; /* in danger, growth by this much of the limit is worth a sample out of turn */

struct watch {
    pid_t pid;
    struct cgroup cgroup;
    int64_t limit;
    double fullness; /* at its last sample */
    bool is_sampled;
};

struct sampler {
    struct sampler_options options;
    uint64_t origin;
    pthread_t thread;
    bool is_running;
    _Atomic bool sees_danger;
    struct host_census census; /* the thread's own */

    pthread_mutex_t lock; /* guards the rest, and is never held while a file is read */
    pthread_cond_t changed;
    ARRAY(struct watch) watches;
    struct buffer records; /* each after its process's id */
    uint64_t due, sampled_at;
    bool should_stop;
};

struct sampler *sampler_create(struct sampler_options options, uint64_t origin) {
    struct sampler *sampler = memory_zeroed(1, sizeof *sampler);
    sampler->options = options;
    sampler->options.interval = fmin(fmax(options.interval, SHORTEST_INTERVAL), LONGEST_INTERVAL);
    sampler->origin = origin;
    sampler->due = UINT64_MAX;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&sampler->changed, &attributes);
    pthread_mutex_init(&sampler->lock, NULL);
    return sampler;
}

void sampler_destroy(struct sampler *sampler) {
    sampler_stop(sampler);
    census_clear(&sampler->census);
    array_clear(&sampler->watches);
    buffer_clear(&sampler->records);
    free(sampler);
}

static struct record_field percent_field(const char *name, double percent) {
    return (struct record_field){name, RECORD_NUMBER, .number = round(percent * 1000) / 1000};
}

static void put_record(struct buffer *out, pid_t pid, struct record record) {
    buffer_put_number(out, (uint64_t)pid);
    record_encode(&record, out);
}

static void put_worker(struct buffer *out, pid_t root, const struct member *worker, uint64_t time) {
    const struct record_field fields[] = {
        {"pid", .integer = worker->pid},
        {"started", .integer = llround(worker->status.started * 1000)},
        {"name", RECORD_TEXT, .text = worker->status.name},
        percent_field("cpu_percent", worker->cpu_percent),
        {"rss", .integer = worker->sizes.rss},
        {"shared", .integer = worker->sizes.shared},
        {"touched", .integer = worker->status.touched},
        {"pss", .integer = worker->reading.sizes.pss},
        {"private", .integer = worker->reading.sizes.private_bytes},
        {"private_dirty", .integer = worker->reading.sizes.private_dirty},
    };
    put_record(out, root,
               (struct record){"worker", time, 0, fields, COUNT_OF(fields) - (worker->reading.is_fresh ? 0 : 3)});
}

static bool is_worker(const struct host_census *census, const struct member *member, pid_t root) {
    return member->is_counted && census_descends_from(census, member, root);
}

static void put_host(struct buffer *out, const struct host_census *census, const struct member *root,
                     const struct machine *machine, uint64_t time) {
    int64_t count = 0, rss = 0, vms = 0, pss = member_pss(root);
    double cpu = 0, to_percent = machine->host_total > 0 ? 100 / (double)machine->host_total : 0;
    array_each (member, &census->members) {
        if (!is_worker(census, member, root->pid)) continue;
        count++;
        cpu += member->cpu_percent;
        rss += member->sizes.rss;
        vms += member->sizes.vms;
        pss = pss < 0 || member_pss(member) < 0 ? -1 : pss + member_pss(member);
    }
    struct record_field fields[HOST_FIELDS] = {
        percent_field("cpu_percent", root->cpu_percent),
        percent_field("mem_percent", (double)root->sizes.rss * to_percent),
        {"mem_rss", .integer = root->sizes.rss},
        {"mem_vms", .integer = root->sizes.vms},
        {"mem_shared", .integer = root->sizes.shared},
        {"mem_rss_total", .integer = root->sizes.rss + rss},
        {"mem_vms_total", .integer = root->sizes.vms + vms},
        percent_field("child_cpu_percent", count ? cpu / (double)count : 0),
        percent_field("child_mem_percent", count ? (double)rss * to_percent / (double)count : 0),
        {"num_child_procs", .integer = count},
    };
    size_t used = 0;
    while (fields[used].name) used++;
    int64_t peak = proc_peak_rss(root->pid);
    if (peak >= 0) fields[used++] = (struct record_field){"mem_rss_peak", .integer = peak};
    if (pss >= 0) fields[used++] = (struct record_field){"mem_pss_total", .integer = pss};
    if (root->reading.is_fresh)
        fields[used++] = (struct record_field){"mem_private", .integer = root->reading.sizes.private_bytes};
    used += machine_fields(machine, fields + used);
    put_record(out, root->pid, (struct record){"host", time, 0, fields, used});
}

static bool wants_sample(const struct sampler *sampler, const struct watch *watch) {
    return !sampler->options.only_once || !watch->is_sampled;
}

static void sample(struct sampler *sampler, struct watch *watches, size_t count, struct buffer *out) {
    ARRAY(pid_t) roots = {0};
    for (size_t i = 0; i < count; i++)
        if (wants_sample(sampler, &watches[i])) *array_push(&roots) = watches[i].pid;
    uint64_t time = ring_clock() - sampler->origin;
    if (roots.count) census_take(&sampler->census, roots.items, roots.count);
    array_clear(&roots);

    for (struct watch *watch = watches; watch < watches + count; watch++) {
        struct machine machine;
        machine_read(&watch->cgroup, &machine);
        watch->limit = machine.cgroup_limit;
        watch->fullness = machine_fullness(&machine);
        const struct member *root = census_find(&sampler->census, watch->pid);
        if (!root || !wants_sample(sampler, watch)) continue;
        watch->is_sampled = true;
        put_host(out, &sampler->census, root, &machine, time);
        array_each (member, &sampler->census.members) {
            if (is_worker(&sampler->census, member, watch->pid)) put_worker(out, watch->pid, member, time);
        }
    }
}

/* Between samples: returns whether memory is nearly full, and has grown since the last one. */
static bool glance(struct sampler *sampler, const struct watch *watches, size_t count) {
    bool danger = false, news = false;
    double fullness = 0;
    for (const struct watch *watch = watches; watch < watches + count; watch++) {
        if (watch == watches || strcmp(watch->cgroup.limited, watch[-1].cgroup.limited) != 0) {
            fullness = cgroup_rough_fullness(&watch->cgroup, watch->limit);
            if (fullness >= DANGER || watch->fullness >= DANGER) {
                struct machine machine;
                machine_read(&watch->cgroup, &machine);
                fullness = machine_fullness(&machine);
            }
        }
        danger |= fullness >= DANGER;
        news |= fullness >= DANGER && fullness >= watch->fullness + NEWS_STEP;
    }
    sampler->sees_danger = danger;
    return news;
}

static struct watch *find_watch(const struct sampler *sampler, pid_t pid) {
    array_each (watch, &sampler->watches) {
        if (watch->pid == pid) return watch;
    }
    return NULL;
}

/* Called with the lock, and works on a copy without it. */
static void take_turn(struct sampler *sampler) {
    size_t count = sampler->watches.count;
    struct watch *watches = memory_copy(sampler->watches.items, count * sizeof *watches);
    uint64_t now = ring_clock(), interval = (uint64_t)(sampler->options.interval * 1e6);
    bool is_due = now >= sampler->due;
    if (is_due) sampler->sampled_at = now;
    if (is_due) sampler->due = (now - sampler->due < interval / 2 ? sampler->due : now) + interval;
    pthread_mutex_unlock(&sampler->lock);

    struct buffer made = {0};
    if (glance(sampler, watches, count) || is_due) sample(sampler, watches, count, &made);

    pthread_mutex_lock(&sampler->lock);
    for (size_t i = 0; i < count; i++) {
        struct watch *watch = find_watch(sampler, watches[i].pid);
        if (watch) *watch = watches[i];
    }
    buffer_append(&sampler->records, made.bytes, made.size);
    buffer_clear(&made);
    free(watches);
}

static void *run(void *context) {
    struct sampler *sampler = context;
    pthread_mutex_lock(&sampler->lock);
    while (!sampler->should_stop) {
        if (sampler->watches.count) take_turn(sampler);
        uint64_t until = ring_clock() + GLANCE_MICROSECONDS;
        if (sampler->watches.count) until = MINIMUM(until, sampler->due);
        struct timespec deadline = {(time_t)(until / 1000000), (long)(until % 1000000 * 1000)};
        if (!sampler->should_stop) pthread_cond_timedwait(&sampler->changed, &sampler->lock, &deadline);
    }
    pthread_mutex_unlock(&sampler->lock);
    return NULL;
}

void sampler_start(struct sampler *sampler) {
    sampler->should_stop = false;
    sampler->is_running = !pthread_create(&sampler->thread, NULL, run, sampler);
    if (sampler->is_running) pthread_setname_np(sampler->thread, "sampler");
}

void sampler_stop(struct sampler *sampler) {
    if (!sampler->is_running) return;
    pthread_mutex_lock(&sampler->lock);
    sampler->should_stop = true;
    pthread_cond_signal(&sampler->changed);
    pthread_mutex_unlock(&sampler->lock);
    pthread_join(sampler->thread, NULL);
    sampler->is_running = false;
}

void sampler_watch(struct sampler *sampler, pid_t pid, const struct cgroup *cgroup, uint64_t delay) {
    pthread_mutex_lock(&sampler->lock);
    struct watch *watch = find_watch(sampler, pid);
    *(watch ? watch : array_push(&sampler->watches)) = (struct watch){pid, *cgroup};
    /* CPU time is counted in ticks, which samples in quick succession would turn into wild percentages. */
    uint64_t wanted = ring_clock() + delay, earliest = sampler->sampled_at + 2 * GLANCE_MICROSECONDS;
    wanted = MAXIMUM(wanted, earliest);
    sampler->due = MINIMUM(sampler->due, wanted);
    pthread_cond_signal(&sampler->changed);
    pthread_mutex_unlock(&sampler->lock);
}

void sampler_forget(struct sampler *sampler, pid_t pid) {
    pthread_mutex_lock(&sampler->lock);
    struct watch *watch = find_watch(sampler, pid);
    if (watch) array_remove(&sampler->watches, watch - sampler->watches.items, 1);
    if (!sampler->watches.count) sampler->sees_danger = false;
    pthread_mutex_unlock(&sampler->lock);
}

void sampler_collect(struct sampler *sampler, void (*visit)(pid_t pid, const struct record *record, void *context),
                     void *context) {
    pthread_mutex_lock(&sampler->lock);
    struct buffer records = sampler->records;
    sampler->records = (struct buffer){0};
    pthread_mutex_unlock(&sampler->lock);

    struct record_field fields[RECORD_MOST_FIELDS];
    struct record record;
    for (struct slice slice = slice_of(records.bytes, records.size); slice_left(&slice);) {
        pid_t pid = (pid_t)slice_number(&slice);
        if (!record_decode(&slice, &record, fields)) break;
        visit(pid, &record, context);
    }
    buffer_clear(&records);
}

bool sampler_sees_danger(const struct sampler *sampler) { return sampler->sees_danger; }
