#include "analyze/measure/host/growth.h"

#include "analyze/measure/host/trend.h"
#include "analyze/measure/host/workers.h"

struct follower {
    const struct loop *loop;
    size_t turn;
    struct trend trend;
};

static bool follow(const struct host_sample *sample, void *context) {
    struct follower *follower = context;
    const struct loop_turn *turns = follower->loop->turns.items;
    if (sample->time > array_last(&follower->loop->turns)->time) return false;
    if (sample->time < turns[0].time || sample->rss < 0) return true;
    while (turns[follower->turn].time < sample->time) follower->turn++;
    uint64_t tensors = turns[follower->turn].levels[0];
    trend_add(&follower->trend, sample->time, sample->rss - (int64_t)MINIMUM(tensors, (uint64_t)sample->rss));
    return true;
}

/* From the end of the loop's first turn, which warms up. */
static void measure(struct host_growth *growth, const struct process *process, const struct loop *loop) {
    if (loop->turns.count < LOOP_FEWEST_TURNS) return;
    struct follower follower = {loop};
    host_samples_each(process, follow, &follower);
    const struct loop_turn *first = loop->turns.items, *last = array_last(&loop->turns);
    growth->rate = trend_growth(&follower.trend);
    growth->per_iteration =
        growth->rate * (double)(last->time - first->time) / 1e6 / (double)(last->number - first->number);
    growth->loop = loop->kind == LOOP_ITERATION ? NULL : loop;
}

static void measure_iterations(struct host_growth *growth, const struct process *process) {
    const struct survey *survey = survey_of(process);
    const struct device_survey *cpu = survey->devices[DEVICE_CPU];
    struct loop loop = {LOOP_ITERATION};
    uint64_t freed = 0; /* the most CPU tensors that one iteration let go */
    for (size_t i = 0; i + 1 < survey->iterations.count; i++) {
        const struct iteration *row = &survey->iterations.items[i];
        if (cpu && row->number)
            freed = MAXIMUM(freed, cpu->iterations.items[i].peak_allocated - cpu->iterations.items[i].end_allocated);
        /* Taking the iteration's peak never blames on the host what tensors did. */
        if (row->number)
            *array_push(&loop.turns) = (struct loop_turn){
                row->last_number, .levels = {cpu ? cpu->iterations.items[i].peak_allocated : 0}, .time = row->end_time};
    }
    measure(growth, process, &loop);
    /* malloc keeps a part of that, which creeps up over the first iterations. */
    if (2 * growth->per_iteration * (double)survey->completed_iterations < (double)freed)
        growth->rate = growth->per_iteration = 0;
    array_clear(&loop.turns);
}

/* The longest of the passes or requests that come after the last iteration, or NULL. */
static const struct loop *last_loop(const struct survey *survey) {
    const struct loop *longest = NULL;
    array_each (loop, &survey->loops.all) {
        if (loop->turns.items[0].iteration < survey->end.context.iteration || 2 * loop->turns_with.frees < loop->count)
            continue;
        if (!longest || loop->count > longest->count || (loop->count == longest->count && loop->kind < longest->kind))
            longest = loop;
    }
    return longest;
}

struct host_growth host_growth_of(const struct process *process) {
    struct host_growth growth = {0};
    struct worker_lives workers = workers_of(process);
    array_each (worker, &workers) growth.growing_workers += worker_grows(worker);
    array_clear(&workers);
    measure_iterations(&growth, process);
    const struct loop *loop = last_loop(survey_of(process));
    if (growth.rate <= 0 && loop) measure(&growth, process, loop);
    return growth;
}
