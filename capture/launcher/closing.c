#include "capture/launcher/closing.h"

#include "capture/launcher/installation.h"
#include "formats/base/text.h"
#include "formats/cli/program.h"

#include <unistd.h>

enum { MOST_REPORT_WORDS = 8 };

/* Which of -I, -E and -S is among the interpreter's own options, or 0. */
static char isolating_option(char *const *python) {
    for (char *const *word = python + 1; *word && **word == '-'; word++) {
        if ((*word)[1] == '-') continue;
        const char *stop = strpbrk(*word, "IEScmWX");
        if (!stop) continue;
        if (strchr("IES", *stop)) return *stop;
        if (strchr("cm", *stop)) break;
        if (!stop[1] && word[1]) word++;
    }
    return 0;
}

static bool is_one_of(const char *word, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(basename(word), names[i])) return true;
    return false;
}

static char *why_nothing(char *const *words) {
    static const char *const carriers[] = {"docker", "podman", "ssh",     "srun", "sbatch",
                                           "qsub",   "bsub",   "kubectl", "sudo"};
    for (char *const *word = words; *word; word++) {
        char option = command_is_python(*word) ? isolating_option(word) : 0;
        if (option)
            return text_format("python -%c ignores %s, through which memcap gets in; leave -%c out, or call "
                               "memcap.record() in the script",
                               option, option == 'S' ? "sitecustomize" : "PYTHONPATH", option);
        if (text_starts_with(*word, "PYTHONPATH="))
            return memory_string("the command replaces PYTHONPATH, through which memcap gets in; set it before memcap");
        if (!strcmp(basename(*word), "memcap")) return memory_string("the command's own memcap took its processes");
    }
    if (is_one_of(words[0], carriers, COUNT_OF(carriers)))
        return text_format(
            "%s runs its command out of memcap's reach; put memcap after it: %s ... memcap -- python ...",
            basename(words[0]), basename(words[0]));
    if (command_is_python(words[0])) return memory_string("the command never imported torch");
    return memory_string("the command never imported torch; or its Python ran with -I, -E or -S, with PYTHONPATH "
                         "replaced, or on another host");
}

static void run_report(struct session *session, const char *report, char *const *options) {
    const char *path = session->file.path;
    char *program = installation_program("memreport"), *trace = text_format("%s%s", *path == '-' ? "./" : "", path);
    char *words[MOST_REPORT_WORDS] = {program, (char *)report, trace};
    for (char **word = words + 3; options && *options;) *word++ = *options++;
    struct command command;
    struct error error;
    if (command_start(&command, words, &session->relay.inheritance, STDERR_FILENO, &error))
        program_say("the trace is in %s, but: %s", path, error.message);
    else
        relay_wait(&session->relay, &command);
    free(program);
    free(trace);
}

static bool died_for_memory(const struct session *session) {
    const struct recorder_outcome *outcome = &session->outcome;
    int status = command_status(&session->command);
    if (session->command.pid && !status) return false;
    /* A shell reports a killed child as 137, which on an old kernel is all that we learn. */
    return outcome->ran_out_of_memory || outcome->was_killed ||
           (outcome->has_unknown_ending && status == EXIT_BY_SIGNAL + SIGKILL);
}

void closing_tell(struct session *session) {
    const struct session_options *options = session->options;
    if (!session->outcome.processes) {
        if (!options->words || session->outcome.has_failed || session->outcome.has_declined) return;
        char *cause = why_nothing(options->words);
        program_say("no allocations were recorded: %s", cause);
        free(cause);
        return;
    }
    if (!session->file.is_regular) return;
    if (!options->quiet) run_report(session, "brief", NULL);
    char *stats_options[] = {options->quiet ? "--quiet" : "--brief", "--newest",
                             options->save_folder ? "--save-dir" : NULL, options->save_folder, NULL};
    if (options->configuration) run_report(session, "stats", stats_options);
    if (!options->quiet && died_for_memory(session)) run_report(session, "oom", NULL);
}
