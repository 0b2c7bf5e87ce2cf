#include "analyze/predict/script/play.h"

#include "analyze/allocator/driver.h"
#include "analyze/predict/script/steady_state.h"

enum { MOST_FURTHER_STEPS = 30, SETTLED_STEPS = 2 };

#define FIRST_HOST_ADDRESS ((uint64_t)1 << 48) /* above those of storage that bypassed the allocator */

struct placed {
    struct allocator_block where;
    bool live;
};

struct player_device {
    struct player *player;
    struct allocator *allocator; /* NULL for the CPU */
    uint64_t allocated;
    uint8_t device;
    bool expandable;
};

struct player {
    const struct script *script;
    const struct action *action;
    struct placed *blocks;
    struct player_device devices[DEVICE_COUNT];
    uint64_t next_host_address;

    struct trace_stream *stream; /* or NULL */
    uint64_t time, *sequences, next_sequence;
};

static void write_event(struct player *player, struct event event) {
    event.time = player->time;
    trace_stream_event(player->stream, &event);
}

static void write_segment(void *owner, struct allocator_block range, uint32_t stream, bool added) {
    struct player_device *device = owner;
    const struct event *cause = &device->player->action->event;
    struct event event = {added ? EVENT_SEGMENT_ADD : EVENT_SEGMENT_REMOVE, device->device, .thread = cause->thread,
                          .address = range.address, .size = range.size};
    if (added) {
        event.flags = (cause->flags & MEMORY_PREEXISTING) | (device->expandable ? MEMORY_EXPANDABLE : 0);
        event.stream = stream;
    }
    write_event(device->player, event);
}

static void open_device(struct player *player, unsigned device, const struct allocator_settings *settings) {
    struct player_device *opened = &player->devices[device];
    *opened = (struct player_device){player, .device = (uint8_t)device, .expandable = settings->expandable};
    struct allocator_observer observer = {write_segment, opened};
    if (device_has_caching_allocator(device))
        opened->allocator = allocator_create(settings, player->stream ? &observer : NULL);
}

static void player_start(struct player *player, const struct script *script, struct trace_stream *stream) {
    *player = (struct player){script, .next_host_address = FIRST_HOST_ADDRESS, .stream = stream, .next_sequence = 1};
    player->blocks = memory_zeroed(script->blocks.count, sizeof *player->blocks);
}

static void player_stop(struct player *player) {
    for (unsigned device = 0; device < DEVICE_COUNT; device++) allocator_destroy(player->devices[device].allocator);
    free(player->blocks);
    free(player->sequences);
}

static struct allocator_block place_block(struct player *player, const struct script_block *block) {
    struct allocator *allocator = player->devices[block->device].allocator;
    if (!allocator) {
        struct allocator_block where = {player->next_host_address, block->size};
        player->next_host_address += 64;
        return where;
    }
    struct allocator_block old = {block->address, player->action->event.size};
    if (block->address && allocator_adopt_block(allocator, old)) return old;
    return allocator_allocate(allocator, block->size, block->stream);
}

/* Does what the action does to memory. Returns the change in the bytes allocated, and clears `*fits` on a failure. */
static int64_t apply(struct player *player, const struct action *action, bool *fits) {
    const struct event *event = &action->event;
    const struct script_block *block = &player->script->blocks.items[action->block];
    struct placed *placed = &player->blocks[action->block];
    struct player_device *device = &player->devices[action->block ? block->device : event->device];
    player->action = action;
    switch (event->kind) {
    case EVENT_ALLOCATE:
        if (!block->size) return 0;
        placed->where = place_block(player, block);
        *fits &= placed->live = placed->where.size != 0;
        device->allocated += placed->where.size;
        return (int64_t)placed->where.size;
    case EVENT_FREE:
        if (!placed->live) return 0;
        placed->live = false;
        if (device->allocator) allocator_free(device->allocator, placed->where.address, event->flags & MEMORY_HELD);
        device->allocated -= placed->where.size;
        return -(int64_t)placed->where.size;
    case EVENT_RELEASE:
        if (device->allocator) allocator_release(device->allocator, placed->where.address);
        return 0;
    case EVENT_SEGMENT_ADD:
        if (device->allocator && !device->expandable)
            allocator_adopt_segment(device->allocator, (struct allocator_block){event->address, event->size},
                                    event->stream);
        return 0;
    case EVENT_SEGMENT_REMOVE:
        if (device->allocator) allocator_empty_cache(device->allocator);
        return 0;
    default: return 0;
    }
}

