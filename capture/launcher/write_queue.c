#include "capture/launcher/write_queue.h"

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

struct write_queue {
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

struct write_queue *write_queue_create(int descriptor) {
    struct write_queue *queue = memory_zeroed(1, sizeof *queue);
    queue->descriptor = descriptor;
    queue->end = &queue->first;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    return queue;
}

static struct piece *take_piece(struct write_queue *queue) {
    struct piece *piece = queue->first;
    queue->first = piece->next;
    if (!queue->first) queue->end = &queue->first;
    return piece;
}

static void write_piece(struct write_queue *queue, struct piece *piece) {
    if (!queue->failure && file_write_all(queue->descriptor, piece->bytes, piece->size)) {
        queue->written += (off_t)piece->size;
    } else if (!queue->failure) {
        queue->failure = errno ? errno : EIO;
        /* Where this fails too, readers still stop at the torn chunk. */
        (void)!ftruncate(queue->descriptor, queue->written);
    }
    queue->queued -= piece->size;
    free(piece);
}

static void write_all_here(struct write_queue *queue) {
    while (queue->first) write_piece(queue, take_piece(queue));
}

static void *run(void *context) {
    struct write_queue *queue = context;
    pthread_mutex_lock(&queue->lock);
    while (!queue->should_stop) {
        if (!queue->first) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        struct piece *piece = take_piece(queue);
        pthread_mutex_unlock(&queue->lock);
        write_piece(queue, piece);
        pthread_mutex_lock(&queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

void write_queue_start(struct write_queue *queue) {
    queue->should_stop = false;
    queue->is_running = !pthread_create(&queue->thread, NULL, run, queue);
}

void write_queue_stop(struct write_queue *queue) {
    if (!queue->is_running) return;
    pthread_mutex_lock(&queue->lock);
    queue->should_stop = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
    queue->is_running = false;
}

void write_queue_destroy(struct write_queue *queue) {
    write_queue_stop(queue);
    write_all_here(queue);
    free(queue);
}

bool write_queue_add(void *owner, const void *bytes, size_t size) {
    struct write_queue *queue = owner;
    struct piece *piece = memory_resize(NULL, 1, sizeof *piece + size);
    *piece = (struct piece){.size = size};
    memcpy(piece->bytes, bytes, size);
    queue->queued += size;
    pthread_mutex_lock(&queue->lock);
    *queue->end = piece;
    queue->end = &piece->next;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    if (!queue->is_running) write_all_here(queue);
    errno = queue->failure;
    return !errno;
}

bool write_queue_is_full(const struct write_queue *queue) { return queue->queued >= FULL_BYTES; }
size_t write_queue_size(const struct write_queue *queue) { return queue->queued; }
int write_queue_failure(const struct write_queue *queue) { return queue->failure; }
