#include "formats/cli/arguments.h"

#include "formats/base/text.h"
#include "formats/cli/help.h"
#include "formats/cli/program.h"

#include <strings.h>
#include <unistd.h>

enum { HELP_WIDTH = 100, NARROWEST_HELP = 50 };

struct parser {
    const struct command_spec *program;
    char **next, **end;
    struct arguments *arguments;
    struct error *error;
    /* The first pass only looks for the subcommand, whose options may stand before it. */
    bool scouting;
};

/* By `name`, or by `letter` where that is NULL. */
static const struct option_spec *option_in(const struct command_spec *command, const char *name, char letter) {
    for (size_t i = 0; command && i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        if (name ? !strcmp(option->name, name) : option->letter == letter) return option;
    }
    return NULL;
}

static const struct command_spec *subcommand_with(const struct command_spec *program, const char *name, char letter) {
    for (size_t i = 0; i < program->subcommand_count; i++)
        if (option_in(&program->subcommands[i], name, letter)) return &program->subcommands[i];
    return NULL;
}

static const struct option_spec *find_option(const struct parser *parser, const char *name, char letter) {
    const struct command_spec *commands[] = {parser->arguments->subcommand, parser->program, &help_options,
                                             parser->scouting ? subcommand_with(parser->program, name, letter) : NULL};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const struct option_spec *option = option_in(commands[i], name, letter);
        if (option) return option;
    }
    return NULL;
}

static const char *nearest_option(const struct parser *parser, const char *name) {
    const struct command_spec *commands[] = {parser->arguments->subcommand, parser->program, &help_options};
    ARRAY(const char *) names = {0};
    const char *nearest = NULL;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        for (size_t j = 0; commands[i] && j < commands[i]->option_count; j++) {
            const char *candidate = commands[i]->options[j].name;
            *array_push(&names) = candidate;
            if (!nearest && strlen(name) > 1 && text_starts_with(candidate, name)) nearest = candidate;
        }
    }
    if (!nearest) nearest = text_nearest(name, names.items, names.count);
    array_clear(&names);
    return nearest;
}

static bool refuse_option(const struct parser *parser, const char *name, char letter) {
    const char *program = parser->program->name, *dashes = name ? "--" : "-";
    const char *typed = name ? name : (char[]){letter, 0};
    const struct command_spec *owner = subcommand_with(parser->program, name, letter);
    const char *nearest = name ? nearest_option(parser, name) : NULL;
    if (owner) return error_set(parser->error, "%s%s is an option of '%s %s'", dashes, typed, program, owner->name);
    if (nearest) return error_set(parser->error, "unknown option '--%s'; did you mean '--%s'?", name, nearest);
    return error_set(parser->error, "unknown option '%s%s'; see '%s --help'", dashes, typed, program);
}

static bool add_choice(struct parser *parser, const struct option_spec *option, const char *value) {
    char *choices = memory_string(option->choices), *rest = choices;
    ARRAY(const char *) names = {0};
    while (rest) *array_push(&names) = strsep(&rest, "|");
    const char *nearest = text_nearest(value, names.items, names.count);
    bool found = nearest && !strcasecmp(nearest, value);
    if (found) {
        arguments_add(parser->arguments, option->name, nearest);
    } else {
        struct buffer advice = {0};
        if (nearest && strlen(value) > 2) buffer_print(&advice, "did you mean '%s'? It takes ", nearest);
        if (!advice.size) buffer_print(&advice, "choose from ");
        help_list_choices(&advice, option->choices, ", ");
        error_set(parser->error, "--%s cannot be '%s'; %s", option->name, value, buffer_text(&advice));
        buffer_clear(&advice);
    }
    array_clear(&names);
    free(choices);
    return found;
}

/* `value` is what was joined to the option's name, or NULL. */
static bool take_option(struct parser *parser, const struct option_spec *option, const char *value) {
    if (value && !option->value) return error_set(parser->error, "--%s takes no value", option->name);
    if (!value && option->value) {
        if (parser->next == parser->end)
            return error_set(parser->error, "--%s needs a value: %s", option->name,
                             option->choices ? option->choices : option->value);
        value = *parser->next++;
    }
    if (parser->scouting) return true;
    if (value && option->choices) return add_choice(parser, option, value);
    arguments_add(parser->arguments, option->name, value ? value : "");
    return true;
}

static bool take_long(struct parser *parser, const char *word) {
    const char *equals = strchrnul(word, '=');
    char *name = text_format("%.*s", (int)(equals - word), word);
    const struct option_spec *option = find_option(parser, name, 0);
    bool taken = option ? take_option(parser, option, *equals ? equals + 1 : NULL) : refuse_option(parser, name, 0);
    free(name);
    return taken;
}

