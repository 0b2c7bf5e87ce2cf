/* The agent's end of the ring that carries one process's events to memcap. It needs only libc.
 *
 * Any thread may call the put and define functions at any time, under the allocator's lock and without the GIL: they
 * allocate nothing, keep errno, and wait only briefly on a full ring. What had to be dropped is counted as lost.
 * Once memcap is gone, they do nothing. What a call has put survives SIGKILL. */
#pragma once

#include "formats/event/catalog.h"
#include "formats/event/event.h"
#include "formats/event/record.h"

/* Asks the memcap that `address` names for a ring. memcap passes the address in MEMCAP_SESSION.
 * On failure, returns false and points `reason` at a static text. */
bool ring_connect(const char *address, const char **reason);
/* Ends this process's recording; another ring_connect() starts a new one. */
void ring_disconnect(void);
/* False before ring_connect(), after ring_disconnect(), in a forked child, and once memcap is known to be gone. */
bool ring_is_live(void);

/* Fills in `time`. */
void ring_put_event(struct event *event);
/* Strings and frames must be defined with ids that rise by one from 1, under a lock of the caller's.
 * They return false if the definition was dropped, and its id must then be used again. */
bool ring_define_string(uint32_t id, const char *text, size_t length);
bool ring_define_frame(uint32_t id, struct frame frame);
bool ring_define_module(uint32_t id, struct module_definition module);
void ring_put_fact(const char *key, const char *value);
/* Fills in the time and position. */
void ring_put_record(const struct record *record);
/* How a child of this process ended, which memcap cannot wait for: an exit status, or minus a signal's number. */
void ring_put_child_end(int pid, int status);
