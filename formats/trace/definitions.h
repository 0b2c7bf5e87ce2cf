/* A catalog as the payload of a chunk. See docs/trace-format.md. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/event/catalog.h"

/* How much of a catalog has been written. Zeroed is none. */
struct definitions_mark {
    size_t strings, frames;
};

/* Appends what is new since `mark`, which moves on, and empties the catalog's lists of changes. */
void definitions_encode_changes(struct catalog *catalog, struct definitions_mark *mark, struct buffer *buffer);
void definitions_encode_all(const struct catalog *catalog, struct buffer *buffer);
/* False if malformed; what came before the fault is kept. */
bool definitions_decode(struct slice slice, struct catalog *catalog);
