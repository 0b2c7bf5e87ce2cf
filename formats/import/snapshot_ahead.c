#include "formats/import/snapshot_ahead.h"

enum { MOST_CALLS_A_PASS = 16, KEPT_ONE_IN = 4 };

static bool look(struct snapshot_import *import, struct snapshot_walk *walk, struct snapshot_row *row) {
    if (!import->looks_left || !snapshot_walk_next(&import->snapshot, walk, row)) return false;
    import->looks_left--;
    return true;
}

static struct place place_of(struct snapshot_import *import, const struct snapshot_row *row) {
    if (row->kind != SNAPSHOT_ALLOCATE && row->kind != SNAPSHOT_OUT_OF_MEMORY) return (struct place){0};
    return snapshot_place(import, row);
}

enum place_phase snapshot_next_phase(struct snapshot_import *import, struct snapshot_walk walk) {
    enum place_phase phase = PLACE_UNKNOWN;
    for (struct snapshot_row row; !phase && look(import, &walk, &row);) phase = place_of(import, &row).phase;
    return phase;
}

/* The blocks of one call. */
struct births {
    struct map live;
    uint64_t count;
};

static void note_birth(const struct snapshot_import *import, struct births *births, const struct snapshot_row *row,
                       struct place place) {
    if (row->kind != SNAPSHOT_ALLOCATE || snapshot_category(import, row, place) == CATEGORY_WORKSPACE) return;
    map_put(&births->live, row->address, 1);
    births->count++;
}

/* With no graph, little but the output outlasts a call. */
static bool are_kept(const struct births *births) {
    return births->live.count > 1 && births->live.count * KEPT_ONE_IN >= births->count;
}

static bool follow_call(struct snapshot_import *import, const struct snapshot_row *first, struct snapshot_walk walk,
                        struct births *births) {
    struct place place = places_find(&import->places, first->stack);
    note_birth(import, births, first, place);
    unsigned later_calls = 0;
    bool has_left = false, has_moved_on = false, others_ran = false;
    for (struct snapshot_row row; look(import, &walk, &row);) {
        if (row.kind == SNAPSHOT_FREE || row.kind == SNAPSHOT_FREE_REQUESTED) map_remove(&births->live, row.address);
        struct place next = place_of(import, &row);
        if (!next.phase) continue;
        if (next.phase == PLACE_OPTIMIZER) return false;
        if (next.phase == PLACE_BACKWARD) /* which may be that of a later call alone */
            return later_calls ? are_kept(births) : !others_ran || births->live.count || births->count < 2;
        if (next.root != place.root) {
            has_left = true;
            others_ran |= next.root && import->places.modules.items[next.root].has_parameters;
            continue;
        }
        /* A loop in a `forward` comes back to its first line too, so that only counts where nothing trains. */
        has_moved_on |= next.root_line != place.root_line;
        if (has_left || (!import->backward_passes && has_moved_on && row.stack == first->stack)) {
            if (!are_kept(births) || ++later_calls > MOST_CALLS_A_PASS) return false;
            has_left = has_moved_on = false;
        }
        if (!later_calls) note_birth(import, births, &row, next);
    }
    /* The history ends first. A call that was cut short cannot be said to be an evaluation. */
    return !import->looks_left || (import->has_failure && !has_left) ||
           ((import->has_failure || (import->backward_passes && !later_calls)) && are_kept(births));
}

bool snapshot_builds_graph(struct snapshot_import *import, const struct snapshot_row *first,
                           struct snapshot_walk walk) {
    struct births births = {0};
    bool builds = follow_call(import, first, walk, &births);
    map_clear(&births.live);
    return builds;
}
