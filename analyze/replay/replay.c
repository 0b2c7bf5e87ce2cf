#include "analyze/replay/replay.h"

#include "analyze/replay/lookahead.h"
#include "formats/state/held.h"

enum { SEEK_EVENTS = 1 << 18 }; /* about what a seek costs, with its keyframe and its look-ahead */

struct replay {
    const struct process *process;
    struct lookahead lookahead;
    struct moment moment;
    struct holding *newest;
    struct step step;
    struct holding *held; /* the step's reference, which the next one drops */
    struct event no_event;
    uint64_t next; /* the position of the first event not yet reached */
    uint64_t dropped_events;
    bool restart_due;
};

static void count_shares(struct replay *replay, const struct holding *holding, int sign) {
    uint64_t *categories = replay->moment.devices[holding->block.device].categories;
    for (uint32_t i = 0; i < holding->share_count; i++)
        categories[holding->shares[i].category] += (uint64_t)sign * holding->shares[i].bytes;
    replay->step.sign = sign;
}

static void add_holding(struct replay *replay, struct holding *holding) {
    holding_resolve(holding, &replay->process->tree);
    holding->counted = true;
    holding->block.references++;
    holding->previous = replay->newest;
    *(replay->newest ? &replay->newest->next : &replay->moment.oldest) = holding;
    replay->newest = holding;
    replay->moment.devices[holding->block.device].allocated += holding->block.size;
    count_shares(replay, holding, 1);
}

/* Its shares stay until the step is over. */
static void remove_holding(struct replay *replay, struct holding *holding) {
    *(holding->previous ? &holding->previous->next : &replay->moment.oldest) = holding->next;
    *(holding->next ? &holding->next->previous : &replay->newest) = holding->previous;
    holding->counted = false;
    holding->block.references--;
    replay->moment.devices[holding->block.device].allocated -= holding->block.size;
    count_shares(replay, holding, -1);
}

static void add_running(struct replay *replay, const struct news *news) {
    struct running running = {news->activity, tree_node_of(&replay->process->tree, news->activity.module),
                              news->event.thread};
    for (size_t i = replay->moment.running.count; i--;) {
        const struct running *caller = &replay->moment.running.items[i];
        if (caller->thread != running.thread) continue;
        running.repeats =
            caller->node == running.node &&
            (caller->activity.module != running.activity.module || running.activity.flags & CALL_ADOPTED) &&
            caller->activity.pass == running.activity.pass;
        break;
    }
    array_reserve(&replay->moment.running, replay->moment.running.count + 1);
    replay->moment.running.items[replay->moment.running.count++] = running;
    replay->step.running = array_last(&replay->moment.running);
}

static const struct running *find_running(const struct replay *replay, const struct news *news) {
    for (size_t i = replay->moment.running.count; i--;) {
        const struct running *running = &replay->moment.running.items[i];
        if (running->activity.call == news->activity.call && running->activity.pass == news->activity.pass)
            return running;
    }
    return NULL;
}

static void apply_event(struct replay *replay, const struct event *event) {
    if (event->kind == EVENT_SEGMENT_ADD || event->kind == EVENT_SEGMENT_REMOVE)
        segment_set_apply(&replay->moment.segments, event);
    else if (event->kind == EVENT_RELEASE)
        held_note_reuse(&replay->moment.held, event);
    else if (event->kind == EVENT_LOST)
        replay->dropped_events += event->size;
    else if (event_is(event, EVENTS_OF_BRACKET))
        brackets_apply(&replay->moment.brackets, event);
}

static void end_step(struct replay *replay) {
    if (replay->step.kind == STEP_EXIT)
        array_remove(&replay->moment.running, (size_t)(replay->step.running - replay->moment.running.items), 1);
    if (replay->held) {
        if (!replay->held->counted) holding_forget(replay->held);
        lookahead_release(&replay->lookahead, replay->held);
        replay->held = NULL;
    }
    replay->step = (struct step){.kind = STEP_EVENT, .event = &replay->no_event};
}

static void move_to(struct replay *replay, const struct news *news) {
    struct moment *moment = &replay->moment;
    moment->instant = (struct instant){news->position, news->event.time, news->context,
                                       tree_node_of(&replay->process->tree, news->context.module)};
    replay->next = news->position + !news->restated;
    moment->devices[news->event.device].reserved = news->reserved;
    moment->devices[news->event.device].has_reserved = news->has_reserved;
}

/* Takes the oldest news. Returns false if there is nothing in it to show. */
static bool take(struct replay *replay, const struct news *news) {
    struct step *step = &replay->step;
    replay->lookahead.head++;
    step->event = &news->event;
    if (!news_has_activity(news)) step->holding = replay->held = news->holding;
    if (news->kind == TRACKER_REVISION) {
        if (!news->holding->counted) return false;
        step->kind = STEP_WITHDRAW;
        count_shares(replay, news->holding, -1);
        return true;
    }
    move_to(replay, news);
    switch (news->kind) {
    case TRACKER_BIRTH:
        step->kind = STEP_BIRTH;
        add_holding(replay, news->holding);
        held_note_reuse(&replay->moment.held, &news->event);
        break;
    case TRACKER_DEATH:
        step->kind = STEP_DEATH;
        remove_holding(replay, news->holding);
        held_note_free(&replay->moment.held, &news->event, news->holding->block.size);
        break;
    case TRACKER_ENTER:
        step->kind = STEP_ENTER;
        add_running(replay, news);
        break;
    case TRACKER_EXIT:
        if (!(step->running = find_running(replay, news))) return false;
        step->kind = STEP_EXIT;
        break;
    default: apply_event(replay, &news->event);
    }
    return true;
}

