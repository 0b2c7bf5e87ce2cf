/* The producer's socket to memcap: it brings the ring, wakes memcap, and tells when memcap has died. */
#pragma once

#include "capture/ring/layout.h"

#include <sys/types.h>

struct ring_link {
    struct ring *ring;
    uint64_t origin;
    int socket;
    ino_t inode; /* the program may close our descriptor, and open a file of its own under the same number */
};

/* On failure, returns false and points `reason` at a static text. */
bool ring_link_open(struct ring_link *link, const char *address, const char **reason);
/* Leaves the ring mapped, since other threads may be in the middle of a message. */
void ring_link_close(const struct ring_link *link);
/* Asks memcap to drain now. Returns false if it is known to be dead. */
bool ring_link_wake(const struct ring_link *link);

/* Makes a link the one that this process's messages go to. It is in producer.c. */
bool ring_adopt(const struct ring_link *link);