static bool take_letters(struct parser *parser, const char *letters) {
    /* Read as letters, "-output" would quietly write the file "utput". */
    if (letters[1] && find_option(parser, letters, 0))
        return error_set(parser->error, "unknown option '-%s'; did you mean '--%s'?", letters, letters);
    for (; *letters; letters++) {
        const struct option_spec *option = find_option(parser, NULL, *letters);
        if (!option) return refuse_option(parser, NULL, *letters);
        if (option->value) return take_option(parser, option, letters[1] ? letters + 1 + (letters[1] == '=') : NULL);
        take_option(parser, option, NULL);
    }
    return true;
}

static bool is_option(const char *word) { return word[0] == '-' && word[1]; }

static bool take_any_option(struct parser *parser, const char *word) {
    return word[1] == '-' ? take_long(parser, word + 2) : take_letters(parser, word + 1);
}

/* Sets the subcommand, and gives the word that names it; or NULL. */
static char **scout_subcommand(struct parser parser) {
    parser.scouting = true;
    parser.error = NULL;
    while (parser.program->subcommand_count && parser.next < parser.end && strcmp(*parser.next, "--") != 0) {
        char **word = parser.next++;
        if (is_option(*word)) take_any_option(&parser, *word);
        for (size_t i = 0; i < parser.program->subcommand_count; i++) {
            if (strcmp(*word, parser.program->subcommands[i].name) != 0) continue;
            parser.arguments->subcommand = &parser.program->subcommands[i];
            return word;
        }
    }
    return NULL;
}

/* A first operand that is no file, and is close to a subcommand's name, is a slip. */
static bool check_first_operand(const struct parser *parser, const char *word) {
    if (parser->arguments->subcommand || parser->arguments->operands.count) return true;
    if (strlen(word) < 3 || strpbrk(word, "./") || !access(word, F_OK)) return true;
    ARRAY(const char *) names = {0};
    for (size_t i = 0; i < parser->program->subcommand_count; i++)
        *array_push(&names) = parser->program->subcommands[i].name;
    const char *nearest = text_nearest(word, names.items, names.count);
    array_clear(&names);
    return !nearest || error_set(parser->error, "no report or file is named '%s'; did you mean '%s'?", word, nearest);
}

bool arguments_parse(const struct command_spec *program, int count, char **words, struct arguments *arguments,
                     struct error *error) {
    struct parser parser = {program, words + (count > 0), words + count, arguments, error};
    char **subcommand = scout_subcommand(parser);
    for (bool only_operands = false; parser.next < parser.end;) {
        if (parser.next++ == subcommand) continue;
        const char *word = parser.next[-1];
        if (!only_operands && !strcmp(word, "--")) {
            only_operands = true;
        } else if (!only_operands && is_option(word)) {
            if (!take_any_option(&parser, word)) return false;
        } else {
            if (!only_operands && !check_first_operand(&parser, word)) return false;
            *array_push(&arguments->operands) = word;
            only_operands |= program->stops_at_operand;
        }
    }
    return true;
}

bool arguments_answer(const struct command_spec *program, const struct arguments *arguments, FILE *stream) {
    const char *shell = arguments_value(arguments, "completion");
    struct buffer text = {0};
    if (arguments_value(arguments, "help")) {
        size_t width = program_terminal(stream).width;
        width = width && width < HELP_WIDTH ? MAXIMUM(width, NARROWEST_HELP) : HELP_WIDTH;
        help_text(program, arguments->subcommand, width, &text);
    } else if (arguments_value(arguments, "version")) {
        buffer_print(&text, "%s %s\n", program->name, MEMCAP_VERSION);
    } else if (arguments_value(arguments, "man")) {
        help_man_page(program, &text);
    } else if (shell) {
        (strcmp(shell, "bash") != 0 ? help_zsh_completion : help_bash_completion)(program, &text);
    } else {
        return false;
    }
    fputs(buffer_text(&text), stream);
    buffer_clear(&text);
    return true;
}

void arguments_clear(struct arguments *arguments) {
    array_each (option, &arguments->options) {
        free((char *)option->name);
        free((char *)option->value);
    }
    array_clear(&arguments->options);
    array_clear(&arguments->operands);
    arguments->subcommand = NULL;
}

const char *arguments_value(const struct arguments *arguments, const char *name) {
    for (size_t i = arguments ? arguments->options.count : 0; i--;)
        if (!strcmp(arguments->options.items[i].name, name)) return arguments->options.items[i].value;
    return NULL;
}

void arguments_add(struct arguments *arguments, const char *name, const char *value) {
    struct argument option = {memory_string(name), memory_string(value)};
    *array_push(&arguments->options) = option;
}
