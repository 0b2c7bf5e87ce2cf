#include "capture/ring/producer.h"

#include "capture/ring/link.h"
#include "capture/ring/quick_clock.h"
#include "formats/base/limits.h"

#include <errno.h>
#include <pthread.h>

enum {
    /* Events leave some room, so that names and facts still get through a full ring. */
    EVENT_ROOM = RING_SLOTS - RING_SLOTS / 8,
    PATIENCE_MICROSECONDS = 1000000,
    NAP_NANOSECONDS = 200000,
    PREFETCH_SLOTS = 8,
};

/* Never freed: a thread may still be using one after it has been replaced. */
struct connection {
    struct ring_link link;
    _Atomic uint64_t given_up_at; /* 1 + the tail that we last waited for in vain */
    _Atomic bool is_dead;
    struct connection *earlier;
};

static struct connection *_Atomic current, *_Atomic latest;

static struct connection *live_connection(void) {
    struct connection *connection = atomic_load_explicit(&current, memory_order_acquire);
    if (!connection || atomic_load_explicit(&connection->is_dead, memory_order_relaxed)) return NULL;
    return atomic_load_explicit(&connection->link.ring->abandoned, memory_order_relaxed) ? NULL : connection;
}

bool ring_is_live(void) { return live_connection(); }

static void forget_in_child(void) {
    int saved = errno;
    struct connection *connection = atomic_exchange(&current, NULL);
    if (connection) ring_link_close(&connection->link);
    errno = saved;
}

/* Before Linux 6.15, only a process's parent can learn its status, and a shell script will not tell memcap. */
static void leave_status(int status, void *unused) {
    (void)unused;
    struct connection *connection = live_connection();
    if (connection) atomic_store(&connection->link.ring->exit_status, 1 + (uint8_t)status);
}

static void watch_process(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
    on_exit(leave_status, NULL);
}

bool ring_adopt(const struct ring_link *link) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) return false;
    connection->link = *link;
    connection->earlier = atomic_exchange(&latest, connection);
    atomic_store(&current, connection);
    return true;
}

bool ring_connect(const char *address, const char **reason) {
    ring_disconnect();
    struct ring_link link;
    if (!ring_link_open(&link, address, reason)) return false;
    if (ring_adopt(&link)) return true;
    ring_link_close(&link);
    *reason = "out of memory";
    return false;
}

void ring_disconnect(void) {
    struct connection *connection = atomic_exchange(&current, NULL);
    if (!connection) return;
    atomic_store(&connection->link.ring->disconnected, 1);
    ring_link_close(&connection->link);
}

__attribute__((cold, noinline)) static void wake(struct connection *connection) {
    int saved = errno;
    if (!ring_link_wake(&connection->link)) atomic_store(&connection->is_dead, true);
    errno = saved;
}

/* Waits for memcap to move past `tail`. One that did not is not waited for again until it has moved. */
__attribute__((cold, noinline)) static bool wait_for_room(struct connection *connection, uint64_t tail) {
    if (atomic_load(&connection->given_up_at) == tail + 1) return false;
    int saved = errno;
    wake(connection);
    /* Time is summed nap by nap, so that a job which Ctrl-Z stopped here does not wake up out of patience. */
    uint64_t waited = 0, before = ring_clock();
    while (atomic_load(&connection->link.ring->tail) == tail && live_connection() == connection &&
           waited < PATIENCE_MICROSECONDS) {
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
        uint64_t now = ring_clock();
        waited += MINIMUM(now - before, PATIENCE_MICROSECONDS / 20);
        before = now;
    }
    errno = saved;
    if (atomic_load(&connection->link.ring->tail) != tail) return true;
    atomic_store(&connection->given_up_at, tail + 1);
    wake(connection);
    return false;
}

static inline bool reserve(struct connection *connection, uint64_t slots, uint64_t room, uint64_t *position) {
    struct ring *ring = connection->link.ring;
    for (;;) {
        uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);
        *position = atomic_load_explicit(&ring->head, memory_order_relaxed);
        if (*position + slots - tail > room) {
            if (!wait_for_room(connection, tail)) return false;
        } else if (atomic_compare_exchange_weak_explicit(&ring->head, position, *position + slots, memory_order_relaxed,
                                                         memory_order_relaxed)) {
            return true;
        }
    }
}

static void publish(struct ring *ring, uint64_t position, enum ring_message type, size_t size) {
    atomic_store_explicit(&ring->stamps[position % RING_SLOTS], ring_stamp(position, type, size), memory_order_release);
}

static inline bool put_event(struct connection *connection, const struct event *event, uint64_t room) {
    struct ring *ring = connection->link.ring;
    uint64_t position;
    if (!reserve(connection, 1, room, &position)) return false;
    memcpy(&ring->bytes[position % RING_SLOTS * RING_SLOT_BYTES], event, sizeof *event);
    publish(ring, position, RING_EVENT, sizeof *event);
    /* memcap's core read these lines last, and the next reservation would wait for our stores to them. */
    __builtin_prefetch(&ring->bytes[(position + PREFETCH_SLOTS) % RING_SLOTS * RING_SLOT_BYTES], 1);
    __builtin_prefetch(&ring->stamps[(position + 2 * PREFETCH_SLOTS) % RING_SLOTS], 1);
    return true;
}

