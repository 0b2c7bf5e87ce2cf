/* What changed between two peaks, which may be of different runs: things are paired by name. */
#pragma once

#include "analyze/report/report.h"

enum aspect { ASPECT_CATEGORY, ASPECT_MODULE, ASPECT_LINE, ASPECT_COUNT };

struct change {
    char *name;
    uint64_t bytes[2];             /* before and after */
    const struct process *process; /* for a line: the later side that has it, and its frame there */
    uint32_t frame;
};

struct changes {
    struct change *items;
    size_t count, capacity;
};

/* Only what differs, the largest change first. The changes of each aspect sum to the change in what was compared. */
struct comparison {
    struct changes aspects[ASPECT_COUNT];
};

/* Modules count towards their ancestor at `depth` below the scopes' root. */
void comparison_make(struct comparison *comparison, const struct scope *before, const struct scope *after,
                     unsigned depth);
void comparison_clear(struct comparison *comparison);

static inline int64_t change_amount(const struct change *change) {
    return (int64_t)(change->bytes[1] - change->bytes[0]);
}

/* Among another run's scopes, the one to compare `scope` with: of the same rank if there are several, and of the same
 * device, or else the main one where `scope` is of its own main one. NULL if there is none. */
const struct scope *comparison_partner(const struct scope *scope, const struct scopes *others);
/* Warns where the two do not count sizes alike, so that small differences mean nothing. */
void comparison_warn(const struct scope *before, const struct scope *after, struct document *document);
