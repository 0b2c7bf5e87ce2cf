#include "capture/launcher/spool.h"

#include "formats/base/file.h"
#include "formats/base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FULL_BYTES = 8 << 20 }; /* several million events */

struct piece {
    struct piece *next;
    size_t size;
    char bytes[];
};

struct spool {
    int descriptor;
    off_t written;
    pthread_t thread;
    bool is_running;
    _Atomic size_t queued;
    _Atomic int failure;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct piece *first, **end;
    bool should_stop;
};

struct spool *spool_create(int descriptor) {
    struct spool *spool = memory_zeroed(1, sizeof *spool);
    spool->descriptor = descriptor;
    spool->end = &spool->first;
    pthread_mutex_init(&spool->lock, NULL);
    pthread_cond_init(&spool->changed, NULL);
    return spool;
}

static struct piece *take_piece(struct spool *spool) {
    struct piece *piece = spool->first;
    spool->first = piece->next;
    if (!spool->first) spool->end = &spool->first;
    return piece;
}

static void write_piece(struct spool *spool, struct piece *piece) {
    if (!spool->failure && file_write_all(spool->descriptor, piece->bytes, piece->size)) {
        spool->written += (off_t)piece->size;
    } else if (!spool->failure) {
        spool->failure = errno ? errno : EIO;
        /* Where this fails too, readers still stop at the torn chunk. */
        (void)!ftruncate(spool->descriptor, spool->written);
    }
    spool->queued -= piece->size;
    free(piece);
}

static void write_all_here(struct spool *spool) {
    while (spool->first) write_piece(spool, take_piece(spool));
}

static void *run(void *context) {
    struct spool *spool = context;
    pthread_mutex_lock(&spool->lock);
    while (!spool->should_stop) {
        if (!spool->first) {
            pthread_cond_wait(&spool->changed, &spool->lock);
            continue;
        }
        struct piece *piece = take_piece(spool);
        pthread_mutex_unlock(&spool->lock);
        write_piece(spool, piece);
        pthread_mutex_lock(&spool->lock);
    }
    pthread_mutex_unlock(&spool->lock);
    return NULL;
}

void spool_start(struct spool *spool) {
    spool->should_stop = false;
    spool->is_running = !pthread_create(&spool->thread, NULL, run, spool);
}

void spool_stop(struct spool *spool) {
    if (!spool->is_running) return;
    pthread_mutex_lock(&spool->lock);
    spool->should_stop = true;
    pthread_cond_signal(&spool->changed);
    pthread_mutex_unlock(&spool->lock);
    pthread_join(spool->thread, NULL);
    spool->is_running = false;
}

void spool_destroy(struct spool *spool) {
    spool_stop(spool);
    write_all_here(spool);
    free(spool);
}

bool spool_write(void *owner, const void *bytes, size_t size) {
    struct spool *spool = owner;
    struct piece *piece = memory_resize(NULL, 1, sizeof *piece + size);
    *piece = (struct piece){.size = size};
    memcpy(piece->bytes, bytes, size);
    spool->queued += size;
    pthread_mutex_lock(&spool->lock);
    *spool->end = piece;
    spool->end = &piece->next;
    pthread_cond_signal(&spool->changed);
    pthread_mutex_unlock(&spool->lock);
    if (!spool->is_running) write_all_here(spool);
    errno = spool->failure;
    return !errno;
}

bool spool_is_full(const struct spool *spool) { return spool->queued >= FULL_BYTES; }
size_t spool_queued(const struct spool *spool) { return spool->queued; }
int spool_failure(const struct spool *spool) { return spool->failure; }
