/* What a snapshot's pickle holds, boiled down to rows of one size that wait in a spool. */
#pragma once

#include "formats/event/catalog.h"
#include "formats/import/source.h"
#include "formats/import/spool.h"

enum snapshot_kind {
    SNAPSHOT_IGNORED,
    SNAPSHOT_ALLOCATE,
    SNAPSHOT_FREE_REQUESTED,
    SNAPSHOT_FREE,
    SNAPSHOT_SEGMENT_ADD,
    SNAPSHOT_SEGMENT_REMOVE,
    SNAPSHOT_OUT_OF_MEMORY,
    SNAPSHOT_SEGMENT, /* this and those below are no events of the history */
    SNAPSHOT_BLOCK,
    SNAPSHOT_BLOCK_HISTORY,
    SNAPSHOT_ANNOTATION,
};

enum {
    SNAPSHOT_TIMED = 1 << 0,
    SNAPSHOT_EXPANDABLE = 1 << 1,
    SNAPSHOT_ACTIVE = 1 << 2,  /* a block that a tensor uses */
    SNAPSHOT_PENDING = 1 << 3, /* one that was freed, and waits for another stream */
    SNAPSHOT_STARTS = 1 << 4,  /* an annotation, as against its end */
    SNAPSHOT_HAS_DEVICE_FREE = 1 << 5,
};

struct snapshot_row {
    uint64_t address, size, stream;
    union {
        uint64_t time;
        uint64_t requested; /* of a block */
        uint64_t blocks;    /* of a segment: a list */
    };
    union {
        uint64_t pool;
        uint64_t device_free;
        uint64_t category; /* of an allocation or a block: 1 + the one that the file names, or 0 */
        uint64_t name;     /* of an annotation: a string of `words` */
    };
    uint32_t stack;
    uint8_t kind, flags, device;
    uint8_t hints; /* PLACE_HINT_*, from C++ frames */
};

struct snapshot_run {
    uint64_t first, count;
};

struct snapshot_list {
    size_t first_run, run_count;
};

struct snapshot {
    struct catalog *catalog; /* the trace's, which gets the stacks */
    struct catalog words;    /* every string, and every frame by itself */
    struct spool rows;
    ARRAY(struct snapshot_run) runs;
    ARRAY(struct snapshot_list) lists; /* of rows; list 0 is empty */
    uint64_t segments, annotations;    /* lists */
    ARRAY(uint64_t) histories;         /* a list for each device */
    uint32_t settings;                 /* a string of `words` */
    struct map unknown;                /* from a key or action in `words` to how often it came */
    uint64_t malformed;                /* events that lack what their action needs */
    uint8_t first_device;              /* the number in events of its device 0 */
    bool found, has_brief_settings;
};

/* Release the snapshot with snapshot_clear(), whatever the result. */
bool snapshot_read(struct snapshot *snapshot, struct source *source, struct catalog *catalog, struct error *error);
void snapshot_clear(struct snapshot *snapshot);

/* A place in a list, which may be copied to look ahead. */
struct snapshot_walk {
    size_t run, end_run;
    uint64_t offset;
};

static inline struct snapshot_walk snapshot_walk_start(const struct snapshot *snapshot, uint64_t list) {
    const struct snapshot_list *runs = &snapshot->lists.items[list];
    return (struct snapshot_walk){runs->first_run, runs->first_run + runs->run_count, 0};
}

static inline bool snapshot_walk_next(struct snapshot *snapshot, struct snapshot_walk *walk, struct snapshot_row *row) {
    if (walk->run == walk->end_run) return false;
    const struct snapshot_run *run = &snapshot->runs.items[walk->run];
    *row = *(const struct snapshot_row *)spool_read(&snapshot->rows, run->first + walk->offset);
    if (++walk->offset == run->count) *walk = (struct snapshot_walk){walk->run + 1, walk->end_run, 0};
    return true;
}