/* Stops at the first failure. */
static struct played measure(const struct script *script, unsigned device, const struct allocator_settings *settings) {
    struct player player;
    player_start(&player, script, NULL);
    open_device(&player, device, settings);
    const struct player_device *measured = &player.devices[device];
    struct played outcome = {.fits = true};
    uint64_t categories[CATEGORY_COUNT] = {0}, offloaded = 0;
    array_each (action, &script->actions) {
        if (!event_is(&action->event, EVENTS_EMPTY | EVENTS_OF_ALLOCATOR)) continue;
        const struct script_block *block = &script->blocks.items[action->block];
        uint64_t change = (uint64_t)apply(&player, action, &outcome.fits);
        if (block->flags & SCRIPT_OFFLOADED) offloaded += change;
        outcome.offloaded = MAXIMUM(outcome.offloaded, offloaded);
        if (block->device == device) categories[block->category] += change;
        if (measured->allocated > outcome.peak_allocated) {
            outcome.peak_allocated = measured->allocated;
            outcome.peak_phase = action->phase;
            memcpy(outcome.categories, categories, sizeof categories);
        }
        if (!outcome.fits) break;
    }
    if (measured->allocator) outcome.peak_reserved = allocator_totals(measured->allocator)->peak_reserved;
    outcome.fits &= MAXIMUM(outcome.peak_allocated, outcome.peak_reserved) <= settings->capacity;
    player_stop(&player);
    return outcome;
}

static bool play_places(struct player *player, uint32_t first, uint32_t end) {
    bool fits = true;
    for (const struct action *action = player->script->actions.items + first; fits && first++ < end; action++) {
        bool is_kept = action->event.kind == EVENT_ALLOCATE && player->blocks[action->block].live;
        if (event_is(&action->event, EVENTS_EMPTY | EVENTS_OF_ALLOCATOR) && !is_kept) apply(player, action, &fits);
    }
    return fits;
}

/* Near the limit, each step leaves other gaps than the one before, so a run can die in its third or its tenth. */
static bool keeps_fitting(const struct script *script, unsigned device, const struct allocator_settings *settings) {
    struct player player;
    player_start(&player, script, NULL);
    open_device(&player, device, settings);
    const struct allocator_totals *totals = allocator_totals(player.devices[device].allocator);
    struct steady_state steady = steady_state_find(script, device);
    bool fits = play_places(&player, 0, steady.end);
    for (unsigned step = 0, settled = 0; fits && step < MOST_FURTHER_STEPS && settled < SETTLED_STEPS; step++) {
        array_each (succession, &steady.successions) {
            player.blocks[succession->earlier] = player.blocks[succession->later];
            player.blocks[succession->later].live = false;
        }
        uint64_t changes = totals->segment_changes;
        fits = play_places(&player, steady.first, steady.end);
        settled = totals->segment_changes == changes ? settled + 1 : 0;
    }
    array_clear(&steady.successions);
    player_stop(&player);
    return fits;
}

bool play_fits(const struct script *script, unsigned device, const struct allocator_settings *settings) {
    return measure(script, device, settings).fits &&
           (!device_has_caching_allocator(device) || keeps_fitting(script, device, settings));
}

struct played play_measure(const struct script *script, unsigned device, const struct allocator_settings *settings) {
    struct played outcome = measure(script, device, settings);
    if (outcome.fits || !device_has_caching_allocator(device)) return outcome;
    struct allocator_settings unlimited = *settings;
    unlimited.capacity = UINT64_MAX;
    outcome = measure(script, device, &unlimited);
    outcome.fits = false;
    return outcome;
}

struct played play_recorded(const struct process *process, unsigned device, const struct tuning *tuning,
                            const struct allocator_settings *settings) {
    struct ranges whole = {&WHOLE_RUN, 1};
    struct allocator_settings unlimited = *settings;
    unlimited.capacity = UINT64_MAX;
    struct driven driven = driver_play(process, device, &whole, &tuning->blocks, settings);
    bool fits = driven.fits;
    if (!fits) driven = driver_play(process, device, &whole, &tuning->blocks, &unlimited);
    return (struct played){driven.peak_allocated, driven.peak_reserved, .fits = fits};
}

