/* The texts that a program's table of options gives. Programs reach them through arguments_answer(). */
#pragma once

#include "formats/base/buffer.h"
#include "formats/cli/arguments.h"

/* The options that every program takes, as a command of their own. */
extern const struct command_spec help_options;

/* `subcommand` may be NULL, for the program as a whole. */
void help_text(const struct command_spec *program, const struct command_spec *subcommand, size_t width,
               struct buffer *text);
void help_man_page(const struct command_spec *program, struct buffer *text);
void help_bash_completion(const struct command_spec *program, struct buffer *text);
void help_zsh_completion(const struct command_spec *program, struct buffer *text);

/* Appends "a|b|c" with `separator` in place of each bar. */
void help_list_choices(struct buffer *text, const char *choices, const char *separator);
