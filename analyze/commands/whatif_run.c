#include "analyze/commands/whatif.h"

#include "analyze/commands/commands.h"
#include "analyze/report/report.h"
#include "formats/base/text.h"

#include <errno.h>
#include <unistd.h>

/* In place, at spaces outside quotes, as a shell would. */
static char *next_word(char **rest) {
    char *from = *rest + strspn(*rest, " \t"), *word = from, *to = from, quote = 0;
    if (!*from) return NULL;
    for (; *from && (quote || (*from != ' ' && *from != '\t')); from++) {
        if (quote ? *from == quote : *from == '\'' || *from == '"')
            quote = quote ? 0 : *from;
        else
            *to++ = *from;
    }
    *rest = from + (*from != 0);
    *to = 0;
    return word;
}

static struct run *predict_into(const char *path, struct run *run, char *settings, struct document *document,
                                struct error *error) {
    const struct report *report = report_find("whatif");
    struct command_spec command = {report->name, "[OPTION...]", report->about, .options = report->options,
                                   .option_count = report->option_count};
    ARRAY(char *) words = {0};
    *array_push(&words) = "whatif";
    for (char *word; (word = next_word(&settings));) *array_push(&words) = word;
    struct arguments arguments = {0};
    struct request request = request_default(run);
    request.arguments = &arguments;
    request.output = path;
    bool made =
        arguments_parse(&command, (int)words.count, words.items, &arguments, error) &&
        (!arguments.operands.count || error_set(error, "'%s' is no flag of whatif", arguments.operands.items[0])) &&
        report->build(&request, document, error);
    arguments_clear(&arguments);
    array_clear(&words);
    return made ? run_open(&path, 1, NULL, error) : NULL;
}

struct run *whatif_predict_run(struct run *run, const char *settings, struct document *document, struct error *error) {
    const char *folder = getenv("TMPDIR");
    char *path = text_format("%s/memcap-XXXXXX", folder && *folder ? folder : "/tmp"), *words = memory_string(settings);
    int descriptor = mkstemp(path);
    struct run *predicted = NULL;
    if (descriptor < 0) {
        error_set(error, "cannot make the scratch file %s: %s; set TMPDIR", path, strerror(errno));
    } else {
        close(descriptor);
        predicted = predict_into(path, run, words, document, error);
        unlink(path);
    }
    free(path);
    free(words);
    return predicted;
}
