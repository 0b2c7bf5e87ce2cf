/* One device's memory over a range, in a fixed number of columns however long the run. */
#pragma once

#include "analyze/replay/scope.h"

enum { TIMELINE_COLUMNS = 700 };

/* Its highest moment, so that no peak falls between two columns. */
struct timeline_column {
    struct levels levels; /* `reserved` is the column's own highest */
    struct instant instant;
    bool has_failure;
};

struct timeline {
    struct timeline_column columns[TIMELINE_COLUMNS];
    bool by_events;    /* the trace has no times, or too few, so the axis is of positions */
    uint64_t from, to; /* microseconds, or positions */
    size_t peak;       /* the first column with the highest total */
    uint64_t highest;  /* allocated or reserved */
};

/* The caller frees it. */
struct timeline *timeline_create(const struct scope *scope, struct range range);
