#include "formats/cli/help.h"

#include "formats/base/text.h"
#include "formats/cli/display.h"

#include <ctype.h>

enum { OPTION_COLUMN = 28, SUBCOMMAND_COLUMN = 14 };

static const struct option_spec standard_options[] = {
    {"help", 'h', NULL, "Print the help"},
    {"version", 0, NULL, "Print the version"},
    {"man", 0, NULL, "Print the man page"},
    {"completion", 0, "SHELL", "Print a shell's completion script", "bash|zsh"},
};

const struct command_spec help_options = {.options = standard_options, .option_count = COUNT_OF(standard_options)};

void help_list_choices(struct buffer *text, const char *choices, const char *separator) {
    for (; *choices; choices++) *choices == '|' ? buffer_print(text, "%s", separator) : buffer_append(text, choices, 1);
}

/* The caller frees the result. */
static char *option_about(const struct option_spec *option) {
    struct buffer about = {0};
    buffer_print(&about, "%s", option->about);
    if (option->choices) {
        buffer_print(&about, ": ");
        help_list_choices(&about, option->choices, ", ");
    }
    return buffer_text(&about);
}

/* The next piece of a description: a blank line, an indented line, or a paragraph joined into one line. */
static char *take_piece(const char **description) {
    const char *start = *description, *end = strchrnul(start, '\n');
    bool flows = *start != ' ' && *start != '\n';
    while (flows && *end && end[1] && end[1] != ' ' && end[1] != '\n') end = strchrnul(end + 1, '\n');
    *description = end + !!*end;
    char *piece = text_format("%.*s", (int)(end - start), start);
    for (char *feed = piece; (feed = strchr(feed, '\n'));) *feed = ' ';
    return piece;
}

static void print_entry(struct buffer *text, const char *term, const char *about, size_t column, size_t width) {
    size_t used = 2 + strlen(term);
    buffer_print(text, "  %s%s", term, used + 2 > column ? "\n" : "");
    display_pad(text, ' ', used + 2 > column ? column : column - used);
    display_wrap(text, about, column, column, width);
}

static void print_options(struct buffer *text, const struct command_spec *command, size_t width) {
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        struct buffer term = {0};
        option->letter ? buffer_print(&term, "-%c, ", option->letter) : display_pad(&term, ' ', 4);
        buffer_print(&term, "--%s", option->name);
        if (option->value) buffer_print(&term, " %s", option->value);
        char *about = option_about(option);
        print_entry(text, buffer_text(&term), about, OPTION_COLUMN, width);
        free(about);
        buffer_clear(&term);
    }
}

static void print_description(struct buffer *text, const char *description, size_t width) {
    if (description) buffer_print(text, "\n");
    while (description && *description) {
        char *piece = take_piece(&description);
        display_wrap(text, piece, 0, 0, *piece == ' ' ? 0 : width);
        free(piece);
    }
}

static void print_subcommands(struct buffer *text, const struct command_spec *program, size_t width) {
    buffer_print(text, "\nReports:\n");
    for (size_t i = 0; i < program->subcommand_count; i++)
        print_entry(text, program->subcommands[i].name, program->subcommands[i].about, SUBCOMMAND_COLUMN, width);
}

static const char *usage_of(const struct command_spec *command) { return command->usage ? command->usage : ""; }

void help_text(const struct command_spec *program, const struct command_spec *subcommand, size_t width,
               struct buffer *text) {
    const struct command_spec *command = subcommand ? subcommand : program;
    size_t start = text->size;
    buffer_print(text, "Usage: %s ", program->name);
    if (subcommand) buffer_print(text, "%s ", subcommand->name);
    display_wrap(text, usage_of(command), text->size - start, text->size - start, width);
    buffer_print(text, "\n");
    display_wrap(text, command->about, 0, 0, width);
    if (!subcommand && program->subcommand_count) print_subcommands(text, program, width);
    if (subcommand && subcommand->option_count) {
        buffer_print(text, "\nOptions of %s:\n", subcommand->name);
        print_options(text, subcommand, width);
    }
    buffer_print(text, subcommand ? "\nOptions of every report:\n" : "\nOptions:\n");
    print_options(text, program, width);
    if (!subcommand) print_options(text, &help_options, width);
    print_description(text, command->description, width);
    if (!subcommand && program->subcommand_count)
        buffer_print(text, "\n'%s REPORT --help' gives a report's own options and columns.\n", program->name);
}

