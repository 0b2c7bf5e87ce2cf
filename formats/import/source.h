/* The bytes of an input, read once from start to end, with gzip and zstd undone on the way. */
#pragma once

#include "formats/base/error.h"
#include "formats/base/progress.h"

#include <stddef.h>

enum { SOURCE_WINDOW = 256 << 10 };

/* A parser takes bytes by moving `next` towards `end`. */
struct source {
    const uint8_t *next, *end;
};

/* Reads from where the descriptor stands; the caller keeps it. A trace is left as it is, though it is zstd too. */
struct source *source_open(int descriptor, struct progress *progress);
void source_close(struct source *source);

/* Has at least `wanted` bytes wait, up to SOURCE_WINDOW. False if the input ends or fails before that. */
bool source_fill(struct source *source, size_t wanted);
bool source_skip(struct source *source, uint64_t size);
static inline size_t source_left(const struct source *source) { return (size_t)(source->end - source->next); }

/* Why the bytes ended early, or NULL if they did not. */
const struct error *source_failure(const struct source *source);
/* Whether that failure is damage to compressed bytes, so that what came before it is worth keeping. */
bool source_is_damaged(const struct source *source);
