#include "capture/ring/consumer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RELEASE_SLOTS = 1024,
    GAP_MICROSECONDS = 2000000,
    CLOCK_SLACK_MICROSECONDS = 1000000,
};

struct ring_consumer {
    struct ring *ring;
    int descriptor; /* -1 once it has been offered */
    uint64_t origin;
    uint64_t tail;      /* the ring's own copy is only ever written */
    uint64_t now, time; /* of this drain, and of the latest event */
    uint64_t gap_since; /* when the slot at `tail` was first found reserved and unpublished, or 0 */
    uint64_t lost;      /* not yet told */
    struct buffer message;
};

static void close_descriptor(struct ring_consumer *consumer) {
    if (consumer->descriptor >= 0) close(consumer->descriptor);
    consumer->descriptor = -1;
}

/* Unsealed, the process could shrink the file and have our next read end in SIGBUS. */
static void *map_file(int descriptor) {
    if (descriptor < 0 || fchmod(descriptor, 0600) || ftruncate(descriptor, sizeof(struct ring)) ||
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        return MAP_FAILED;
    return mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
}

struct ring_consumer *ring_consumer_create(uint64_t origin, struct error *error) {
    struct ring_consumer *consumer = memory_zeroed(1, sizeof *consumer);
    consumer->origin = origin;
    consumer->descriptor = memfd_create("memcap-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    consumer->ring = map_file(consumer->descriptor);
    if (consumer->ring != MAP_FAILED) return consumer;
    error_set(error, "cannot make shared memory: %s",
              errno == EFBIG ? "raise `ulimit -f` to 5 MiB or more" : strerror(errno));
    close_descriptor(consumer);
    free(consumer);
    return NULL;
}

void ring_consumer_destroy(struct ring_consumer *consumer) {
    if (!consumer) return;
    atomic_store(&consumer->ring->abandoned, 1);
    /* The process keeps its mapping, so take the pages from under it. */
    madvise((char *)consumer->ring + RING_PAGE_BYTES, sizeof(struct ring) - RING_PAGE_BYTES, MADV_REMOVE);
    munmap(consumer->ring, sizeof(struct ring));
    close_descriptor(consumer);
    buffer_clear(&consumer->message);
    free(consumer);
}

bool ring_consumer_offer(struct ring_consumer *consumer, int socket) {
    struct ring_offer offer = {RING_VERSION, consumer->origin};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&offer, sizeof offer}, .msg_iovlen = 1, .msg_control = control};
    message.msg_controllen = sizeof control;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &consumer->descriptor, sizeof(int));
    bool sent = sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof offer;
    close_descriptor(consumer);
    return sent;
}

struct ring *ring_consumer_memory(const struct ring_consumer *consumer) {
    return consumer->ring;
}

bool ring_consumer_is_disconnected(const struct ring_consumer *consumer) {
    return atomic_load(&consumer->ring->disconnected);
}

int ring_consumer_exit_status(const struct ring_consumer *consumer) {
    uint32_t status = atomic_load(&consumer->ring->exit_status) - 1;
    return status <= UINT8_MAX ? (int)status : -1;
}

static void tell_losses(struct ring_consumer *consumer, const struct ring_sink *sink) {
    if (!consumer->lost) return;
    sink->event(sink->owner, &(struct event){.kind = EVENT_LOST, .time = consumer->time, .size = consumer->lost});
    consumer->lost = 0;
}

/* Replay's clock never goes back, so one time from the future would hide all later ones. */
static uint64_t plausible_time(const struct ring_consumer *consumer, uint64_t time) {
    return time > consumer->now + CLOCK_SLACK_MICROSECONDS ? consumer->now : time;
}

static bool take_event(struct ring_consumer *consumer, const struct ring_sink *sink) {
    struct event event;
    memcpy(&event, &consumer->ring->bytes[consumer->tail % RING_SLOTS * RING_SLOT_BYTES], sizeof event);
    if (!event_is(&event, ~(EVENTS_EMPTY | EVENTS_RESTATING)) || event.device >= DEVICE_COUNT) return false;
    tell_losses(consumer, sink);
    consumer->time = event.time = plausible_time(consumer, event.time);
    sink->event(sink->owner, &event);
    return true;
}

static struct slice copy_message(struct ring_consumer *consumer, size_t size) {
    size_t offset = consumer->tail % RING_SLOTS * RING_SLOT_BYTES, first = MINIMUM(size, RING_BYTES - offset);
    consumer->message.size = 0;
    buffer_append(&consumer->message, &consumer->ring->bytes[offset], first);
    buffer_append(&consumer->message, consumer->ring->bytes, size - first);
    return slice_of(consumer->message.bytes, size);
}

