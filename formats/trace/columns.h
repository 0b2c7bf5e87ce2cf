/* Events as columns of small numbers, one for each field of each kind, which is what lets zstd see that every layer
 * and every step is like the last. A table of columns stands alone. See docs/trace-format.md. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/event/event.h"

enum { COLUMNS_MOST_EVENTS = 1 << 16 };

struct column_encoder *column_encoder_create(void);
void column_encoder_destroy(struct column_encoder *encoder);
size_t column_encoder_count(const struct column_encoder *encoder);
void column_encoder_add(struct column_encoder *encoder, const struct event *event);
/* Appends one table, and starts afresh. Returns the offset in `buffer` where the times begin: they are noise, and
 * compress best apart from the rest. */
size_t column_encoder_finish(struct column_encoder *encoder, struct buffer *buffer);

struct column_decoder *column_decoder_create(void);
void column_decoder_destroy(struct column_decoder *decoder);
/* Takes one table from the slice, whose bytes must outlast the reading. False if it is malformed. */
bool column_decoder_start(struct column_decoder *decoder, struct slice *slice);
/* Returns how many events it filled in, and 0 at the end of the table. */
size_t column_decoder_read(struct column_decoder *decoder, struct event *events, size_t most);
