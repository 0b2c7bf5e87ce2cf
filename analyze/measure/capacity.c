#include "analyze/measure/capacity.h"

#include "analyze/allocator/in_force.h"
#include "analyze/measure/host/samples.h"

#include <stdio.h>

enum { READING_DELAY_EVENTS = 1 << 10 }; /* other threads' events can come between a failure and its reading */

/* A context, with its kernels and NCCL's buffers, can be of up to the largest size with nothing amiss. */
#define LARGEST_CONTEXT ((uint64_t)3 << 30)
enum { LARGEST_CONTEXT_PERCENT = 30, USUAL_CONTEXT = 3 << 29, USUAL_CONTEXT_PERCENT = 10 };

static int64_t size_field(const struct record *record, const char *name) {
    int64_t value = record_integer(record, name, -1);
    return value < 0 || value > CAPACITY_MOST_BYTES ? -1 : value;
}

static struct device_reading reading_of(const struct record *record) {
    struct device_reading reading = {record->position, record_integer(record, "device", -1),
                                     size_field(record, "total"), size_field(record, "free"),
                                     size_field(record, "others_used")};
    snprintf(reading.others, sizeof reading.others, "%s", record_text(record, "others", ""));
    return reading;
}

static bool keep_reading(const struct record *record, void *context) {
    struct device_readings *readings = context;
    if (readings->count < SURVEY_MOST_FAILURES) array_resize(readings, readings->count + 1);
    *array_last(readings) = reading_of(record);
    return true;
}

struct device_readings capacity_failure_readings(const struct process *process) {
    struct device_readings readings = {0};
    trace_process_records(process->trace, "oom", keep_reading, &readings);
    return readings;
}

struct device_reading capacity_reading_at(const struct device_readings *readings, unsigned device, uint64_t position) {
    array_each (reading, readings) {
        if (reading->device == device && reading->position > position &&
            reading->position - position < READING_DELAY_EVENTS)
            return *reading;
    }
    return (struct device_reading){position, device, -1, -1, -1};
}

static bool keep_latest(const struct record *record, void *context) {
    struct device_reading *latest = context, reading = reading_of(record);
    if (reading.device == latest->device && reading.free >= 0 &&
        reading.total - reading.free >= MAXIMUM(reading.others_used, 0))
        *latest = reading;
    return true;
}

struct capacity_taken capacity_taken(const struct process *process, unsigned device, bool at_failure) {
    struct device_reading latest = {.device = device};
    trace_process_records(process->trace, "device", keep_latest, &latest);
    if (!latest.position || at_failure) trace_process_records(process->trace, "oom", keep_latest, &latest);
    if (!latest.position) return (struct capacity_taken){0};
    struct replay *replay = replay_open(process, latest.position);
    uint64_t reserved = replay_moment(replay)->devices[device].reserved;
    replay_close(replay);
    uint64_t by_others = (uint64_t)MAXIMUM(latest.others_used, 0),
             own = (uint64_t)(latest.total - latest.free) - by_others;
    return (struct capacity_taken){own - MINIMUM(own, reserved), by_others};
}

uint64_t capacity_left(uint64_t capacity, struct capacity_taken taken, uint64_t limit) {
    uint64_t left = capacity - MINIMUM(capacity, taken.outside + taken.by_others);
    return limit ? MINIMUM(left, limit) : left;
}

uint64_t capacity_recoverable(uint64_t outside, uint64_t others, uint64_t capacity) {
    others = MINIMUM(others, outside);
    uint64_t own = outside - others;
    if (own <= MINIMUM(LARGEST_CONTEXT, capacity / 100 * LARGEST_CONTEXT_PERCENT)) return others;
    return outside - MINIMUM(USUAL_CONTEXT, capacity / 100 * USUAL_CONTEXT_PERCENT);
}

/* By the chunks' descriptors, which need no replay; the higher figure errs towards more room. */
static struct chunk_totals totals_near(const struct process *process, unsigned device, uint64_t position) {
    struct chunk_totals found = {0};
    array_each (chunk, &process->trace->events) {
        const struct chunk_totals *totals = trace_process_totals(process->trace, chunk, device);
        if (totals && chunk->chunk.position <= position) found = *totals;
    }
    return found;
}

static uint64_t capacity_on_host(const struct process *process) {
    struct host_ending ending = host_ending_of(process);
    struct host_pressure pressure = host_pressure_of(&ending.last.machine);
    if (!ending.has_sample || pressure.limit <= 0 || pressure.used < 0) return 0;
    uint64_t tensors = totals_near(process, DEVICE_CPU, ending.last.position).peak_allocated;
    uint64_t rest = (uint64_t)pressure.used - MINIMUM((uint64_t)pressure.used, tensors);
    return (uint64_t)pressure.limit - MINIMUM((uint64_t)pressure.limit, rest);
}

uint64_t capacity_for_tensors(const struct process *process, unsigned device) {
    if (!device_is_accelerator(device)) return capacity_on_host(process);
    return capacity_left(process_capacity(process, device), capacity_taken(process, device, false),
                         in_force_stated(process, device, POSITION_END).limit);
}
