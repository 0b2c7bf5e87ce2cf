/* What is worth knowing about one device's memory, and what to change: for `advice`, `summary`, the exports and
 * memview. It works from the survey and a bounded number of events, so it is quick for a run of any length. */
#pragma once

#include "analyze/measure/blind_spot.h"
#include "analyze/report/phrases.h"

#define FINDING_FAILURE "out_of_memory"

enum { FINDINGS_SHOWN = 3 };

struct finding {
    const char *kind; /* FINDING_FAILURE, "no_backward" and so on */
    uint64_t saving;  /* how far the change would lower the peak; 0 for a failure, and for a leak that is still small */
    bool of_reserved; /* the saving is of the reserved peak, not the allocated one */
    bool estimated;   /* it rests on a model of the changed run, or on a sample of this one */
    char *title;      /* one line */
    char *evidence;   /* a sentence or two */
    char *change;     /* what to do, in PyTorch's terms */
    uint64_t position;  /* the moment that shows it, for replay_open_after() */
    uint32_t frame;     /* the line that it is about, or 0 */
    uint32_t node;      /* the module, or NODE_NONE */
    const char *remedy; /* the change in a few words, where there is no room for more; static, or NULL */
    uint64_t peak;      /* the one that the saving is of, which leaves out an algorithm search's blocks */
    struct origin origin;
    size_t order;  /* 0 for a failure, and else its kind's place in the list, from 1 */
    bool is_bound; /* the saving is only an upper bound */
};

/* Failures first, then by saving. Zeroed is empty. */
struct findings {
    struct finding *items;
    size_t count, capacity;
};

/* Advice and leaks; with `failures`, also the latest few out-of-memory events. Sizes in the texts are in `unit`. */
void findings_gather(struct findings *findings, const struct scope *scope, enum unit unit, bool failures);
void findings_clear(struct findings *findings);

/* What the input lacks and how to record it, in whole sentences; empty for BLIND_NONE. */
struct phrase blind_spot_words(const struct scope *scope, enum blind_spot spot);

/* A report that calls findings_add_top() lists this among its tables. A row's key is its finding's position. */
extern const struct table_spec advice_table;
/* Adds the best FINDINGS_SHOWN as sentences for people, of about two lines each if `brief`, and as rows of `advice`.
 * Returns whether there were any. */
bool findings_add_top(const struct request *request, const struct scope *scope, bool brief, struct document *document);
/* One finding in full, which people see as item `number` of a list. */
void finding_add(const struct request *request, const struct scope *scope, const struct finding *finding, size_t number,
                 struct document *document);
