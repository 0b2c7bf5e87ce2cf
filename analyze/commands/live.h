/* What the report `live` shares with memview's view of the same blocks. */
#pragma once

#include "analyze/document/document.h"
#include "analyze/replay/groups.h"

struct live_grouping {
    const char *name;
    const struct table_spec *table;
    size_t first_origin; /* the columns from this one on say where the blocks came from, and whose they are */
};

extern const struct live_grouping live_groupings[GROUP_BY_BLOCK + 1];

/* Fills the cells of those columns. */
void live_put_origin(struct row *row, const struct process *process, const struct group *group, enum grouping grouping);
