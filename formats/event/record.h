/* A record is a set of named values under a topic: a host sample, or a profiled function's statistics.
 * Records travel beside the events, so reading them needs no replay. A reader ignores names that it does not know. */
#pragma once

#include "formats/base/buffer.h"

enum record_type { RECORD_INTEGER, RECORD_NUMBER, RECORD_TEXT };

struct record_field {
    const char *name;
    enum record_type type;
    union {
        int64_t integer;
        double number;
        const char *text;
    };
};

/* A view: it owns nothing. */
struct record {
    const char *topic;
    uint64_t time;
    uint64_t position; /* how many of the process's events came before it; the trace writer fills in a 0 */
    const struct record_field *fields;
    size_t field_count;
};

enum { RECORD_MOST_FIELDS = 1024 };

const struct record_field *record_find(const struct record *record, const char *name);
/* The two numeric types convert to each other. */
int64_t record_integer(const struct record *record, const char *name, int64_t otherwise);
double record_number(const struct record *record, const char *name, double otherwise);
const char *record_text(const struct record *record, const char *name, const char *otherwise);

void record_encode(const struct record *record, struct buffer *buffer);
/* `fields` has room for RECORD_MOST_FIELDS. The record points into it and into the slice. False if malformed. */
bool record_decode(struct slice *slice, struct record *record, struct record_field *fields);
