#include "analyze/measure/host/kill.h"

enum { NEAR_PERCENT = 90, LOOK_BACK_MICROSECONDS = 3000000 };

struct kill_search {
    uint64_t from;
    struct kill kill;
};

static double fullness(struct host_pressure pressure) { return (double)pressure.used / (double)pressure.limit; }

static bool keep_fullest(const struct host_sample *sample, void *context) {
    struct kill_search *search = context;
    struct host_pressure pressure = host_pressure_of(&sample->machine);
    if (sample->time >= search->from && pressure.limit > 0 && pressure.used >= 0 &&
        (!search->kill.sampled || fullness(pressure) >= fullness(search->kill.pressure)))
        search->kill = (struct kill){true, *sample, pressure, fullness(pressure) * 100 >= NEAR_PERCENT};
    return true;
}

struct kill kill_of(const struct process *process) {
    struct host_ending ending = host_ending_of(process);
    struct kill_search search = {ending.last.time - MINIMUM(ending.last.time, LOOK_BACK_MICROSECONDS)};
    host_samples_each(process, keep_fullest, &search);
    search.kill.confirmed = host_ending_has_kill(&ending) || (ending.oom_kills > 0 && search.kill.near);
    return search.kill;
}

bool kill_took_worker(const struct process *process) {
    if (!ending_of(process)->failed) return false;
    struct host_ending ending = host_ending_of(process);
    return host_ending_has_kill(&ending);
}
