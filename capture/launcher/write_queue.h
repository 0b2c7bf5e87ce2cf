/* Writes the trace's chunks from a thread of its own, so that a slow disk holds up neither draining nor signals. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The caller keeps the descriptor. */
struct write_queue *write_queue_create(int descriptor);
/* Waits for all to be written. */
void write_queue_destroy(struct write_queue *queue);
/* The thread runs between these two. Stop it before a fork; that waits for the chunk in hand, and no other. */
void write_queue_start(struct write_queue *queue);
void write_queue_stop(struct write_queue *queue);

/* Queues a whole chunk, and never waits. Returns false, with errno set, once a write has failed. */
bool write_queue_add(void *queue, const void *bytes, size_t size);
/* Whether so much is queued that the caller should make no more for now. */
bool write_queue_is_full(const struct write_queue *queue);
size_t write_queue_size(const struct write_queue *queue);
/* The errno of the first failed write, or 0. The file then ends with its last whole chunk. */
int write_queue_failure(const struct write_queue *queue);
