/* Puts chunks into a file: compression, descriptors, the index, and a clean end when the disk fills. */
#pragma once

#include "formats/base/error.h"
#include "formats/trace/chunk.h"

/* Takes each whole chunk in place of the descriptor. Returns false, with errno set, if it cannot. */
typedef bool chunk_sink(void *owner, const void *bytes, size_t size);

/* Writes the header. The caller keeps the descriptor, which may be a pipe. `sink` may be NULL. */
struct chunk_writer *chunk_writer_create(int descriptor, int level, chunk_sink *sink, void *owner);
/* Writes the index and the trailer. Returns false if any write ever failed. */
bool chunk_writer_close(struct chunk_writer *writer, struct error *error);

/* Fills in the chunk's sizes. The payload is compressed in two parts if `split` is not 0.
 * After a failure, the file is cut back to its last whole chunk, and this does nothing more. */
void chunk_writer_put(struct chunk_writer *writer, struct chunk chunk, const struct chunk_totals *totals,
                      const struct buffer *payload, size_t split);
/* The first failure, or NULL. */
const struct error *chunk_writer_failure(const struct chunk_writer *writer);
uint64_t chunk_writer_size(const struct chunk_writer *writer);
