/* What one process's events refer to: strings, stack frames and modules by id, and facts by key.
 * Lookups never fail: an id that is not defined reads as id 0, which is "" or all zeros. */
#pragma once

#include "formats/base/array.h"
#include "formats/base/map.h"

#include <stdbool.h>

/* A stack is the id of its innermost frame. A caller's id is always lower. */
struct frame {
    uint32_t caller, file, function, line;
};

enum {
    MODULE_COMPILED = 1 << 0,  /* runs as one compiled or scripted region, whose children make no events */
    MODULE_FSDP_UNIT = 1 << 1, /* is gathered and resharded as one */
    MODULE_PARALLEL = 1 << 2,  /* is a DataParallel or a DistributedDataParallel, or of a subclass */
};

/* As PyTorch holds it, wrappers and all. A module is defined again when it gains a parent; the last word counts. */
struct module_definition {
    uint32_t parent, name /* the parent's attribute for it */, class_name, flags;
};

struct fact {
    char *key, *value;
};

/* Zeroed is empty. Read the arrays freely (item 0 is a placeholder, but for `facts`); change them by the functions. */
struct catalog {
    ARRAY(char *) strings; /* NULL where undefined */
    ARRAY(struct frame) frames;
    ARRAY(struct module_definition) modules;
    ARRAY(struct fact) facts;
    ARRAY(uint32_t) changed_modules, changed_facts; /* since the trace writer last looked */
    struct map string_ids, frame_ids;               /* for interning only */
};

void catalog_clear(struct catalog *catalog);
/* `copy` must be empty. Ids stay the same. */
void catalog_copy(struct catalog *copy, const struct catalog *catalog);

const char *catalog_string(const struct catalog *catalog, uint64_t id);
const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id);
const struct module_definition *catalog_module(const struct catalog *catalog, uint32_t id);

/* For a producer with no ids of its own. An equal one that was interned before is reused. 0 past the limit. */
uint32_t catalog_intern_string(struct catalog *catalog, const char *text);
uint32_t catalog_intern_frame(struct catalog *catalog, struct frame frame);
uint32_t catalog_add_module(struct catalog *catalog, struct module_definition module);

/* For a producer that chose the ids. False if the id is 0 or past the limit, or the definition is malformed.
 * A trace writer writes each string and frame once, so define them in rising order. */
bool catalog_define_string(struct catalog *catalog, uint64_t id, const char *text);
bool catalog_define_frame(struct catalog *catalog, uint64_t id, struct frame frame);
bool catalog_define_module(struct catalog *catalog, uint64_t id, struct module_definition module);

/* Facts are text; formats/event/facts.h lists the keys. The last value counts, and "" removes one. */
void catalog_set_fact(struct catalog *catalog, const char *key, const char *value);
void catalog_set_fact_integer(struct catalog *catalog, const char *key, int64_t value);
/* NULL if unset. */
const char *catalog_fact(const struct catalog *catalog, const char *key);
int64_t catalog_fact_integer(const struct catalog *catalog, const char *key, int64_t otherwise);
