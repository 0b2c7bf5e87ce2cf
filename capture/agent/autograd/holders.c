#include "capture/agent/autograd/holders.h"

#include "capture/agent/torch/tensor.h"

#include "capture/agent/core/blocks.h"
#include "capture/agent/core/recorder.h"
#include "capture/agent/torch/objects.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_WATCHES = 64, MOST_TENSORS = 8, MOST_WORDS = MOST_WATCHES * (1 + 2 * MOST_TENSORS) };

struct watch {
    uint64_t address, storage;
    struct held {
        uint64_t tensor;
        uint32_t by_autograd; /* saves of it, and saved views of it */
        bool is_base;
    } tensors[MOST_TENSORS];
    uint32_t settled; /* further tensors, which are known to be autograd's alone */
    uint8_t count, device;
};

/* Words of our own memory, which may have been freed or unmapped since we learnt of them. */
struct reading {
    struct iovec from[MOST_WORDS];
    uint64_t words[MOST_WORDS];
    size_t count;
};

static struct {
    pthread_mutex_t lock;
    struct watch watches[MOST_WATCHES]; /* by their latest save */
    size_t count;
    struct reading tensors, objects;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The allocators' hooks call us only while something is watched. */
static void set_count(size_t count) {
    static const struct block_watcher watcher = {holders_check, holders_drop};
    state.count = count;
    blocks_watch(count ? &watcher : NULL);
}

static void want(struct reading *reading, uint64_t address, size_t word) {
    reading->from[reading->count++] = (struct iovec){(uint64_t *)(uintptr_t)address + word, sizeof(uint64_t)};
}

/* The kernel copies them, so a bad address is an error and never a crash. Gathering is far cheaper on the local side.
 */
static bool fetch(struct reading *reading) {
    struct iovec to = {reading->words, reading->count * sizeof(uint64_t)};
    int saved = errno;
    bool fetched =
        !to.iov_len || process_vm_writev(getpid(), reading->from, reading->count, &to, 1, 0) == (ssize_t)to.iov_len;
    errno = saved;
    return fetched;
}

static void remove_watch(struct watch *watch) {
    set_count(state.count - 1);
    memmove(watch, watch + 1, (size_t)(state.watches + state.count - watch) * sizeof *watch);
}

static struct watch *find_watch(unsigned device, uint64_t address) {
    for (struct watch *watch = state.watches; watch < state.watches + state.count; watch++)
        if (watch->address == address && watch->device == device) return watch;
    return NULL;
}

/* Whether it is new. One too many is left out, and the block then never seems to be autograd's alone. */
static bool hold(struct watch *watch, uint64_t tensor, bool is_base) {
    struct held *held = watch->tensors;
    while (held < watch->tensors + watch->count && held->tensor != tensor) held++;
    if (held == watch->tensors + MOST_TENSORS) return false;
    if (held == watch->tensors + watch->count) watch->tensors[watch->count++] = (struct held){tensor};
    held->is_base |= is_base;
    return !held->by_autograd++;
}

void holders_watch(unsigned device, uint64_t address, struct saved_tensor saved) {
    pthread_mutex_lock(&state.lock);
    struct watch *watch = find_watch(device, address);
    struct watch latest = watch ? *watch : (struct watch){address, saved.storage, .device = (uint8_t)device};
    if (watch || state.count == MOST_WATCHES) remove_watch(watch ? watch : state.watches);
    watch = &state.watches[state.count];
    set_count(state.count + 1);
    *watch = latest;
    if (hold(watch, saved.tensor, false) && saved.base) hold(watch, saved.base, true);
    pthread_mutex_unlock(&state.lock);
}

static bool read_tensors(void) {
    state.tensors.count = 0;
    for (const struct watch *watch = state.watches; watch < state.watches + state.count; watch++) {
        want(&state.tensors, watch->storage, COUNTS_WORD);
        for (const struct held *held = watch->tensors; held < watch->tensors + watch->count; held++) {
            want(&state.tensors, held->tensor, COUNTS_WORD);
            want(&state.tensors, held->tensor, tensor_object_word());
        }
    }
    return fetch(&state.tensors);
}

/* Only the object of a tensor whose counts are as we expect is worth reading, or likely to be there. */
static bool read_objects(void) {
    const uint64_t *words = state.tensors.words;
    state.objects.count = 0;
    for (const struct watch *watch = state.watches; watch < state.watches + state.count; watch++) {
        words++;
        for (const struct held *held = watch->tensors; held < watch->tensors + watch->count; held++, words += 2)
            if (counts_references(words[0]) == held->by_autograd && counts_have_object(words[0]))
                want(&state.objects, words[1], 0);
    }
    return fetch(&state.objects);
}

/* Moves both cursors past the watch's words. A tensor that only autograd holds cannot change, and needs no more
 * watching, so a mask that every layer saves takes little room. A base can still gain views. */
static bool is_autograds_alone(struct watch *watch, const uint64_t **words, const uint64_t **objects) {
    bool is_alone = counts_references(*(*words)++) == watch->count + watch->settled;
    uint8_t kept = 0;
    for (const struct held *held = watch->tensors; held < watch->tensors + watch->count; held++, *words += 2) {
        bool is_settled = counts_references(**words) == held->by_autograd &&
                          (!counts_have_object(**words) || (uint32_t)(*(*objects)++) == 1);
        is_alone &= is_settled;
        if (!is_settled || held->is_base) watch->tensors[kept++] = *held;
    }
    watch->settled += watch->count - kept;
    watch->count = kept;
    return is_alone;
}

void holders_check(void) {
    pthread_mutex_lock(&state.lock);
    size_t count = read_tensors() && read_objects() ? state.count : 0, kept = 0;
    const uint64_t *words = state.tensors.words, *objects = state.objects.words;
    for (struct watch *watch = state.watches; watch < state.watches + count; watch++) {
        if (is_autograds_alone(watch, &words, &objects))
            recorder_put(&(struct event){.kind = EVENT_LET_GO, .device = watch->device, .address = watch->address});
        else
            state.watches[kept++] = *watch;
    }
    set_count(kept);
    pthread_mutex_unlock(&state.lock);
}

void holders_drop(unsigned device, uint64_t address) {
    pthread_mutex_lock(&state.lock);
    struct watch *watch = find_watch(device, address);
    if (watch) remove_watch(watch);
    pthread_mutex_unlock(&state.lock);
}

void holders_forget(void) {
    pthread_mutex_lock(&state.lock);
    set_count(0);
    pthread_mutex_unlock(&state.lock);
}

void holders_after_fork(void) {
    state.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    set_count(0);
}
