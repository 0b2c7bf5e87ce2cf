/* Neutral names for a user's own. One name has one alias, in every process of a run. */
#pragma once

#include "formats/event/catalog.h"

enum alias_kind { ALIAS_FILE, ALIAS_FUNCTION, ALIAS_CLASS, ALIAS_ATTRIBUTE, ALIAS_SPAN, ALIAS_HOST, ALIAS_KIND_COUNT };

/* Zeroed is empty. */
struct aliases {
    struct catalog texts;
    struct map given[ALIAS_KIND_COUNT]; /* from a name to its alias, both strings of `texts` */
};

void aliases_clear(struct aliases *aliases);
/* "file1.py", "function2" and so on, or the name itself where it is Python's or PyTorch's own. It lasts until the
 * aliases are cleared. */
const char *aliases_of(struct aliases *aliases, enum alias_kind kind, const char *name);
/* The text with each word that has an alias replaced by it. The caller frees it. */
char *aliases_apply(struct aliases *aliases, const char *text);
