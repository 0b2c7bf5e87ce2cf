#include "analyze/allocator/in_force.h"

#include "formats/event/facts.h"

#include <stdio.h>

struct reader {
    struct in_force *in_force;
    uint64_t position;
    bool has_limit;
};

static bool read_change(const struct record *record, void *context) {
    struct reader *reader = context;
    struct in_force *in_force = reader->in_force;
    const char *text = record_text(record, "settings", NULL);
    bool is_past = record->position <= reader->position;
    if (is_past) in_force->since = record->position;
    if (!is_past) in_force->until = MINIMUM(in_force->until, record->position);
    if (text && (is_past || !in_force->was_asked)) snprintf(in_force->text, sizeof in_force->text, "%s", text);
    in_force->was_asked |= text != NULL;
    if (record_integer(record, "device", -1) != in_force->device) return true;
    reader->has_limit = true;
    if (is_past) in_force->limit = (uint64_t)MAXIMUM(record_integer(record, "limit", 0), 0);
    return true;
}

static uint64_t stated_limit(const struct process *process, unsigned device, double fraction) {
    uint64_t limit = device_figure(process->catalog, device, FACT_DEVICE_FRACTION_LIMIT);
    if (limit) return limit;
    return fraction < 1 ? (uint64_t)(fraction * (double)process_capacity(process, device)) : 0;
}

struct in_force in_force_stated(const struct process *process, unsigned device, uint64_t position) {
    struct in_force in_force = {allocator_defaults(), .until = POSITION_END, .process = process, .device = device};
    struct reader reader = {&in_force, position};
    trace_process_records(process->trace, "allocator", read_change, &reader);
    const char *stated = catalog_fact(process->catalog, FACT_ALLOCATOR_SETTINGS);
    if (!in_force.was_asked && stated) snprintf(in_force.text, sizeof in_force.text, "%s", stated);
    if (!allocator_settings_parse(&in_force.settings, in_force.text, NULL)) in_force.settings.unmodelled = true;
    if (!reader.has_limit) in_force.limit = stated_limit(process, device, in_force.settings.fraction);
    return in_force;
}

void in_force_follow(struct in_force *stated, const struct process *process, unsigned device, uint64_t position) {
    if (stated->process != process || stated->device != device || position < stated->since || position >= stated->until)
        *stated = in_force_stated(process, device, position);
}

void in_force_check(struct in_force *in_force, const struct moment *moment) {
    bool any = false, expandable = false;
    array_each (segment, &moment->segments) {
        if (segment->device != in_force->device || segment->pool) continue;
        any = true;
        expandable |= segment->flags & MEMORY_EXPANDABLE;
    }
    if (in_force->was_asked || !any || expandable == in_force->settings.expandable) return;
    in_force->asked_in_vain = !expandable;
    in_force->settings.expandable = expandable;
    size_t length = strlen(in_force->text);
    snprintf(in_force->text + length, sizeof in_force->text - length, "%sexpandable_segments:%s", length ? "," : "",
             expandable ? "True" : "False");
}

struct in_force in_force_after(const struct process *process, unsigned device, uint64_t position) {
    struct in_force in_force = in_force_stated(process, device, position);
    if (in_force.was_asked) return in_force;
    struct replay *replay = replay_open_after(process, position);
    in_force_check(&in_force, replay_moment(replay));
    replay_close(replay);
    return in_force;
}

struct watcher {
    struct range range;
    uint64_t hash;
    bool has_settings, changed;
};

static bool watch_change(const struct record *record, void *context) {
    struct watcher *watcher = context;
    const char *text = record_text(record, "settings", NULL);
    if (!text) return true;
    if (record->position > watcher->range.last) return false;
    uint64_t hash = map_hash(text, strlen(text));
    watcher->changed = watcher->has_settings && hash != watcher->hash && record->position > watcher->range.first;
    watcher->hash = hash;
    watcher->has_settings = true;
    return !watcher->changed;
}

bool in_force_changes(const struct process *process, struct range range) {
    struct watcher watcher = {range};
    trace_process_records(process->trace, "allocator", watch_change, &watcher);
    return watcher.changed;
}