static bool take_bytes(struct slice *message, void *bytes, size_t size) {
    struct slice taken = slice_take(message, size);
    if (!message->failed) memcpy(bytes, taken.next, size);
    return !message->failed;
}

static bool take_numbered(enum ring_message type, struct slice *message, const struct ring_sink *sink) {
    struct catalog *catalog = sink->catalog;
    uint32_t id;
    if (!take_bytes(message, &id, sizeof id)) return false;
    if (type == RING_STRING) {
        const char *text = slice_text(message);
        return !message->failed && id == MAXIMUM(catalog->strings.count, 1) && catalog_define_string(catalog, id, text);
    }
    if (type == RING_FRAME) {
        struct frame frame;
        return take_bytes(message, &frame, sizeof frame) && id == MAXIMUM(catalog->frames.count, 1) &&
               catalog_define_frame(catalog, id, frame);
    }
    if (type == RING_MODULE) {
        struct module_definition module;
        return take_bytes(message, &module, sizeof module) && catalog_define_module(catalog, id, module);
    }
    int status;
    if (!take_bytes(message, &status, sizeof status)) return false;
    sink->child_end(sink->owner, (int)id, status);
    return true;
}

static bool take_fact(struct slice *message, const struct ring_sink *sink) {
    const char *key = slice_text(message), *value = slice_text(message);
    if (!message->failed) catalog_set_fact(sink->catalog, key, value);
    return !message->failed;
}

static bool take_record(const struct ring_consumer *consumer, struct slice *message, const struct ring_sink *sink) {
    struct record_field fields[RECORD_MOST_FIELDS];
    struct record record;
    if (!record_decode(message, &record, fields)) return false;
    record.time = plausible_time(consumer, record.time);
    record.position = 0;
    sink->record(sink->owner, &record);
    return true;
}

static bool take_message(struct ring_consumer *consumer, uint64_t stamp, const struct ring_sink *sink) {
    enum ring_message type = ring_stamp_type(stamp);
    if (type == RING_EVENT) return take_event(consumer, sink);
    struct slice message = copy_message(consumer, ring_stamp_size(stamp));
    switch (type) {
    case RING_STRING:
    case RING_FRAME:
    case RING_MODULE:
    case RING_CHILD_END: return take_numbered(type, &message, sink);
    case RING_FACT: return take_fact(&message, sink);
    case RING_RECORD: return take_record(consumer, &message, sink);
    default: return false;
    }
}

/* A thread that is merely slow will publish soon. Give up on it only once it has cost the others their events. */
static bool is_gap_hopeless(struct ring_consumer *consumer) {
    if (!consumer->gap_since) consumer->gap_since = consumer->now + 1;
    return consumer->now >= consumer->gap_since + GAP_MICROSECONDS && atomic_load(&consumer->ring->lost);
}

uint64_t ring_consumer_drain(struct ring_consumer *consumer, const struct ring_sink *sink, bool is_last) {
    struct ring *ring = consumer->ring;
    uint64_t start = consumer->tail, released = start;
    uint64_t end = start + MINIMUM(atomic_load(&ring->head) - start, RING_SLOTS);
    consumer->now = ring_clock() - consumer->origin;
    for (bool in_gap = false; consumer->tail < end;) {
        uint64_t stamp = atomic_load_explicit(&ring->stamps[consumer->tail % RING_SLOTS], memory_order_acquire);
        uint64_t slots = ring_slots_for(ring_stamp_size(stamp));
        if (ring_stamp_is_for(stamp, consumer->tail) && slots && slots <= end - consumer->tail) {
            consumer->lost += !take_message(consumer, stamp, sink);
            consumer->tail += slots;
            consumer->gap_since = 0;
            in_gap = false;
        } else if (is_last || is_gap_hopeless(consumer)) {
            consumer->lost += !in_gap;
            consumer->tail++;
            in_gap = true;
        } else {
            break;
        }
        if (consumer->tail - released >= RELEASE_SLOTS)
            atomic_store_explicit(&ring->tail, released = consumer->tail, memory_order_release);
    }
    if (consumer->tail != released) atomic_store_explicit(&ring->tail, consumer->tail, memory_order_release);
    if (is_last) consumer->lost += atomic_exchange(&ring->lost, 0);
    tell_losses(consumer, sink);
    return consumer->tail - start;
}
