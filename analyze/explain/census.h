/* What each line of the user's code held at the ends of some iterations. */
#pragma once

#include "analyze/report/report.h"

enum { CENSUS_MOST_COUNTS = 32 };

struct census_amount {
    uint64_t bytes, blocks;
    uint64_t requested;             /* the same bytes, without the allocator's rounding where that is known */
    uint64_t old_bytes, old_blocks; /* those born before that iteration began */
};

struct census_site {
    uint64_t key; /* sites_key() */
    struct census_amount amounts[CENSUS_MOST_COUNTS];
    /* The rest is of the last count, and of its old blocks if there are any. */
    uint64_t largest;
    uint32_t stack;      /* of the largest block */
    uint32_t node;       /* the deepest that owns them all */
    uint64_t with_graph; /* bytes born in a forward pass that built a graph */
    uint64_t inputs;     /* bytes that were passed to the model */
    bool described_old;
};

struct census_count {
    uint32_t iteration;
    uint64_t position; /* the iteration's last */
    uint64_t input;    /* bytes of the largest tensor passed to the model in it */
};

/* Zeroed is empty. */
struct census {
    struct census_count counts[CENSUS_MOST_COUNTS];
    size_t count;
    ARRAY(struct census_site) sites; /* those that held anything at the last count */
};

/* Counts at the survey's rows `first` to `last`, or at an even spread of them. Optimizer state and library
 * workspaces are left out: they fill up, and then stay. */
void census_take(struct census *census, const struct scope *scope, size_t first, size_t last);
void census_clear(struct census *census);
