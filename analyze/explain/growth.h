/* Finds memory that grows from iteration to iteration, and why. */
#pragma once

#include "analyze/report/report.h"

enum leak_cause { LEAK_GRAPH, LEAK_TENSOR, LEAK_GROWING_BUFFER, LEAK_GARBAGE, LEAK_CAUSE_COUNT };

/* One line's. */
struct leak {
    enum leak_cause cause;
    uint64_t key; /* sites_key() */
    uint32_t stack, node;
    uint64_t rate;     /* bytes an iteration */
    uint64_t held;     /* the most that was seen at once */
    uint64_t position; /* of that moment */
    uint32_t first_iteration, last_iteration;
    bool released; /* the run let go of it now and then, so it does not grow for ever */
};

struct leaks {
    struct leak *items;
    size_t count, capacity;
};

enum { GROWTH_FEWEST_ITERATIONS = 3 };

/* Zeroed is empty. */
struct growth {
    struct leaks leaks;         /* the fastest first */
    struct leaks harmless;      /* growth that is no alarm: a few scalars, or results that are gathered and let go */
    bool judged;                /* there were enough iterations to tell */
    size_t first_row, last_row; /* the survey's rows that were compared */
    uint32_t iterations;        /* complete ones in the scope */
    bool graphs_pile_up;        /* autograd nodes outlive their iteration, whether or not they hold tensors */
    bool cause_inferred;        /* the input says nothing of graphs */
};

void growth_find(struct growth *growth, const struct scope *scope);
void growth_clear(struct growth *growth);

/* "graph", "tensor", "growing_buffer" or "garbage_collector". */
const char *leak_cause_name(enum leak_cause cause);
/* All the leaks of one cause as one, at the fastest one's line. Its `rate` is 0 if there are none. */
struct leak growth_of_cause(const struct growth *growth, enum leak_cause cause, size_t *lines);
/* At most how many more iterations fit on the device, or -1 if that is unknown or the growth is bounded. */
int64_t growth_iterations_left(const struct growth *growth, const struct scope *scope);

/* For growth_find(): the lines whose blocks linger until Python's cycle collector frees them. */
void garbage_find(struct leaks *leaks, const struct scope *scope);