/* Text that roff shows as it was typed, so that an example can be pasted into a shell. */
static void roff_text(struct buffer *page, const char *text) {
    if (*text == '.') buffer_print(page, "\\&");
    while (*text) {
        static const char plain[] = "\\-'`\"^~";
        static const char *const escaped[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(dq", "\\(ha", "\\(ti"};
        uint32_t character = character_take(&text);
        const char *special = character < 0x80 ? strchr(plain, (int)character) : NULL;
        if (special)
            buffer_print(page, "%s", escaped[special - plain]);
        else
            buffer_print(page, character < 0x80 ? "%c" : "\\[u%04X]", character);
    }
}

static void roff_line(struct buffer *page, const char *text) {
    roff_text(page, text);
    buffer_print(page, "\n");
}

static void roff_description(struct buffer *page, const char *description) {
    bool verbatim = false;
    if (description) buffer_print(page, ".PP\n");
    while (description && *description) {
        char *piece = take_piece(&description);
        if (verbatim != (*piece == ' ')) buffer_print(page, verbatim ? ".fi\n" : ".nf\n");
        verbatim = *piece == ' ';
        *piece ? roff_line(page, piece) : buffer_print(page, ".PP\n");
        free(piece);
    }
    if (verbatim) buffer_print(page, ".fi\n");
}

static void roff_options(struct buffer *page, const struct command_spec *command) {
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        buffer_print(page, ".TP\n");
        if (option->letter) buffer_print(page, "\\fB\\-%c\\fR, ", option->letter);
        buffer_print(page, "\\fB\\-\\-");
        roff_text(page, option->name);
        buffer_print(page, option->value ? "\\fR \\fI" : "\\fR");
        roff_text(page, option->value ? option->value : "");
        buffer_print(page, option->value ? "\\fR\n" : "\n");
        char *about = option_about(option);
        roff_line(page, about);
        free(about);
    }
}

void help_man_page(const struct command_spec *program, struct buffer *text) {
    buffer_print(text, ".TH ");
    for (const char *letter = program->name; *letter; letter++) buffer_print(text, "%c", toupper(*letter));
    buffer_print(text, " 1 \"\" \"memcap %s\" \"User Commands\"\n.nh\n.ad l\n", MEMCAP_VERSION);
    buffer_print(text, ".SH NAME\n%s \\- ", program->name);
    roff_line(text, program->about);
    buffer_print(text, ".SH SYNOPSIS\n.B %s\n", program->name);
    roff_line(text, usage_of(program));
    if (program->description) buffer_print(text, ".SH DESCRIPTION\n");
    roff_description(text, program->description);
    buffer_print(text, ".SH OPTIONS\n");
    roff_options(text, program);
    roff_options(text, &help_options);
    if (program->subcommand_count) buffer_print(text, ".SH REPORTS\n");
    for (size_t i = 0; i < program->subcommand_count; i++) {
        const struct command_spec *subcommand = &program->subcommands[i];
        buffer_print(text, ".SS %s ", subcommand->name);
        roff_line(text, usage_of(subcommand));
        roff_line(text, subcommand->about);
        roff_description(text, subcommand->description);
        roff_options(text, subcommand);
    }
    static const char *const programs[] = {"memcap", "memreport", "memview"};
    const char *before = ".SH SEE ALSO\n";
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (!strcmp(programs[i], program->name)) continue;
        buffer_print(text, "%s\\fB%s\\fR(1)", before, programs[i]);
        before = ", ";
    }
    buffer_print(text, "\n");
}