uint64_t play_edited(struct edit *edit, const struct ranges *counted) {
    const struct script *script = edit->script;
    uint64_t *sizes = memory_zeroed(script->blocks.count, sizeof *sizes), level = 0, peak = 0;
    edit_sort(edit);
    for (size_t place = 0, inserted = 0, range = 0; place < script->actions.count;) {
        uint64_t position = script->actions.items[place].position;
        bool is_new = inserted < edit->insertions.count && edit->insertions.items[inserted].before == place;
        const struct action *action =
            is_new ? &edit->insertions.items[inserted++].action : &script->actions.items[place++];
        if (action->event.kind != EVENT_ALLOCATE && action->event.kind != EVENT_FREE) continue;
        level -= sizes[action->block];
        level += sizes[action->block] = action->event.kind == EVENT_ALLOCATE ? action->event.size : 0;
        while (range < counted->count && counted->items[range].last < position) range++;
        if (action->event.kind == EVENT_ALLOCATE && range < counted->count && counted->items[range].first <= position)
            peak = MAXIMUM(peak, level);
    }
    free(sizes);
    return peak;
}

static void write_memory(struct player *player, const struct action *action) {
    const struct script_block *block = &player->script->blocks.items[action->block];
    const struct placed *placed = &player->blocks[action->block];
    const struct player_device *device = &player->devices[block->device];
    bool fits = true, changed = apply(player, action, &fits) != 0;
    if (!changed && (action->event.kind != EVENT_RELEASE || !placed->where.size)) return;
    struct event event = {action->event.kind, block->device, action->event.flags & (MEMORY_PREEXISTING | MEMORY_HELD),
                          action->event.thread, .address = placed->where.address};
    if (changed) event.size = placed->where.size;
    if (event.kind == EVENT_ALLOCATE) {
        event.stack = action->event.stack;
        event.stream = block->stream;
        event.memory.requested = device->allocator ? block->size : 0;
    }
    if (changed && device->allocator && !(event.flags & MEMORY_PREEXISTING)) {
        event.flags |= MEMORY_TOTALS;
        event.memory.allocated = allocator_totals(device->allocator)->allocated;
        event.memory.reserved = allocator_totals(device->allocator)->reserved;
    }
    write_event(player, event);
}

/* Each call makes one autograd node as it is entered, which is the one that its markers name. */
static void write_other(struct player *player, const struct action *action) {
    struct event event = action->event;
    const struct placed *placed = &player->blocks[action->block];
    if (action->block) {
        if (!placed->live && event.kind == EVENT_ROLE) return;
        event.device = player->script->blocks.items[action->block].device;
        event.address = placed->live ? placed->where.address : 0;
    }
    if (event.kind == EVENT_CALL_ENTER) event.call.sequence = player->sequences[action->call] = player->next_sequence++;
    bool in_microbatch = event.kind == EVENT_MICROBATCH_BEGIN || event.kind == EVENT_MICROBATCH_END;
    if (in_microbatch && event.label.name >= STRING_BACKWARD)
        event.label.name = catalog_intern_string(trace_stream_catalog(player->stream),
                                                 event.label.name == STRING_FORWARD ? "forward" : "backward");
    if (event.kind == EVENT_CALL_EXIT) event.call.sequence = player->next_sequence;
    if (event.kind == EVENT_BACKWARD_MARKER) {
        uint32_t enter = player->script->calls.items[action->call].enter;
        event.call.sequence = player->sequences[action->call];
        if (enter != NEVER) event.call.origin_thread = player->script->actions.items[enter].event.thread;
    }
    write_event(player, event);
}

void play_write(const struct script *script, const struct allocator_settings *settings, struct trace_stream *stream) {
    struct player player;
    player_start(&player, script, stream);
    player.sequences = memory_zeroed(script->calls.count, sizeof *player.sequences);
    for (unsigned device = 0; device < DEVICE_COUNT; device++) open_device(&player, device, &settings[device]);
    array_each (action, &script->actions) {
        player.time += action->event.time;
        if (event_is(&action->event, EVENTS_EMPTY | EVENTS_OF_ALLOCATOR))
            write_memory(&player, action);
        else
            write_other(&player, action);
    }
    player_stop(&player);
}
