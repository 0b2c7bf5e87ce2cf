/* The events of a torch.profiler trace that bear on memory, as rows of one size. */
#pragma once

#include "formats/event/catalog.h"
#include "formats/import/source.h"
#include "formats/import/spool.h"

enum profiler_kind {
    PROFILER_MEMORY,
    PROFILER_OUT_OF_MEMORY,
    PROFILER_FUNCTION, /* this and those below are slices, which last until `end` */
    PROFILER_MODULE,
    PROFILER_ANNOTATION,
    PROFILER_OPERATOR, /* one of a forward pass, or any that has a stack */
    PROFILER_NODE,     /* of autograd's */
};

enum { PROFILER_ADDRESSED = 1 << 0, PROFILER_TOTALS = 1 << 1, PROFILER_SEQUENCED = 1 << 2 };

struct profiler_row {
    int64_t time;   /* nanoseconds */
    uint64_t order; /* in the file */
    union {
        struct {
            int64_t bytes;
            uint64_t address, allocated, reserved;
        };
        struct {
            int64_t end;
            uint64_t sequence;
            uint32_t name, call_stack; /* strings of `words` */
        };
    };
    uint32_t process, thread; /* strings of `words`, since a file may give either as text */
    uint8_t kind, flags, device;
};

struct profiler_run {
    uint64_t next, end;
    struct profiler_row head;
};

struct profiler_rows {
    struct catalog words; /* its facts are the header's; a device's lack its type, as in ":0.name" */
    struct spool sorted;  /* in runs of one batch, each in order */
    ARRAY(struct profiler_row) batch;
    ARRAY(struct profiler_run) runs; /* a heap, while they are merged */
    uint64_t count, memory_events, kernels;
    uint8_t accelerator; /* the first device of the type that has memory events, or 0 */
    bool has_events, cut_short, is_hip;
};

/* Release the rows with profiler_rows_clear(), whatever the result. */
bool profiler_read(struct profiler_rows *rows, struct source *source, struct error *error);

void profiler_rows_init(struct profiler_rows *rows);
void profiler_rows_clear(struct profiler_rows *rows);
void profiler_rows_add(struct profiler_rows *rows, struct profiler_row row);
/* Starts, or starts again, to give the rows by process and time; of slices that begin together, the longest first. */
void profiler_rows_rewind(struct profiler_rows *rows);
bool profiler_rows_next(struct profiler_rows *rows, struct profiler_row *row);
