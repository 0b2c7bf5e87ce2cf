#include "capture/launcher/listener.h"

#include "capture/host/proc.h"
#include "capture/ring/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

bool listener_open(struct listener *listener, struct error *error) {
    uint64_t number;
    if (getentropy(&number, sizeof number)) return error_set(error, "cannot name a local socket: %s", strerror(errno));
    snprintf(listener->address, sizeof listener->address, "memcap-%016" PRIx64, number);
    struct sockaddr_un name;
    socklen_t length = ring_socket_address(listener->address, &name);
    listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket >= 0 && !bind(listener->socket, (struct sockaddr *)&name, length) &&
        !listen(listener->socket, SOMAXCONN))
        return true;
    error_set(error, "cannot open a local socket: %s", strerror(errno));
    listener_close(listener);
    return false;
}

void listener_close(struct listener *listener) {
    if (listener->socket >= 0) close(listener->socket);
    listener->socket = -1;
}

int listener_accept(const struct listener *listener, pid_t *pid) {
    int socket = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) return -1;
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (!getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.pid > 0 &&
        (peer.uid == geteuid() || (!geteuid() && proc_descends_from(peer.pid, getpid())))) {
        *pid = peer.pid;
        return socket;
    }
    close(socket);
    errno = EAGAIN;
    return -1;
}
