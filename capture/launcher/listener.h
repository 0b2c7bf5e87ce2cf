/* The socket at which processes ask for a ring. Its name is no secret, so every caller's identity is checked. */
#pragma once

#include "formats/base/error.h"

#include <sys/types.h>

struct listener {
    int socket;
    char address[32];
};

bool listener_open(struct listener *listener, struct error *error);
void listener_close(struct listener *listener);
/* The next waiting caller that may be recorded: one of our user or, under root, a descendant that has changed its
 * user. Returns its socket; or -1, with errno EAGAIN if there is just none. */
int listener_accept(const struct listener *listener, pid_t *pid);
