#include "capture/agent/core/stack.h"

#include "capture/agent/core/heat.h"
#include "capture/agent/core/names.h"
#include "capture/agent/core/table.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    MOST_DEPTH = 512,
    MOST_WALKED = 4 * MOST_DEPTH, /* the interpreter puts frames of its own between the program's */
    MOST_SITES = 1 << 16,
    RECENT_STACKS = 1 << 11,
    ID_BITS = 20,
};

/* A site is an instruction reached by way of one caller. Finding its file and line is slow, so it is done once. */
static struct known {
    pthread_mutex_t lock;
    struct map stacks; /* from fingerprints to frame ids, plus one */
    struct map sites;  /* to the same */
    struct map codes;  /* the code objects that they point into */
    uint64_t drops;
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* In front of `stacks`, and read with no lock. Each has a fingerprint's high bits above an id; its low bits choose. */
static _Atomic uint64_t recent[RECENT_STACKS];

static char hidden_folder[FRAMES_TEXT_BYTES];
static _Thread_local struct frames_anchor anchor;

static void drop_known(void) {
    for (size_t i = 0; i < RECENT_STACKS; i++) atomic_store_explicit(&recent[i], 0, memory_order_relaxed);
    map_empty(&known.sites);
    map_empty(&known.codes);
    map_empty(&known.stacks);
    known.drops++;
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

COLD static uint32_t name_stack(void) {
    struct running_frame frames[MOST_DEPTH];
    uint32_t id = 0;
    for (size_t depth = frames_collect(frames, MOST_DEPTH); depth--;) id = find_site(id, frames[depth]);
    return id;
}

COLD static uint32_t recall_stack(uint64_t fingerprint) {
    pthread_mutex_lock(&known.lock);
    uint64_t found = map_get(&known.stacks, fingerprint), drops = known.drops;
    uint32_t id = found ? (uint32_t)(found - 1) : name_stack();
    /* After a drop, the end of some of this stack's code would go unnoticed. */
    if (drops == known.drops) {
        if (!found && !table_put(&known.stacks, fingerprint, (uint64_t)id + 1, MOST_SITES)) map_empty(&known.stacks);
        if (!(id >> ID_BITS))
            atomic_store_explicit(&recent[fingerprint % RECENT_STACKS], fingerprint >> ID_BITS << ID_BITS | id,
                                  memory_order_release);
    }
    pthread_mutex_unlock(&known.lock);
    return id;
}

static uint32_t find_stack(struct frames_anchor top) {
    if (!top.frame) return 0;
    uint64_t entry = atomic_load_explicit(&recent[top.fingerprint % RECENT_STACKS], memory_order_acquire);
    return (entry ^ top.fingerprint) >> ID_BITS ? recall_stack(top.fingerprint) : entry % (1 << ID_BITS);
}

uint32_t stack_current(void) { return find_stack(frames_fingerprint(&anchor, MOST_WALKED)); }

uint32_t stack_hold(struct stack_hold *hold) {
    struct frames_anchor top = frames_fingerprint(&anchor, MOST_WALKED);
    *hold = (struct stack_hold){top.frame, anchor};
    anchor = top;
    return find_stack(top);
}

/* Greenlets share a thread and end their calls in any order. The outer frame may then be gone. */
void stack_release(const struct stack_hold *hold) {
    anchor = anchor.frame == hold->frame ? hold->outer : (struct frames_anchor){0};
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
    drop_known();
}
