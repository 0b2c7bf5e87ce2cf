/* Command lines. One table of options gives the parser, --help, the man page and the shells' completion. */
#pragma once

#include "formats/base/array.h"
#include "formats/base/error.h"

#include <stdio.h>

struct option_spec {
    const char *name;    /* without the dashes */
    char letter;         /* or 0 */
    const char *value;   /* its value's name in the help, such as "FILE"; NULL for a plain flag */
    const char *about;   /* one line */
    const char *choices; /* "a|b|c", where only those are allowed (in any letter case); or NULL */
};

/* A program, or one of its subcommands. */
struct command_spec {
    const char *name;
    const char *usage;       /* what follows the name */
    const char *about;       /* one line */
    const char *description; /* paragraphs apart by blank lines, with indented lines kept as they are; or NULL */
    const struct option_spec *options;
    size_t option_count;
    const struct command_spec *subcommands; /* which take the program's options too */
    size_t subcommand_count;
    bool stops_at_operand; /* the first operand and all after it are a command to run */
};

struct argument {
    const char *name, *value; /* a flag's value is "", and a choice is spelt as in the table */
};

/* Zeroed is empty. It owns the texts of its options, and borrows its operands. */
struct arguments {
    const struct command_spec *subcommand; /* or NULL */
    ARRAY(struct argument) options;
    ARRAY(const char *) operands;
};

/* Takes `--name value`, `--name=value`, `-x value`, `-xvalue` and `--`, in any order among the operands. The first
 * operand that names a subcommand chooses it. Every program also takes --help, --version, --man and --completion.
 * `count` and `words` are as main() gets them. Clear `arguments` after a failure too. */
bool arguments_parse(const struct command_spec *program, int count, char **words, struct arguments *arguments,
                     struct error *error);
/* Answers those four options. Returns whether one was given, and so whether the program is done. */
bool arguments_answer(const struct command_spec *program, const struct arguments *arguments, FILE *stream);
void arguments_clear(struct arguments *arguments);

/* The last value given, or NULL. `arguments` may be NULL. */
const char *arguments_value(const struct arguments *arguments, const char *name);
void arguments_add(struct arguments *arguments, const char *name, const char *value);
