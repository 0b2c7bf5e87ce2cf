/* The file that a report makes: whole or absent, never over an input, and gzipped if its name ends in .gz. */
#pragma once

#include "analyze/report/report.h"
#include "formats/base/file.h"

struct destination {
    FILE *stream;
    struct output output;
    const char *name; /* for sentences */
    uint64_t size;    /* bytes written; final once it is committed */
    bool is_gzipped;
    void *deflater;
};

/* The request's -o, or else standard output unless that is a terminal. It must not move while it is open. */
bool destination_open(struct destination *destination, const struct request *request, struct error *error);
/* Appends the whole of a file that can seek. */
bool destination_copy(struct destination *destination, int descriptor, struct error *error);
/* Commits it if `done`, and else discards it. Returns whether it was committed. */
bool destination_close(struct destination *destination, bool done, struct error *error);
