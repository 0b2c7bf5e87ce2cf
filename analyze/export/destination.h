/* The file that a report makes: whole or absent, never over an input, and gzipped if its name ends in .gz. */
#pragma once

#include "analyze/report/report.h"
#include "formats/base/file.h"
#include "formats/trace/writer.h"

struct destination {
    FILE *stream;
    struct output output;
    const char *name; /* for sentences */
    uint64_t size;    /* bytes written; final once it is committed */
    bool is_gzipped;
    void *deflater;
    int scratch; /* holds what the latest writer wrote; or -1 */
};

/* The request's -o, or else standard output unless that is a terminal. It must not move while it is open. */
bool destination_open(struct destination *destination, const struct request *request, struct error *error);
/* A writer of the trace that it is to hold, in place of any earlier one, at a level of compression that suits the
 * number of events; or NULL. Close the writer first. */
struct trace_writer *destination_writer(struct destination *destination, uint64_t events, struct error *error);
/* Commits it if `done`, and else discards it. Returns whether it was committed. */
bool destination_close(struct destination *destination, bool done, struct error *error);
