/* YAML files as people save them: with a BOM, in UTF-16, with CRLF, anchors, merge keys and other programs' tags.
 * A scalar stays text until a getter asks for a type, so `"5"`, `True` and `yes` mean what they say, and parts that
 * nobody asks for can hold anything. Every error names the file and line. */
#pragma once

#include "formats/base/array.h"
#include "formats/base/error.h"

#include <stdint.h>

enum { YAML_MOST_BYTES = 16 << 20, YAML_MOST_VALUES = 1 << 20 /* merged entries count too */ };

enum yaml_kind { YAML_NULL, YAML_SCALAR, YAML_LIST, YAML_MAPPING };

struct yaml_entry {
    const struct yaml_value *key, *value;
};

/* An alias is the same value as its anchor, not a copy: walk only the keys that you know. */
struct yaml_value {
    enum yaml_kind kind;
    const char *source;                     /* the file's name; NULL for a flag */
    unsigned line;                          /* from 1; 0 where lines mean nothing */
    char *text;                             /* of a scalar; else "" */
    char *tag;                              /* one that is not YAML's own; or NULL */
    ARRAY(const struct yaml_value *) items; /* a list's, or a !!set's */
    ARRAY(struct yaml_entry) entries;       /* a mapping's own, and then those that `<<` merged in */
};

/* Zeroed is empty. Clear it after a failure too. */
struct yaml_tree {
    const struct yaml_value *root;     /* YAML_NULL for an empty file */
    ARRAY(struct yaml_value *) values; /* all of them, in the file's order */
    char *source;
};

/* `path` may be a pipe. */
bool yaml_tree_load(struct yaml_tree *tree, const char *path, struct error *error);
/* Errors start with `source`, and have a line if `numbered`. */
bool yaml_tree_parse(struct yaml_tree *tree, const char *source, bool numbered, const void *bytes, size_t size,
                     struct error *error);
void yaml_tree_clear(struct yaml_tree *tree);

/* Sets "FILE:LINE: message", and returns false. */
bool yaml_fail(const struct yaml_value *value, struct error *error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* NULL if the key is missing, its value is null, or `mapping` is NULL or no mapping. */
const struct yaml_value *yaml_get(const struct yaml_value *mapping, const char *key);
/* Passes NULL, a null, and a mapping whose keys are all among `keys`, once each. An error names the nearest key.
 * `name` is what errors call the mapping. */
bool yaml_check_keys(const struct yaml_value *mapping, const char *name, const char *const *keys, size_t count,
                     struct error *error);

/* Borrowed from the tree. The caller clears the array. */
struct yaml_texts {
    ARRAY(const struct yaml_value *) values; /* scalars, each with its `text` and line */
};

/* Each leaves the result as it is, and succeeds, where `value` is NULL or null: start with the default.
 * `name` is what errors call the value. */
bool yaml_to_boolean(const struct yaml_value *value, const char *name, bool *result, struct error *error);
bool yaml_to_integer(const struct yaml_value *value, const char *name, int64_t *result, struct error *error);
bool yaml_to_number(const struct yaml_value *value, const char *name, double *result, struct error *error);
bool yaml_to_size(const struct yaml_value *value, const char *name, uint64_t *bytes, struct error *error);
bool yaml_to_text(const struct yaml_value *value, const char *name, const char **result, struct error *error);
/* The index of the choice, in any letter case. */
bool yaml_to_choice(const struct yaml_value *value, const char *name, const char *const *choices, size_t count,
                    size_t *result, struct error *error);
/* Appends a list, a set (`{a, b}` too), or a single text. */
bool yaml_to_texts(const struct yaml_value *value, const char *name, struct yaml_texts *result, struct error *error);
