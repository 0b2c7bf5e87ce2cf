#include "analyze/measure/host/workers.h"

#include "analyze/measure/host/trend.h"
#include "formats/event/facts.h"

/* A forked interpreter copies some tens of MiB just by running and collecting garbage. */
enum { LEAST_COPIED = 64 << 20, LEAST_COPIED_STILL_RISING = 16 << 20 };

struct living {
    struct worker_life life;
    int64_t started;
    uint64_t samples;
    uint64_t judged_from; /* until this time, it is starting up */
    /* Pages of a mapped file are private too, where only one process has read them, but they are no leak. */
    struct trend dirty, anonymous, touched;
    int64_t touched_at_first_reading, touched_at_last_reading;
};

struct roster {
    const struct process *process;
    struct map judged_from; /* by id, 1 + the time, for each process that was recorded too */
    struct map living;      /* by id, to struct living * */
    struct worker_lives lives;
};

static struct living *living_of(uint64_t map_value) { return (struct living *)(uintptr_t)map_value; }

/* Copying a page takes a fault, and faults are counted in every sample. So where they account for the rise between just
 * two or three readings, they show its course. */
static double growth_by_faults(const struct living *living) {
    if (living->dirty.count < 2) return 0;
    int64_t rise = trend_rise(&living->dirty),
            touched = living->touched_at_last_reading - living->touched_at_first_reading;
    return rise >= LEAST_COPIED_STILL_RISING && touched <= rise + rise / 4 ? trend_growth(&living->touched) : 0;
}

static void judge(struct living *living) {
    struct worker_life *life = &living->life;
    if (living->anonymous.count < TREND_FEWEST_READINGS) return;
    bool has_readings = living->dirty.count >= TREND_FEWEST_READINGS;
    double taking = trend_growth(&living->anonymous);
    life->growth = has_readings ? trend_growth(&living->dirty) : 0;
    if (!life->growth) life->growth = taking ? taking : has_readings ? 0 : growth_by_faults(living);
    if (life->growth)
        life->verdict = taking > life->growth / 2 ? WORKER_GROWING : WORKER_COPYING;
    else if (trend_gradual_rise(&living->dirty) - MAXIMUM(trend_rise(&living->anonymous), 0) >= LEAST_COPIED)
        life->verdict = WORKER_COPYING;
    else if (has_readings || (living->touched.count && !trend_growth(&living->touched)))
        life->verdict = WORKER_STEADY;
}

static void retire(struct roster *roster, struct living *living) {
    judge(living);
    living->life.cpu_percent /= (double)living->samples;
    *array_push(&roster->lives) = living->life;
    map_remove(&roster->living, (uint64_t)living->life.pid);
    free(living);
}

static void retire_all_before(struct roster *roster, uint64_t time, bool everyone) {
    ARRAY(struct living *) gone = {0};
    for (size_t i = 0; i < roster->living.capacity; i++) {
        struct living *living = living_of(roster->living.entries[i].value);
        if (living && (everyone || living->life.last_time < time)) *array_push(&gone) = living;
    }
    array_each (living, &gone) retire(roster, *living);
    array_clear(&gone);
}

static struct living *find_living(struct roster *roster, const struct host_worker *worker, uint64_t time) {
    struct living *living = living_of(map_get(&roster->living, (uint64_t)worker->pid));
    if (living && living->started == worker->started) return living;
    if (living) retire(roster, living);
    living = memory_zeroed(1, sizeof *living);
    living->life = (struct worker_life){worker->pid,         .first_time = time, .pss = -1,
                                        .first_private = -1, .last_private = -1, .peak_private = -1};
    living->started = worker->started;
    living->judged_from = map_get(&roster->judged_from, (uint64_t)worker->pid);
    map_put(&roster->living, (uint64_t)worker->pid, (uintptr_t)living);
    return living;
}

static void observe(struct living *living, const struct host_worker *worker, uint64_t time) {
    struct worker_life *life = &living->life;
    memcpy(life->name, worker->name, sizeof life->name);
    life->last_time = time;
    life->rss = worker->rss;
    life->cpu_percent += MAXIMUM(worker->cpu_percent, 0);
    living->samples++;
    if (worker->private_bytes >= 0) {
        if (life->first_private < 0) life->first_private = worker->private_bytes;
        life->pss = worker->pss;
        life->last_private = worker->private_bytes;
        life->peak_private = MAXIMUM(life->peak_private, worker->private_bytes);
    }
    if (time < living->judged_from) return;
    if (worker->private_dirty >= 0) {
        if (!living->dirty.count) living->touched_at_first_reading = worker->touched;
        living->touched_at_last_reading = worker->touched;
        trend_add(&living->dirty, time, worker->private_dirty);
    }
    if (worker->touched >= 0) trend_add(&living->touched, time, worker->touched);
    if (worker->rss >= 0) trend_add(&living->anonymous, time, worker->rss - MAXIMUM(worker->shared, 0));
}

static bool take_sample(const struct host_sample *sample, void *context) {
    struct roster *roster = context;
    for (const struct host_worker *worker = sample->workers; worker && worker < sample->workers + sample->worker_count;
         worker++)
        observe(find_living(roster, worker, sample->time), worker, sample->time);
    if (roster->living.count > sample->worker_count) retire_all_before(roster, sample->time, false);
    return true;
}

static void judge_from(struct roster *roster, const struct process *other, uint64_t time) {
    if (other->trace->reader == roster->process->trace->reader)
        map_put(&roster->judged_from, (uint64_t)catalog_fact_integer(other->catalog, FACT_PID, 0), MAXIMUM(time, 1));
}

static int compare_lives(const void *left, const void *right) {
    const struct worker_life *a = left, *b = right;
    if (worker_grows(a) != worker_grows(b)) return worker_grows(a) ? -1 : 1;
    if (a->peak_private != b->peak_private) return COMPARE(b->peak_private, a->peak_private);
    return COMPARE(a->pid, b->pid);
}

struct worker_lives workers_of(const struct process *process) {
    struct roster roster = {process};
    /* A spawned worker grows for seconds as it imports torch, and its own recording begins when that is done. */
    array_each (helper, &process->run->helpers) judge_from(&roster, *helper, (*helper)->trace->first_time);
    array_each (rank, &process->run->processes) judge_from(&roster, *rank, UINT64_MAX);
    host_samples_each(process, take_sample, &roster);
    retire_all_before(&roster, 0, true);
    map_clear(&roster.judged_from);
    map_clear(&roster.living);
    array_sort(&roster.lives, compare_lives);
    return roster.lives;
}
