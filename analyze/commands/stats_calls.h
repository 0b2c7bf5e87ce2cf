/* The calls that a process collected, from the records of capture/memcap/_hooks/profiling. */
#pragma once

#include "analyze/report/report.h"
#include "formats/config/config.h"
#include "formats/config/profile_records.h"

enum { UNKNOWN = -1 };

struct profiled_function {
    char *name;
    int64_t calls_seen; /* up to the last one collected */
    size_t collected;
};

struct collected_call {
    size_t function; /* its index */
    int64_t number;
    struct range range; /* `last` is POSITION_END if the process died in it */
    unsigned device;
    bool failed;
    int64_t peak, rss_start, rss_end, npp_diff, saved_bytes; /* or UNKNOWN */
};

struct profile {
    const struct process *process;
    ARRAY(struct profiled_function) functions;
    ARRAY(struct collected_call) calls; /* by their starts */
    struct map places;
};

/* Replays the calls, for their peaks. `profile` is zeroed first. */
void profile_load(struct profile *profile, const struct process *process);
void profile_clear(struct profile *profile);
/* The call that an entry or a module's record is about, or NULL. */
struct collected_call *profile_call_of(const struct profile *profile, const struct record *record);
/* Or NULL, if it was never called. */
const struct profiled_function *profile_function(const struct profile *profile, const char *name);

static inline const char *call_name(const struct profile *profile, const struct collected_call *call) {
    return profile->functions.items[call->function].name;
}
static inline bool call_ended(const struct collected_call *call) { return call->range.last != POSITION_END; }
static inline bool record_is_end(const struct record *record) {
    return !strcmp(record_text(record, "@edge", ""), "end");
}

/* The configuration that the process ran under. A list's names are joined by commas; "" where it is not known. */
const char *configured(const struct process *process, enum config_key key);
bool configured_on(const struct process *process, enum config_key key);
/* Whether that list of functions, or the default one, has the name. */
bool configured_for(const struct process *process, enum config_key list, const char *name);
