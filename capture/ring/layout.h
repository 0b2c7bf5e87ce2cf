/* What the two ends of a ring share. A message takes one slot or several in a row, and may wrap around the end.
 *
 * A producer reserves slots by moving `head`, fills them, and publishes them by stamping the first. memcap takes
 * messages in order of position, and gives their slots back by moving `tail`. */
#pragma once

#include "formats/event/event.h"

#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

enum {
    RING_VERSION = 2,
    RING_SLOTS = 1 << 16,
    RING_SLOT_BYTES = sizeof(struct event),
    RING_BYTES = RING_SLOTS * RING_SLOT_BYTES,
    RING_MESSAGE_BYTES = 256 << 10,
    RING_PAGE_BYTES = 64 << 10, /* the largest page of any platform */
};

enum ring_message {
    RING_EVENT = 1, /* struct event */
    RING_STRING,    /* a 32-bit id, then the text and a zero */
    RING_FRAME,     /* a 32-bit id, then struct frame */
    RING_MODULE,    /* a 32-bit id, then struct module_definition */
    RING_FACT,      /* the key and the value, each with a zero */
    RING_RECORD,    /* as record_encode() writes it */
    RING_CHILD_END, /* a 32-bit process id and status */
};

struct ring {
    union {
        struct {
            _Alignas(128) _Atomic uint64_t head;
            _Alignas(128) _Atomic uint64_t tail;
            _Alignas(128) _Atomic uint64_t lost; /* dropped, and not yet told by an EVENT_LOST */
            _Atomic uint32_t disconnected;       /* the process has ended its recording */
            _Atomic uint32_t exit_status;        /* 1 + what it passed to exit(), or 0 */
            _Atomic uint32_t abandoned;          /* memcap reads no more */
        };
        uint8_t first_page[RING_PAGE_BYTES];
    };
    _Atomic uint64_t stamps[RING_SLOTS];
    uint8_t bytes[RING_BYTES];
};

/* memcap's answer to a connection. The ring's descriptor comes with it. */
struct ring_offer {
    uint64_t version;
    uint64_t origin; /* ring_clock() at the trace's time 0 */
};

/* A stamp repeats its position, so that one left from an earlier lap is not taken for news. */
static inline uint64_t ring_stamp(uint64_t position, enum ring_message type, size_t size) {
    return (position + 1) << 24 | (uint64_t)type << 20 | size;
}

static inline bool ring_stamp_is_for(uint64_t stamp, uint64_t position) {
    return stamp >> 24 << 24 == (position + 1) << 24;
}
static inline unsigned ring_stamp_type(uint64_t stamp) { return stamp >> 20 & 0xf; }
static inline size_t ring_stamp_size(uint64_t stamp) { return stamp & 0xfffff; }
static inline uint64_t ring_slots_for(size_t size) { return (size + RING_SLOT_BYTES - 1) / RING_SLOT_BYTES; }

/* Monotonic microseconds. */
static inline uint64_t ring_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint32_t)now.tv_nsec / 1000;
}

/* An address is a name in Linux's abstract namespace, which leaves no file behind. Returns 0 if it is too long. */
static inline socklen_t ring_socket_address(const char *address, struct sockaddr_un *name) {
    size_t length = strlen(address);
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length >= sizeof name->sun_path) return 0;
    memcpy(name->sun_path + 1, address, length); /* NOLINT(bugprone-not-null-terminated-result) */
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}
