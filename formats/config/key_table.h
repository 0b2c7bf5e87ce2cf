/* Settings as a table of keys, read into a struct from YAML and from flags. */
#pragma once

#include "formats/cli/arguments.h"
#include "formats/config/yaml.h"

#include <stddef.h>

struct key_given {
    const struct key *key;
    const char *name;               /* what errors call it: the key's, or its flag */
    const struct yaml_value *value; /* a flag's is a scalar, of which only the `text` outlasts the call */
};

typedef bool key_reader(void *field, const struct key_given *given, struct error *error);

struct key {
    const char *name; /* in YAML, with its section: "schedule.max_iter"; or NULL */
    key_reader *read;
    size_t offset;             /* of its field */
    struct option_spec option; /* of no name, if it has no flag */
};

struct key_table {
    const struct key *keys;
    size_t count;
    const char *title;   /* what errors call the whole: "the budget" */
    const char *section; /* one whose name is worth suggesting wherever it is misspelt; or NULL */
    const char *advice;  /* for an unknown key that is like no other; NULL lists them all */
    bool shares_file;    /* beside one of its own, other programs' keys may stand at the top */
    bool needs_values;   /* an empty value is an error */
};

/* Both leave alone the fields whose keys are not given. `arguments` may be NULL. */
bool key_table_read(const struct key_table *table, void *target, const struct yaml_value *mapping, struct error *error);
bool key_table_read_flags(const struct key_table *table, void *target, const struct arguments *arguments,
                          struct error *error);

key_reader key_boolean; /* bool */
key_reader key_count;   /* uint64_t, from 1 */
key_reader key_share;   /* double, above 0 and up to 1 */
key_reader key_size;    /* uint64_t */
key_reader key_text;    /* const char *, which is borrowed */
key_reader key_choice;  /* unsigned: the place among the option's choices, from 1 */
