/* Takes what is private out of a run as it is copied. A string that nothing uses is not copied at all, and
 * under --anonymize one is copied as it is only where it is known to be memcap's own or public. */
#pragma once

#include "analyze/export/aliases.h"
#include "analyze/export/copy.h"
#include "analyze/export/secrets.h"

enum string_use {
    USE_FILE,
    USE_OWN_FUNCTION,
    USE_CLASS,
    USE_ATTRIBUTE,
    USE_SPAN,
    USE_LABEL,
    USE_SHAPE,
    USE_OUR_WORD,
    USE_PUBLIC,
    USE_COUNT
};

struct scrub {
    bool anonymizes;
    struct secrets secrets;
    struct aliases aliases;
    struct catalog paths; /* its strings are the paths that were shortened, and its facts the keys that were dropped */
    struct map short_paths; /* from a path's hash to 1 + how many others had its file name before it */
    struct map file_names;  /* from a file name's hash to how many paths have it */

    /* For the process that is being copied. */
    const struct process *process;
    struct catalog *catalog;
    char *library_folders;
    struct map strings;  /* from an old id and its use to 1 + the new one */
    bool names_function; /* the event being edited is a profiled function's span */
    ARRAY(char *) record_texts;
};

void scrub_init(struct scrub *scrub, const struct process_list *processes, bool anonymizes);
void scrub_clear(struct scrub *scrub);
struct copy_editor scrub_editor(struct scrub *scrub);

/* Two parts of that editor. */
void scrub_facts(struct scrub *scrub);
bool scrub_record(void *owner, const char *topic, struct record_field *fields, size_t count);
