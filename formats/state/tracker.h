/* Follows one process's events, and knows what is live and what is running after each.
 * The trace writer keeps one to make keyframes, and replay keeps one, so the two cannot disagree. */
#pragma once

#include "formats/base/error.h"
#include "formats/base/map.h"
#include "formats/state/block.h"
#include "formats/state/brackets.h"
#include "formats/state/calls.h"
#include "formats/state/iterations.h"
#include "formats/state/segments.h"

enum pass { PASS_FORWARD, PASS_BACKWARD, PASS_RECOMPUTE, PASS_COUNT };

/* Not in events. A module that no model holds, with no parameters, called inside a model, is a function in all but
 * name, as a loss or a kernel's wrapper is. Such a call stands under its caller's module. */
enum { CALL_ADOPTED = 1 << 15 };

/* One call of a module, running forward, backward or again. */
struct activity {
    uint64_t call; /* the position of the forward call's EVENT_CALL_ENTER */
    uint32_t module, stack;
    uint32_t log_index; /* the tracker's own */
    uint16_t flags;     /* CALL_* */
    uint8_t pass;
};

/* What the process is doing, as one thread sees it. */
struct context {
    uint32_t iteration;
    uint32_t module; /* the innermost running one */
    uint32_t stack;  /* the event's, or else the running call's */
    uint8_t phase;
    bool recomputing, evaluating;
};

struct device_totals {
    uint64_t allocated, reserved;
    bool used, has_reserved;
};

enum tracker_news {
    TRACKER_EVENT, /* the event has been applied; `block` is the one that it names, if any */
    TRACKER_BIRTH, /* instead of TRACKER_EVENT, for an allocation */
    TRACKER_DEATH, /* the same, for the free of a known block */
    TRACKER_ENTER, /* the same, for a call's entry; in backward, one marker can give several */
    TRACKER_EXIT,
    TRACKER_REVISION,      /* the block's marks, roles or module changed */
    TRACKER_LATE_BOUNDARY, /* the current iteration turns out to have begun at `iterations.after_last_step` */
};

struct tracker;

struct tracker_observer {
    void (*tell)(void *owner, enum tracker_news news, const struct event *event, struct block *block,
                 const struct activity *activity);
    void *owner;
    size_t block_size; /* an observer may keep data of its own, zeroed at birth, after each struct block */
};

struct backward_level {
    uint32_t base; /* the activities below this index were running before it began */
    uint32_t stack;
};

struct tracker_thread {
    struct call_log log;
    ARRAY(struct activity) running;
    ARRAY(struct backward_level) levels;
    uint32_t last_stack, repeats; /* tells apart the allocations of one line */
};

struct pending_blocks {
    struct block **items;
    size_t count, capacity;
};

enum { TRACKER_SITE_WORDS = 2048 };

/* Read it freely; change it only through the functions. */
struct tracker {
    uint64_t position; /* of the event being applied, or else of the next */
    uint64_t time;
    enum iteration_rule rule;
    bool restating;
    struct device_totals devices[DEVICE_COUNT];
    struct map blocks; /* to struct block *, from tracker_key() */
    struct map held;   /* see held.h */
    struct segment_set segments;
    struct brackets brackets;
    struct iteration_counter iterations;
    ARRAY(struct tracker_thread) threads;
    ARRAY(struct event) outside; /* the latest EVENT_ROLE of each tensor whose storage is no block */
    struct map outside_indices;

    struct {
        bool open, awaits_backward, evaluating;
        uint32_t opener, calls; /* the first module, and how many forward calls are open */
        struct pending_blocks fresh, returned;
    } forward;
    struct {
        bool ending;
        uint32_t calls;
        struct pending_blocks fresh;
    } recompute;
    uint32_t backward_depth, backward_stack;
    uint32_t step_depth, step_backward_depth;
    uint64_t recent_steps[2];           /* positions; calls from before the older one are forgotten */
    uint64_t sites[TRACKER_SITE_WORDS]; /* two bits a site: what became of its last block */

    struct tracker_observer observer;
    struct event restated_birth;
    struct pending_blocks spare;
};

/* `observer` may be NULL. */
struct tracker *tracker_create(enum iteration_rule rule, const struct tracker_observer *observer);
void tracker_destroy(struct tracker *tracker);

/* Takes events in any order and of any content. Fails only at a limit. */
bool tracker_apply(struct tracker *tracker, const struct event *event, struct error *error);
/* The stream has ended: settles the blocks of passes that never will. */
void tracker_finish(struct tracker *tracker);

/* As the event's thread sees it. */
void tracker_context(const struct tracker *tracker, const struct event *event, struct context *context);

static inline uint64_t tracker_key(unsigned device, uint64_t address) { return address ^ (uint64_t)device << 56; }

static inline struct block *tracker_block_of(uint64_t map_value) { return (struct block *)(uintptr_t)map_value; }

/* An observer that wants a block to outlast its death adds to `references`, and calls this later. */
void tracker_release(struct tracker *tracker, struct block *block);
