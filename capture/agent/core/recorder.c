#include "capture/agent/core/recorder.h"

#include "capture/agent/core/heat.h"
#include "capture/agent/core/table.h"
#include "formats/base/limits.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

enum { MOST_WARNINGS = 64 };

_Atomic(enum recorder_state) recorder_state;
atomic_uint recorder_generation;

static atomic_bool numbers_taken[LIMIT_THREADS];
static atomic_uint next_number;
static _Thread_local uint32_t own_number; /* plus one */
static pthread_key_t exit_key;
static _Atomic uint64_t warned[MOST_WARNINGS];

static void give_back_number(void *taken) { atomic_store((atomic_bool *)taken, false); }
static void create_exit_key(void) { pthread_key_create(&exit_key, give_back_number); }

/* Backward passes name the thread that made each node, so a number should outlive its thread for as long as it can. */
COLD static uint32_t take_number(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_exit_key);
    for (int tries = 0; tries < LIMIT_THREADS; tries++) {
        uint32_t number = atomic_fetch_add(&next_number, 1) % LIMIT_THREADS;
        if (atomic_exchange(&numbers_taken[number], true)) continue;
        pthread_setspecific(exit_key, &numbers_taken[number]);
        return number;
    }
    return LIMIT_THREADS - 1;
}

uint32_t recorder_thread(void) {
    if (!own_number) own_number = take_number() + 1;
    return own_number - 1;
}

void recorder_put(struct event *event) {
    event->thread = recorder_thread();
    ring_put_event(event);
}

static bool is_first_warning(const char *key) {
    uint64_t mark = table_key(map_hash(key, strlen(key)), recorder_generation) | 1;
    static atomic_uint count;
    for (int i = 0; i < MOST_WARNINGS; i++)
        if (warned[i] == mark) return false;
    warned[atomic_fetch_add(&count, 1) % MOST_WARNINGS] = mark;
    return true;
}

void recorder_warn(const char *key, const char *text) {
    if (!recorder_is_on() || !is_first_warning(key)) return;
    int saved = errno;
    ring_put_fact(key, text);
    fprintf(stderr, "memcap: %s\n", text);
    errno = saved;
}

void recorder_after_fork(void) {
    if (recorder_is_on()) recorder_state = RECORDER_DORMANT;
    for (int i = 0; i < LIMIT_THREADS; i++) numbers_taken[i] = false;
    next_number = own_number = 0;
}