__attribute__((cold, noinline)) static void tell_losses(struct connection *connection, uint64_t time, uint64_t room) {
    struct ring *ring = connection->link.ring;
    struct event event = {.kind = EVENT_LOST, .time = time, .size = atomic_exchange(&ring->lost, 0)};
    if (event.size && !put_event(connection, &event, room)) atomic_fetch_add(&ring->lost, event.size);
}

void ring_put_event(struct event *event) {
    struct connection *connection = live_connection();
    if (!connection) return;
    struct ring *ring = connection->link.ring;
    bool is_urgent = event->kind == EVENT_OUT_OF_MEMORY;
    uint64_t room = is_urgent ? RING_SLOTS : EVENT_ROOM;
    static _Thread_local struct quick_clock clock;
    uint64_t now = quick_clock_now(&clock);
    event->time = now - MINIMUM(now, connection->link.origin);
    if (atomic_load_explicit(&ring->lost, memory_order_relaxed)) tell_losses(connection, event->time, room);
    if (!put_event(connection, event, room)) atomic_fetch_add(&ring->lost, 1);
    if (is_urgent) wake(connection);
}

/* A message is composed twice: with no ring to learn its size, and then into its slots. */
struct pen {
    struct ring *ring;
    uint64_t position;
    size_t size, most;
};

static void pen_bytes(struct pen *pen, const void *bytes, size_t size) {
    if (pen->ring && size && pen->size + size <= pen->most) {
        size_t offset = (pen->position * RING_SLOT_BYTES + pen->size) % RING_BYTES;
        size_t first = MINIMUM(size, RING_BYTES - offset);
        memcpy(&pen->ring->bytes[offset], bytes, first);
        memcpy(pen->ring->bytes, (const char *)bytes + first, size - first);
    }
    pen->size += size;
}

static void pen_text(struct pen *pen, const char *text) {
    pen_bytes(pen, text, strnlen(text, LIMIT_STRING_BYTES));
    pen_bytes(pen, "", 1);
}

static void pen_number(struct pen *pen, uint64_t number) {
    do {
        uint8_t byte = (number & 0x7f) | (number > 0x7f ? 0x80 : 0);
        pen_bytes(pen, &byte, 1);
    } while (number >>= 7);
}

static bool put_message(enum ring_message type, void (*compose)(struct pen *, const void *), const void *content) {
    struct connection *connection = live_connection();
    if (!connection) return false;
    struct pen measured = {0}, pen = {.ring = connection->link.ring};
    compose(&measured, content);
    pen.most = measured.size;
    if (pen.most > RING_MESSAGE_BYTES || !reserve(connection, ring_slots_for(pen.most), RING_SLOTS, &pen.position)) {
        atomic_fetch_add(&pen.ring->lost, 1);
        return false;
    }
    compose(&pen, content);
    publish(pen.ring, pen.position, type, pen.most);
    return true;
}

struct numbered {
    uint32_t id;
    const void *bytes;
    size_t size;
    bool is_text;
};

static void compose_numbered(struct pen *pen, const void *content) {
    const struct numbered *numbered = content;
    pen_bytes(pen, &numbered->id, sizeof numbered->id);
    pen_bytes(pen, numbered->bytes, numbered->size);
    pen_bytes(pen, "", numbered->is_text);
}

bool ring_define_string(uint32_t id, const char *text, size_t length) {
    return put_message(RING_STRING, compose_numbered,
                       &(struct numbered){id, text, MINIMUM(length, LIMIT_STRING_BYTES), .is_text = true});
}

bool ring_define_frame(uint32_t id, struct frame frame) {
    return put_message(RING_FRAME, compose_numbered, &(struct numbered){id, &frame, sizeof frame});
}

bool ring_define_module(uint32_t id, struct module_definition module) {
    return put_message(RING_MODULE, compose_numbered, &(struct numbered){id, &module, sizeof module});
}

void ring_put_child_end(int pid, int status) {
    put_message(RING_CHILD_END, compose_numbered, &(struct numbered){(uint32_t)pid, &status, sizeof status});
}

static void compose_fact(struct pen *pen, const void *content) {
    const char *const *texts = content;
    pen_text(pen, texts[0]);
    pen_text(pen, texts[1]);
}

void ring_put_fact(const char *key, const char *value) {
    put_message(RING_FACT, compose_fact, (const char *[]){key, value});
}

/* record_encode() would allocate. */
static void compose_record(struct pen *pen, const void *content) {
    const struct record *record = content;
    pen_text(pen, record->topic);
    pen_number(pen, record->time);
    pen_number(pen, 0);
    pen_number(pen, record->field_count);
    for (size_t i = 0; i < record->field_count; i++) {
        const struct record_field *field = &record->fields[i];
        pen_text(pen, field->name);
        pen_number(pen, field->type);
        if (field->type == RECORD_INTEGER) pen_number(pen, zigzag((uint64_t)field->integer));
        if (field->type == RECORD_NUMBER) pen_bytes(pen, &field->number, sizeof field->number);
        if (field->type == RECORD_TEXT) pen_text(pen, field->text);
    }
}

void ring_put_record(const struct record *record) {
    struct connection *connection = live_connection();
    if (!connection) return;
    struct record timed = *record;
    timed.time = ring_clock() - connection->link.origin;
    timed.field_count = MINIMUM(timed.field_count, RECORD_MOST_FIELDS);
    put_message(RING_RECORD, compose_record, &timed);
}
