#include "capture/agent/core/names.h"

#include "capture/agent/core/recorder.h"
#include "capture/agent/core/table.h"
#include "formats/event/facts.h"

#include <pthread.h>

enum { MOST_DETAILS = 1 << 15, MOST_STRINGS = 1 << 16, MOST_FRAMES = 1 << 18 };

/* Keyed by hash alone: with 64 bits and these bounds, two names collide in one run out of 10^8. */
static struct names {
    pthread_mutex_t lock;
    struct map strings, frames;
} names = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint32_t intern_string(const char *text, size_t length, size_t most) {
    if (!length) return 0;
    uint64_t key = map_hash(text, length);
    pthread_mutex_lock(&names.lock);
    uint32_t id = (uint32_t)map_get(&names.strings, key), next = (uint32_t)names.strings.count + 1;
    if (!id && table_put(&names.strings, key, next, most)) {
        if (ring_define_string(next, text, length))
            id = next;
        else
            map_remove(&names.strings, key);
    }
    pthread_mutex_unlock(&names.lock);
    return id;
}

uint32_t names_string(const char *text, size_t length) { return intern_string(text, length, MOST_STRINGS); }
uint32_t names_detail(const char *text, size_t length) { return intern_string(text, length, MOST_DETAILS); }

uint32_t names_frame(struct frame frame) {
    uint64_t key = map_hash(&frame, sizeof frame);
    pthread_mutex_lock(&names.lock);
    uint32_t id = (uint32_t)map_get(&names.frames, key), next = (uint32_t)names.frames.count + 1;
    if (!id && table_put(&names.frames, key, next, MOST_FRAMES)) {
        if (ring_define_frame(next, frame))
            id = next;
        else
            map_remove(&names.frames, key);
    }
    pthread_mutex_unlock(&names.lock);
    if (!id && next > MOST_FRAMES)
        recorder_warn(FACT_WARNING_PREFIX "stacks",
                      "the program has too many different stacks, so new ones stop at their last known caller");
    return id ? id : frame.caller;
}

void names_forget(void) {
    pthread_mutex_lock(&names.lock);
    map_clear(&names.strings);
    map_clear(&names.frames);
    pthread_mutex_unlock(&names.lock);
}

void names_after_fork(void) { names = (struct names){.lock = PTHREAD_MUTEX_INITIALIZER}; }
