#include "capture/ring/link.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

enum { ANSWER_SECONDS = 10 };

static bool is_still_ours(const struct ring_link *link) {
    struct stat status;
    return !fstat(link->socket, &status) && S_ISSOCK(status.st_mode) && status.st_ino == link->inode;
}

/* A signal restarts the socket's timeout, so a profiler's timer could otherwise keep us here for good. */
static bool should_retry(uint64_t start) { return errno == EINTR && ring_clock() - start < ANSWER_SECONDS * 1000000; }

static const char *reach(int socket, const char *address) {
    struct sockaddr_un name;
    socklen_t length = ring_socket_address(address, &name);
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    for (uint64_t start = ring_clock(); connect(socket, (struct sockaddr *)&name, length);)
        if (!should_retry(start)) return "memcap has ended, or runs on another host or in another network namespace";

    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) || (peer.uid && peer.uid != geteuid()))
        return "memcap belongs to another user";
    return NULL;
}

static const char *receive_offer(int socket, struct ring_offer *offer, int *descriptor) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec part = {offer, sizeof *offer};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control};
    message.msg_controllen = sizeof control;
    ssize_t size;
    for (uint64_t start = ring_clock(); (size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) < 0;)
        if (!should_retry(start)) return errno == ECONNRESET ? "memcap has ended" : "memcap did not answer";

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS) memcpy(descriptor, CMSG_DATA(header), sizeof *descriptor);
    if (!size) return "memcap declined to record it";
    if (size != sizeof *offer || offer->version != RING_VERSION)
        return "the memcap program and the memcap package are of different versions";
    return NULL;
}

static const char *map_ring(struct ring_link *link) {
    struct ring_offer offer;
    int descriptor = -1;
    const char *reason = receive_offer(link->socket, &offer, &descriptor);
    if (!reason) {
        link->origin = offer.origin;
        link->ring = mmap(NULL, sizeof *link->ring, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        if (link->ring == MAP_FAILED) reason = "the memory shared with memcap cannot be mapped";
    }
    if (descriptor >= 0) close(descriptor);
    return reason;
}

bool ring_link_open(struct ring_link *link, const char *address, const char **reason) {
    struct stat status;
    link->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (link->socket < 0 || fstat(link->socket, &status)) {
        *reason = "no socket can be opened to memcap";
        return false;
    }
    link->inode = status.st_ino;
    *reason = reach(link->socket, address);
    if (!*reason) *reason = map_ring(link);
    if (*reason) close(link->socket);
    return !*reason;
}

void ring_link_close(const struct ring_link *link) {
    if (is_still_ours(link)) close(link->socket);
}

bool ring_link_wake(const struct ring_link *link) {
    if (!is_still_ours(link) || send(link->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1) return true;
    return errno != EPIPE && errno != ECONNRESET;
}
