#include "analyze/commands/stats_calls.h"

#include "formats/base/limits.h"
#include "formats/base/text.h"

enum { MOST_FUNCTIONS = 2048 /* more than the configuration's lists can name */ };

const char *configured(const struct process *process, enum config_key key) {
    char *fact = text_format("config.%s", config_specs[key].name);
    const char *value = catalog_fact(process->catalog, fact);
    free(fact);
    return value ? value : "";
}

bool configured_on(const struct process *process, enum config_key key) {
    return !strcmp(configured(process, key), "true");
}

static bool list_has(const char *list, const char *name) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(name) && !strncmp(list, name, length)) return true;
    }
    return false;
}

bool configured_for(const struct process *process, enum config_key list, const char *name) {
    return list_has(configured(process, list), name) || list_has(configured(process, CONFIG_DEFAULT_FUNCTIONS), name);
}

const struct profiled_function *profile_function(const struct profile *profile, const char *name) {
    array_each (function, &profile->functions) {
        if (!strcmp(function->name, name)) return function;
    }
    return NULL;
}

static uint64_t call_key(size_t function, int64_t number) { return (uint64_t)number * MOST_FUNCTIONS + function; }

struct collected_call *profile_call_of(const struct profile *profile, const struct record *record) {
    const struct profiled_function *function = profile_function(profile, record_text(record, "@function", ""));
    if (!function) return NULL;
    uint64_t key = call_key((size_t)(function - profile->functions.items), record_integer(record, "@call", 0));
    uint64_t place = map_get(&profile->places, key);
    return place ? &profile->calls.items[place - 1] : NULL;
}

/* NULL where the record names no function. */
static struct profiled_function *count_call(struct profile *profile, const struct record *record) {
    const char *name = record_text(record, "@function", "");
    struct profiled_function *function = (struct profiled_function *)profile_function(profile, name);
    if (!function && (!*name || profile->functions.count == MOST_FUNCTIONS)) return NULL;
    if (!function) {
        function = array_push(&profile->functions);
        function->name = memory_string(name);
    }
    function->calls_seen = MAXIMUM(function->calls_seen, record_integer(record, "@call", 0));
    return function;
}

static void take_start(struct profile *profile, const struct record *record) {
    struct profiled_function *function = count_call(profile, record);
    if (!function || profile_call_of(profile, record)) return;
    function->collected++;
    struct collected_call call = {
        .function = (size_t)(function - profile->functions.items),
        .number = record_integer(record, "@call", 0),
        .range = {record->position, POSITION_END},
        .peak = UNKNOWN,
        .rss_start = record_integer(record, "rss", UNKNOWN),
        .rss_end = UNKNOWN,
        .npp_diff = UNKNOWN,
        .saved_bytes = UNKNOWN,
    };
    *array_push(&profile->calls) = call;
    map_put(&profile->places, call_key(call.function, call.number), profile->calls.count);
}

static void take_entry(struct profile *profile, const struct record *record) {
    if (!record_is_end(record)) take_start(profile, record);
    struct collected_call *call = profile_call_of(profile, record);
    if (!call) return;
    uint64_t device = (uint64_t)record_integer(record, "@device", DEVICE_CPU);
    bool used = device < DEVICE_COUNT && process_uses(profile->process, (unsigned)device);
    call->device = used ? (unsigned)device : process_main_device(profile->process);
    if (!record_is_end(record)) return;
    /* The end's position is that of the span's own end, which follows it. */
    call->range.last = MAXIMUM(record->position, call->range.first);
    call->failed = record_integer(record, "@failed", 0);
    call->rss_end = record_integer(record, "rss", UNKNOWN);
    call->npp_diff = record_integer(record, "npp_diff", UNKNOWN);
    call->saved_bytes = record_integer(record, "@saved", UNKNOWN);
}

static bool take_record(const struct record *record, void *context) {
    if (!strcmp(record->topic, TOPIC_ENTRY)) take_entry(context, record);
    if (!strcmp(record->topic, TOPIC_WARMUP)) count_call(context, record);
    return true;
}

struct open_calls {
    ARRAY(struct collected_call *) calls;
};

static void raise_peak(struct collected_call *call, const struct moment *now) {
    call->peak = MAXIMUM(call->peak, (int64_t)now->devices[call->device].allocated);
}

/* Replays to just before `position`, closing the calls that end on the way. */
static void advance(struct replay *replay, struct open_calls *open, uint64_t position) {
    const struct moment *now = replay_moment(replay);
    while (position && replay_next_until(replay, position - 1)) {
        for (size_t i = open->calls.count; i--;) {
            if (now->instant.position > open->calls.items[i]->range.last)
                array_remove(&open->calls, i, 1);
            else
                raise_peak(open->calls.items[i], now);
        }
    }
}

/* One replay serves all calls, since there may be one for each of a million steps. */
static void find_peaks(struct profile *profile) {
    struct replay *replay = replay_open(profile->process, profile->calls.items[0].range.first);
    struct open_calls open = {0};
    uint64_t last = 0;
    array_each (call, &profile->calls) {
        advance(replay, &open, call->range.first);
        if (open.calls.count == LIMIT_THREADS || !process_uses(profile->process, call->device)) continue;
        raise_peak(call, replay_moment(replay));
        *array_push(&open.calls) = call;
        last = MAXIMUM(last, call->range.last);
    }
    advance(replay, &open, last);
    if (replay_failure(replay))
        array_each (call, &profile->calls) call->peak = UNKNOWN;
    array_clear(&open.calls);
    replay_close(replay);
}

void profile_load(struct profile *profile, const struct process *process) {
    *profile = (struct profile){process};
    trace_process_records(process->trace, NULL, take_record, profile);
    if (profile->calls.count) find_peaks(profile);
}

void profile_clear(struct profile *profile) {
    array_each (function, &profile->functions) free(function->name);
    array_clear(&profile->functions);
    array_clear(&profile->calls);
    map_clear(&profile->places);
}