static const struct step *restore(struct replay *replay) {
    holding_resolve(replay->held, &replay->process->tree);
    count_shares(replay, replay->held, 1);
    replay->step.kind = STEP_RESTORE;
    return &replay->step;
}

static void forget_moment(struct replay *replay) {
    for (struct holding *holding = replay->moment.oldest, *next; holding; holding = next) {
        next = holding->next;
        holding_forget(holding);
        lookahead_release(&replay->lookahead, holding);
    }
    replay->moment.oldest = replay->newest = NULL;
    memset(replay->moment.devices, 0, sizeof replay->moment.devices);
    map_clear(&replay->moment.held);
    array_clear(&replay->moment.segments);
    array_clear(&replay->moment.brackets);
    array_clear(&replay->moment.running);
}

static void take_quietly(struct replay *replay, const struct news *news) {
    if (take(replay, news) && replay->step.kind == STEP_WITHDRAW) restore(replay);
    end_step(replay);
}

static void load_keyframe(struct replay *replay) {
    forget_moment(replay);
    lookahead_restart(&replay->lookahead);
    for (const struct news *news; (news = lookahead_peek(&replay->lookahead)) && news->restated;)
        take_quietly(replay, news);
    replay->restart_due = true;
}

const struct step *replay_next_until(struct replay *replay, uint64_t last) {
    struct lookahead *lookahead = &replay->lookahead;
    if (replay->step.kind == STEP_WITHDRAW) return restore(replay);
    for (;;) {
        end_step(replay);
        replay->moment.lost_events = lookahead->lost + replay->dropped_events;
        if (replay->restart_due) {
            replay->restart_due = false;
            replay->step.kind = STEP_RESTART;
            return &replay->step;
        }
        const struct news *news = lookahead_peek(lookahead);
        if (news && news->position <= last) {
            if (take(replay, news)) return &replay->step;
        } else if (!news && lookahead->batch_waits && lookahead->batch.position <= last) {
            load_keyframe(replay);
        } else {
            replay->moment.lost_events = lookahead->lost + replay->dropped_events;
            replay->next = MAXIMUM(replay->next, last + (last != POSITION_END));
            return NULL;
        }
    }
}

const struct step *replay_next(struct replay *replay) { return replay_next_until(replay, POSITION_END); }

struct replay *replay_create(const struct process *process) {
    struct replay *replay = memory_zeroed(1, sizeof *replay);
    replay->process = process;
    return replay;
}

static void stop(struct replay *replay) {
    if (!replay->lookahead.tracker) return;
    end_step(replay);
    forget_moment(replay);
    lookahead_stop(&replay->lookahead);
    *replay = (struct replay){.process = replay->process};
}

/* Stands on the nearest keyframe, unless walking from here to `position` costs less. */
static void approach(struct replay *replay, uint64_t position) {
    if (replay->lookahead.tracker && position >= replay->next && position - replay->next <= SEEK_EVENTS) return;
    stop(replay);
    lookahead_start(&replay->lookahead, replay->process, position);
}

const struct moment *replay_seek(struct replay *replay, uint64_t position) {
    position = MINIMUM(position, replay->process->trace->end_position);
    approach(replay, position);
    while (position && replay_next_until(replay, position - 1)) continue;
    /* The keyframe that a seek or a cut trace starts from may stand at `position` itself, or after it. */
    struct lookahead *lookahead = &replay->lookahead;
    if (!lookahead_peek(lookahead) && lookahead->batch_waits &&
        (lookahead->batch.position <= position || !lookahead->tail))
        load_keyframe(replay);
    replay->restart_due = false;
    return &replay->moment;
}

const struct moment *replay_seek_after(struct replay *replay, uint64_t position) {
    if (position == POSITION_END || replay->next != position + 1) replay_seek(replay, position);
    while (replay_next_until(replay, position)) continue;
    return &replay->moment;
}

struct replay *replay_open(const struct process *process, uint64_t position) {
    struct replay *replay = replay_create(process);
    replay_seek(replay, position);
    replay->restart_due = true;
    return replay;
}

struct replay *replay_open_after(const struct process *process, uint64_t position) {
    struct replay *replay = replay_create(process);
    replay_seek_after(replay, position);
    replay->restart_due = true;
    return replay;
}

void replay_close(struct replay *replay) {
    if (replay) stop(replay);
    free(replay);
}

uint64_t replay_position(const struct replay *replay) { return replay->next; }
const struct moment *replay_moment(const struct replay *replay) { return &replay->moment; }
const struct tracker *replay_tracker(const struct replay *replay) { return replay->lookahead.tracker; }

const struct error *replay_failure(const struct replay *replay) {
    return replay->lookahead.failed ? &replay->lookahead.failure : NULL;
}
