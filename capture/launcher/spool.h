/* Writes the trace's chunks from a thread of its own, so that a slow disk holds up neither draining nor signals. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The caller keeps the descriptor. */
struct spool *spool_create(int descriptor);
/* Waits for all to be written. */
void spool_destroy(struct spool *spool);
/* The thread runs between these two. Stop it before a fork; that waits for the chunk in hand, and no other. */
void spool_start(struct spool *spool);
void spool_stop(struct spool *spool);

/* Queues a whole chunk, and never waits. Returns false, with errno set, once a write has failed. */
bool spool_write(void *spool, const void *bytes, size_t size);
/* Whether so much is queued that the caller should make no more for now. */
bool spool_is_full(const struct spool *spool);
size_t spool_queued(const struct spool *spool);
/* The errno of the first failed write, or 0. The file then ends with its last whole chunk. */
int spool_failure(const struct spool *spool);
