/* The one way to walk a process: step by step, with every block's owner and category known from its birth.
 * It reads up to two iterations ahead to learn them. Replays are independent, and may run on any thread.
 *
 *     struct replay *replay = replay_open(process, 0);
 *     const struct moment *now = replay_moment(replay);
 *     for (const struct step *step; (step = replay_next(replay));) ...
 *     replay_close(replay);
 */
#pragma once

#include "analyze/replay/holding.h"
#include "analyze/replay/run.h"
#include "formats/state/tracker.h"

#define POSITION_END UINT64_MAX

/* When and where something happened. */
struct instant {
    uint64_t position, time;
    struct context context;
    uint32_t node; /* the innermost running module */
};

struct levels {
    uint64_t allocated, reserved;
    uint64_t categories[CATEGORY_COUNT]; /* they sum to `allocated` */
    bool has_reserved;
};

struct running {
    struct activity activity;
    uint32_t node, thread;
    bool repeats; /* its caller is the same node, as with a wrapper and the module inside it: count only one */
};

/* The whole process, after the latest step. */
struct moment {
    struct instant instant;
    struct levels devices[DEVICE_COUNT];
    struct holding *oldest; /* the live blocks of all devices, linked by `next` in order of birth */
    struct map held;        /* see formats/state/held.h */
    struct segment_set segments;
    struct brackets brackets;
    ARRAY(struct running) running; /* in order of entry, over all threads */
    uint64_t lost_events;          /* by damage or a full ring, since this replay began */
};

#define moment_each_holding(holding, moment)                                                                           \
    for (const struct holding *(holding) = (moment)->oldest; (holding); (holding) = (holding)->next)

enum step_kind {
    /* Always the first, and again after damage or a cut: the moment was replaced, so take it in afresh. */
    STEP_RESTART,
    STEP_BIRTH,
    STEP_DEATH,
    /* A pair, for a block whose role came too late to look ahead to: its old shares go, and its new ones come. */
    STEP_WITHDRAW,
    STEP_RESTORE,
    /* A module's call, forward, backward or recomputed. It is in `moment.running` at both. */
    STEP_ENTER,
    STEP_EXIT,
    /* Any other event. A marker or the end of backward gives this as well as its entries and exits. */
    STEP_EVENT,
};

/* Valid until the next step. Several steps can share one event, and so one position. */
struct step {
    enum step_kind kind;
    int sign;                      /* +1 where the holding's shares were just added, -1 where taken away, or 0 */
    const struct event *event;     /* never NULL; of kind 0 for RESTART, WITHDRAW and RESTORE */
    const struct holding *holding; /* also for any other event that names a live block; else NULL */
    const struct running *running; /* for ENTER and EXIT */
};

/* Stands just before the event at `position`, having started from the nearest keyframe. */
struct replay *replay_open(const struct process *process, uint64_t position);
/* Stands just after it; POSITION_END is after the last. */
struct replay *replay_open_after(const struct process *process, uint64_t position);
/* Stands nowhere, and reads nothing, until it is sought. */
struct replay *replay_create(const struct process *process);
void replay_close(struct replay *replay);

/* Each moves a replay as the two above place a new one, but no STEP_RESTART follows. They walk to a moment a little
 * ahead, and start again from a keyframe for any other. */
const struct moment *replay_seek(struct replay *replay, uint64_t position);
const struct moment *replay_seek_after(struct replay *replay, uint64_t position);
/* That of the first event that it has not reached. */
uint64_t replay_position(const struct replay *replay);

/* NULL at the end. */
const struct step *replay_next(struct replay *replay);
/* The same, but NULL instead of a step that lies after `last`. */
const struct step *replay_next_until(struct replay *replay, uint64_t last);
/* The same address for the replay's whole life. */
const struct moment *replay_moment(const struct replay *replay);
/* The state at the far end of the look-ahead, which is the run's last once the steps have ended. */
const struct tracker *replay_tracker(const struct replay *replay);
/* Why the steps ended early, which only a limit causes; or NULL. */
const struct error *replay_failure(const struct replay *replay);
