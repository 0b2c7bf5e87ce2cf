#include "analyze/explain/room.h"

#include "analyze/host/samples.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <stdio.h>

struct search {
    unsigned device;
    uint64_t position, found_position;
    struct device_reading reading;
};

static bool take_reading(const struct record *record, void *context) {
    struct search *search = context;
    bool at_failure = !strcmp(record->topic, "oom");
    if ((!at_failure && strcmp(record->topic, "device") != 0) || record_integer(record, "device", -1) != search->device)
        return true;
    bool is_later = record->position > search->position;
    if (is_later && !at_failure) return search->reading.total < 0;
    search->found_position = record->position;
    search->reading =
        (struct device_reading){record_integer(record, "total", -1), record_integer(record, "free", -1),
                                record_integer(record, "process_used", -1), record_integer(record, "others_used", -1)};
    snprintf(search->reading.others, sizeof search->reading.others, "%s", record_text(record, "others", ""));
    return !is_later;
}

static struct search search_readings(const struct process *process, unsigned device, uint64_t position) {
    struct search search = {device, position, 0, {-1, -1, -1, -1}};
    trace_process_records(process->trace, NULL, take_reading, &search);
    return search;
}

struct device_reading room_reading(const struct process *process, unsigned device, uint64_t position) {
    return search_readings(process, device, position).reading;
}

uint64_t room_limit(const struct process *process, unsigned device) {
    const char *text = process_device_fact(process, device, FACT_DEVICE_FRACTION_LIMIT);
    int64_t limit;
    return text && text_to_integer(text, &limit) && limit > 0 ? (uint64_t)limit : 0;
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

static uint64_t room_on_host(const struct process *process) {
    struct host_ending ending = host_ending_of(process);
    struct host_pressure pressure = host_pressure_of(&ending.last.machine);
    if (!ending.has_sample || pressure.limit <= 0 || pressure.used < 0) return 0;
    uint64_t tensors = totals_near(process, DEVICE_CPU, ending.last.position).peak_allocated;
    uint64_t rest = (uint64_t)pressure.used - MINIMUM((uint64_t)pressure.used, tensors);
    return (uint64_t)pressure.limit - MINIMUM((uint64_t)pressure.limit, rest);
}

uint64_t room_for_tensors(const struct process *process, unsigned device) {
    if (device == DEVICE_CPU) return room_on_host(process);
    uint64_t room = process_capacity(process, device), limit = room_limit(process, device);
    struct search search = search_readings(process, device, UINT64_MAX);
    if (search.reading.free >= 0) {
        uint64_t reserved = totals_near(process, device, search.found_position).peak_reserved;
        room = MINIMUM(room, reserved + (uint64_t)search.reading.free);
    }
    return limit ? MINIMUM(room, limit) : room;
}
