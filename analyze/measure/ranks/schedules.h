/* What PyTorch's pipeline schedules hold in theory: a microbatch is held from its forward pass to its backward pass. */
#pragma once

#include "formats/base/error.h"

#include <stdint.h>

enum schedule_kind { SCHEDULE_GPIPE, SCHEDULE_1F1B, SCHEDULE_INTERLEAVED, SCHEDULE_COUNT };
enum { SCHEDULE_MOST_STAGES = 4096, SCHEDULE_MOST_MICROBATCHES = 65536 };

/* Stage s runs on rank s % ranks. Only the interleaved schedule has fewer ranks than stages. */
struct pipeline_shape {
    enum schedule_kind kind;
    uint32_t stages, ranks, microbatches;
};

/* "gpipe", "1f1b" or "interleaved". */
const char *schedule_name(enum schedule_kind kind);
bool schedule_parse(const char *name, enum schedule_kind *kind);

/* Whether there is such a schedule. The functions below need one that passes. */
bool schedule_check(const struct pipeline_shape *shape, struct error *error);
/* Calls `visit` for each pass that the rank runs in one step, in PyTorch's order. */
void schedule_order(const struct pipeline_shape *shape, uint32_t rank,
                    void (*visit)(uint32_t stage, bool forward, void *context), void *context);
/* The most microbatches that the stage holds at once. */
uint32_t schedule_held(const struct pipeline_shape *shape, uint32_t stage);
