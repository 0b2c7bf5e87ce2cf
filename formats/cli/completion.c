#include "formats/cli/help.h"

/* The value's name in the help says whether it is a path. */
static bool takes_folder(const struct option_spec *option) {
    return strstr(option->value, "DIR") || strstr(option->value, "FOLDER");
}

static bool takes_file(const struct option_spec *option) {
    return strstr(option->value, "FILE") || strstr(option->value, "TRACE") || strstr(option->value, "CONFIG") ||
           strchr(option->value, '.');
}

static void bash_option_names(struct buffer *script, const struct command_spec *command) {
    for (size_t i = 0; i < command->option_count; i++) buffer_print(script, " --%s", command->options[i].name);
}

/* One arm of a `case` on "SUBCOMMAND:OPTION" for each option that takes a value. */
static void bash_values(struct buffer *script, const struct command_spec *command, const char *subcommand) {
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        if (!option->value) continue;
        buffer_print(script, "        %s:--%s", subcommand, option->name);
        if (option->letter) buffer_print(script, " | %s:-%c", subcommand, option->letter);
        if (option->choices) {
            buffer_print(script, ") wanted=(-W '");
            help_list_choices(script, option->choices, " ");
            buffer_print(script, "') ;;\n");
        } else {
            buffer_print(script, ") wanted=(%s) ;;\n",
                         takes_folder(option) ? "-d"
                         : takes_file(option) ? "-f"
                                              : "-W ''");
        }
    }
}

/* Walks the words before the cursor, to learn the subcommand and whether a value is due. */
static void bash_scan(struct buffer *script, const struct command_spec *program) {
    buffer_print(script, "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
                         "        word=${COMP_WORDS[i]}\n"
                         "        [[ $word == = ]] && { ((${#wanted[@]})) || wanted=(-W ''); continue; }\n"
                         "        ((${#wanted[@]})) && { wanted=(); continue; }\n"
                         "        case $chosen:$word in\n");
    for (size_t i = 0; i < program->subcommand_count; i++) {
        const struct command_spec *subcommand = &program->subcommands[i];
        buffer_print(script, "        :%s) chosen=$word options+='", subcommand->name);
        bash_option_names(script, subcommand);
        buffer_print(script, "' ;;\n");
        bash_values(script, subcommand, subcommand->name);
    }
    bash_values(script, program, "*");
    bash_values(script, &help_options, "*");
    if (program->stops_at_operand)
        buffer_print(script, "        :-*) ;;\n"
                             "        *)\n"
                             "            declare -F _command_offset >/dev/null && _command_offset \"$i\"\n"
                             "            compopt -o default 2>/dev/null\n"
                             "            return 0\n"
                             "            ;;\n");
    buffer_print(script, "        esac\n    done\n");
}

void help_bash_completion(const struct command_spec *program, struct buffer *text) {
    buffer_print(text, "_%s() {\n    local current=${COMP_WORDS[COMP_CWORD]} chosen='' word i wanted=()\n",
                 program->name);
    buffer_print(text, "    local options='");
    bash_option_names(text, program);
    bash_option_names(text, &help_options);
    buffer_print(text, "'\n    local subcommands='");
    for (size_t i = 0; i < program->subcommand_count; i++) buffer_print(text, " %s", program->subcommands[i].name);
    buffer_print(text, "'\n    COMPREPLY=()\n");
    bash_scan(text, program);
    buffer_print(text,
                 "    [[ $current == = ]] && current=''\n"
                 "    [[ $chosen ]] && subcommands=''\n"
                 "    if ((${#wanted[@]} == 0)); then\n"
                 "        [[ $current == -* ]] && wanted=(-W \"$options\") || wanted=(%s -W \"$subcommands\")\n"
                 "    fi\n"
                 "    [[ ${wanted[0]} == -W ]] || compopt -o filenames 2>/dev/null\n"
                 "    while IFS= read -r word; do COMPREPLY+=(\"$word\"); done < <(compgen \"${wanted[@]}\" -- "
                 "\"$current\")\n"
                 "}\n"
                 "complete -F _%s %s\n",
                 program->stops_at_operand ? "-c" : "-f", program->name, program->name);
}

/* For use between single quotes, in a specification of _arguments or _describe. */
static void zsh_text(struct buffer *script, const char *text) {
    for (; *text; text++) {
        if (*text == '\'')
            buffer_print(script, "'\\''");
        else
            buffer_print(script, strchr("[]:\\", *text) ? "\\%c" : "%c", *text);
    }
}

static void zsh_option(struct buffer *script, const struct option_spec *option, bool by_letter) {
    if (by_letter)
        buffer_print(script, "        '*-%c%s[", option->letter, option->value ? "+" : "");
    else
        buffer_print(script, "        '*--%s%s[", option->name, option->value ? "=" : "");
    zsh_text(script, option->about);
    buffer_print(script, "]");
    if (option->value) {
        buffer_print(script, ":");
        zsh_text(script, option->value);
        buffer_print(script, ":%s",
                     option->choices        ? "("
                     : takes_folder(option) ? "_files -/"
                     : takes_file(option)   ? "_files"
                                            : " ");
        if (option->choices) help_list_choices(script, option->choices, " ");
        if (option->choices) buffer_print(script, ")");
    }
    buffer_print(script, "'\n");
}

static void zsh_options(struct buffer *script, const struct command_spec *command) {
    for (size_t i = 0; i < command->option_count; i++) {
        zsh_option(script, &command->options[i], false);
        if (command->options[i].letter) zsh_option(script, &command->options[i], true);
    }
}

static void zsh_subcommands(struct buffer *script, const struct command_spec *program) {
    buffer_print(script, "    local -a reports=(\n");
    for (size_t i = 0; i < program->subcommand_count; i++) {
        buffer_print(script, "        '%s:", program->subcommands[i].name);
        zsh_text(script, program->subcommands[i].about);
        buffer_print(script, "'\n");
    }
    buffer_print(script, "    )\n    local word chosen\n    for word in ${words[2,CURRENT-1]}; do\n"
                         "        (( ${reports[(I)${(b)word}:*]} )) && chosen=$word && break\n    done\n"
                         "    case $chosen in\n");
    for (size_t i = 0; i < program->subcommand_count; i++) {
        if (!program->subcommands[i].option_count) continue;
        buffer_print(script, "    %s) specs+=(\n", program->subcommands[i].name);
        zsh_options(script, &program->subcommands[i]);
        buffer_print(script, "    ) ;;\n");
    }
    buffer_print(script,
                 "    esac\n"
                 "    _arguments -s -S $specs '*:trace:{[[ -z $chosen ]] && _describe report reports; _files}'\n");
}

void help_zsh_completion(const struct command_spec *program, struct buffer *text) {
    buffer_print(text, "#compdef %s\n\n_%s() {\n    local -a specs=(\n", program->name, program->name);
    zsh_options(text, program);
    zsh_options(text, &help_options);
    buffer_print(text, "    )\n");
    if (program->subcommand_count)
        zsh_subcommands(text, program);
    else if (program->stops_at_operand)
        buffer_print(text, "    _arguments -s -S $specs '(-)1:command:_command_names -e' '*::argument:_normal'\n");
    else
        buffer_print(text, "    _arguments -s -S $specs '*:trace:_files'\n");
    /* Found on fpath, the file is the function's body; sourced, it must register itself. */
    buffer_print(text, "}\n\nif [[ $funcstack[1] == _%s ]]; then _%s \"$@\"; else compdef _%s %s; fi\n", program->name,
                 program->name, program->name, program->name);
}
