#include "capture/agent/stack.h"

#include "capture/agent/frames.h"
#include "capture/agent/names.h"
#include "capture/agent/table.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { MOST_DEPTH = 512, MOST_SITES = 1 << 16 };

/* A site is an instruction reached by way of one caller. Finding its file and line is slow, so it is done once. */
static struct known {
    pthread_mutex_t lock;
    struct map sites; /* to frame ids, plus one */
    struct map codes; /* the code objects that they point into */
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Rises when what is known is dropped. */
static atomic_uint epoch = 1;
static char hidden_folder[FRAMES_TEXT_BYTES];

/* Outermost first. Most stacks differ from the one before in only a few frames. */
static _Thread_local struct last_stack {
    unsigned epoch;
    size_t depth;
    struct running_frame frames[MOST_DEPTH];
    uint32_t ids[MOST_DEPTH];
} last_stack;

static void drop_known(void) {
    map_empty(&known.sites);
    map_empty(&known.codes);
    epoch++;
}

static uint32_t name_site(uint32_t caller, struct running_frame frame) {
    struct frame_text text;
    frames_describe(frame, &text);
    if (!strncmp(text.file, hidden_folder, strlen(hidden_folder))) return caller;
    uint32_t file = names_string(text.file, text.file_length);
    return names_frame((struct frame){caller, file, names_string(text.function, text.function_length), text.line});
}

static uint32_t find_site(uint32_t caller, struct running_frame frame) {
    uint64_t key = table_key(table_key((uintptr_t)frame.code, (uintptr_t)frame.instruction), caller);
    uint64_t found = map_get(&known.sites, key);
    if (found) return (uint32_t)(found - 1);
    uint32_t id = name_site(caller, frame);
    if (!table_put(&known.codes, (uintptr_t)frame.code, 1, MOST_SITES) ||
        !table_put(&known.sites, key, (uint64_t)id + 1, MOST_SITES))
        drop_known();
    return id;
}

uint32_t stack_current(void) {
    struct running_frame frames[MOST_DEPTH];
    size_t depth = frames_collect(frames, MOST_DEPTH), same = 0;
    if (!depth) return 0;
    struct last_stack *last = &last_stack;
    unsigned now = epoch;
    size_t shared = last->epoch == now ? MINIMUM(depth, last->depth) : 0;
    while (same < shared && !memcmp(&last->frames[same], &frames[depth - 1 - same], sizeof *frames)) same++;
    last->epoch = now;
    last->depth = depth;
    if (same < depth) {
        pthread_mutex_lock(&known.lock);
        for (size_t i = same; i < depth; i++) {
            last->frames[i] = frames[depth - 1 - i];
            last->ids[i] = find_site(i ? last->ids[i - 1] : 0, last->frames[i]);
        }
        pthread_mutex_unlock(&known.lock);
    }
    return last->ids[depth - 1];
}

/* Another code object may get this one's address. */
static void forget_code(const void *code) {
    pthread_mutex_lock(&known.lock);
    if (map_get(&known.codes, (uintptr_t)code)) drop_known();
    pthread_mutex_unlock(&known.lock);
}

void stack_install(const char *own_folder) {
    if (!*hidden_folder) frames_watch_code(forget_code);
    snprintf(hidden_folder, sizeof hidden_folder, "%s/", own_folder);
}

void stack_forget(void) {
    pthread_mutex_lock(&known.lock);
    drop_known();
    pthread_mutex_unlock(&known.lock);
}

void stack_after_fork(void) {
    known = (struct known){.lock = PTHREAD_MUTEX_INITIALIZER};
    epoch++;
}
