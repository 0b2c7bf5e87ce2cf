/* memcap's end of a ring. The process at the other end can write anything anywhere in it, so every message is copied
 * out before it is looked at, and nothing in the ring decides how long a call here takes. */
#pragma once

#include "capture/ring/layout.h"
#include "formats/base/error.h"
#include "formats/event/catalog.h"
#include "formats/event/record.h"

/* Where messages go. Whatever was dropped, malformed or never published arrives as an EVENT_LOST. */
struct ring_sink {
    void (*event)(void *owner, const struct event *event);
    void (*record)(void *owner, const struct record *record);
    void (*child_end)(void *owner, int pid, int status);
    struct catalog *catalog; /* takes definitions and facts */
    void *owner;
};

/* `origin` is ring_clock() at the trace's time 0. The memory has no name, and goes when its last user does. */
struct ring_consumer *ring_consumer_create(uint64_t origin, struct error *error);
/* The producer's calls do nothing from here on. */
void ring_consumer_destroy(struct ring_consumer *consumer);
/* Hands the ring, once, to the process at the other end of a connected socket. */
bool ring_consumer_offer(struct ring_consumer *consumer, int socket);
struct ring *ring_consumer_memory(const struct ring_consumer *consumer);

/* Passes on what has been published, in order, and returns how many slots that freed: at most one lap.
 * With `is_last`, no message is waited for, so one that was reserved and never published hides none after it. */
uint64_t ring_consumer_drain(struct ring_consumer *consumer, const struct ring_sink *sink, bool is_last);
/* Whether the process has called ring_disconnect(). */
bool ring_consumer_is_disconnected(const struct ring_consumer *consumer);
/* What the process passed to exit(), or -1. It may still have crashed after that. */
int ring_consumer_exit_status(const struct ring_consumer *consumer);
