/* Neutral names for a user's own. One name has one alias, in every process of a run. */
#pragma once

#include "formats/event/catalog.h"

enum alias_kind { ALIAS_FILE, ALIAS_FUNCTION, ALIAS_CLASS, ALIAS_ATTRIBUTE, ALIAS_SPAN, ALIAS_HOST, ALIAS_KIND_COUNT };

/* Zeroed is empty. */
struct aliases {
    struct catalog texts;
    struct map given[ALIAS_KIND_COUNT]; /* from a name to its alias, both strings of `texts` */
    struct map numbers;                 /* 1 + each number that names a module or a tensor */
    uint64_t index_count;               /* the lowest that does not */
};

void aliases_clear(struct aliases *aliases);
/* Call it for every process first. A number is a place in a list, and so no name, only if the run has all below it. */
void aliases_learn_indexes(struct aliases *aliases, const struct catalog *catalog);
/* "file1", "function2" and so on, or the name itself where it is Python's or PyTorch's own. It lasts until the aliases
 * are cleared. */
const char *aliases_of(struct aliases *aliases, enum alias_kind kind, const char *name);
