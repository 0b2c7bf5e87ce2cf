/* Reads a pickle of plain data, in protocols 2 to 5. It runs nothing, and refuses one that names a class or function.
 *
 * It builds no tree. Each container is handed to a builder as soon as it is complete, innermost first, and from then
 * on stands as the one small value that the builder made of it. */
#pragma once

#include "formats/import/source.h"

enum pickle_type {
    PICKLE_OTHER,   /* None, bytes, or anything that the builder has no use for */
    PICKLE_INTEGER, /* its low 64 bits; booleans too, and floats, without their fraction */
    PICKLE_OPEN,    /* the reader's own */
    PICKLE_ROW,     /* the builder's; in a list, rows whose numbers follow on become one value with a `count` */
    PICKLE_FIRST_MADE,
};

struct pickle_value {
    uint64_t number; /* of what a builder makes, only the low 56 bits are kept */
    uint32_t type, count;
};

/* Each sets the type and number of `made`, or returns false with the error that it shares with the reader. */
struct pickle_builder {
    /* `text` has no terminating zero. `previous` came just before it, and so is its key if it is a dict's value. */
    bool (*text)(void *owner, const char *text, size_t size, struct pickle_value previous, struct pickle_value *made);
    /* Tuples and sets too. */
    bool (*list)(void *owner, const struct pickle_value *items, size_t count, struct pickle_value *made);
    /* Keys and values in turn; `count` is of both. */
    bool (*dict)(void *owner, const struct pickle_value *items, size_t count, struct pickle_value *made);
    void *owner;
};

bool pickle_recognise(const uint8_t *bytes, size_t size);
bool pickle_read(struct source *source, const struct pickle_builder *builder, struct pickle_value *result,
                 struct error *error);
