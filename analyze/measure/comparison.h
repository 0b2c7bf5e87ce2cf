/* What changed between two peaks, which may be of different runs: things are paired by name. */
#pragma once

#include "analyze/replay/groups.h"
#include "analyze/replay/scope.h"

enum aspect { ASPECT_CATEGORY, ASPECT_MODULE, ASPECT_LINE, ASPECT_COUNT };

struct change {
    char *name;
    uint64_t bytes[2];             /* before and after */
    const struct process *process; /* for a line: the later side that has it, and its frame there */
    uint32_t frame;
    bool preexisting;       /* for a line: it stands for what is older than the recording */
    uint32_t node;          /* for a culprit: its module, in the second side's tree */
    enum category category; /* and the one that rose most in it */
};

struct changes {
    struct change *items;
    size_t count, capacity;
};

/* Only what differs, the largest change first. The changes of each aspect sum to the change in what was compared. */
struct comparison {
    struct changes aspects[ASPECT_COUNT];
    struct changes culprits; /* where the peak rose: the few modules, each with its children, that explain it */
    int64_t notable;         /* a change under this explains too little of that rise to be named */
};

/* Modules count towards their ancestor at `depth` below the scopes' root. */
void comparison_make(struct comparison *comparison, const struct scope *before, const struct scope *after,
                     unsigned depth);
void comparison_clear(struct comparison *comparison);

static inline int64_t change_amount(const struct change *change) {
    return (int64_t)(change->bytes[1] - change->bytes[0]);
}

/* The largest rise, or NULL if nothing rose. */
const struct change *changes_top_rise(const struct changes *changes);

/* Among another run's scopes, the one to compare `scope` with: of the same rank if there are several, and of the same
 * device, or else the main one where `scope` is of its own main one. NULL if there is none. */
const struct scope *comparison_partner(const struct scope *scope, const struct scope *others, size_t count);
