/* One process of a torch.profiler trace on its way to being a trace: what the importer's files share. */
#pragma once

#include "formats/import/inference.h"
#include "formats/import/places.h"
#include "formats/import/profiler_rows.h"

enum { PROFILER_MOST_SEQUENCES = 1 << 20 };

struct profiler_device {
    bool seen, has_totals;
    int64_t start; /* what was allocated before the first event, by PyTorch's totals */

    ARRAY(struct event) orphans; /* blocks that are older than the first event */
    ARRAY(uint64_t) lumps;       /* the sizes of the blocks that stand for bytes known only from those totals */
};

/* Gives a made-up address to each block of a file that has none, and pairs a free with the latest of its size. */
struct profiler_addresses {
    struct map latest;  /* from device and size to an address */
    struct map earlier; /* from an address to the one of its size before it */
    uint64_t count;
};

struct profiler_slice {
    struct profiler_row row;
    uint32_t stack, module;
};

struct profiler_thread {
    ARRAY(struct profiler_slice) open;
    uint32_t calls, nodes;
    uint16_t call_flags;
};

struct profiler_import {
    struct profiler_rows *rows;
    struct trace_stream *stream;
    struct catalog *catalog;
    struct inference inference;
    struct places places;

    /* What a first look found. */
    uint32_t process;
    int64_t first_time;
    uint64_t memory_events;
    bool has_modules, has_steps, has_backward, lacks_addresses;
    struct map makers;              /* from autograd's number to 1 + the `order` of the last operator that has it */
    ARRAY(uint32_t) optimizers;     /* their annotations */
    struct map calls_without_graph; /* outermost ones, by their `order` */
    struct {
        uint64_t order;
        int64_t end;
        bool numbered;
    } outer_call; /* the latest */

    struct profiler_device devices[DEVICE_COUNT];
    struct profiler_addresses addresses;
    struct map live; /* during the first look */
    uint64_t unmatched_bytes;

    ARRAY(struct profiler_thread) threads;
    struct map thread_ids, module_ids, call_stacks;
    struct map sequences; /* from autograd's number to ours, with the thread */
    uint64_t sequence;
    uint32_t open_nodes, open_steps, in_unnamed_call /* 1 + its thread */, clearing;
    int64_t next_end; /* no open slice ends sooner */
};

/* profiler_memory.c. Survey all memory rows, write the start, and then write the same rows. */
void profiler_survey_memory(struct profiler_import *import, struct profiler_row row);
void profiler_write_start(struct profiler_import *import);
void profiler_write_memory(struct profiler_import *import, struct profiler_row row, uint32_t stack);
void profiler_clear_memory(struct profiler_import *import);

/* profiler_slices.c. */
void profiler_write_row(struct profiler_import *import, const struct profiler_row *row);
void profiler_finish_slices(struct profiler_import *import);
