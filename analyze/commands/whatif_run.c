#include "analyze/commands/whatif.h"

#include "analyze/commands/commands.h"
#include "analyze/report/report.h"
#include "formats/base/text.h"

#include <errno.h>
#include <unistd.h>
#include <wordexp.h>

static struct run *predict_into(const char *path, struct run *run, const char *settings, struct document *document,
                                struct error *error) {
    const struct report *report = report_find("whatif");
    struct command_spec command = {report->name, "[OPTION...]", report->about, .options = report->options,
                                   .option_count = report->option_count};
    wordexp_t words = {.we_offs = 1};
    if (wordexp(settings, &words, WRDE_DOOFFS | WRDE_NOCMD)) {
        error_set(error, "the flags cannot be read; close each quote, and quote any of |&;<>(){}`");
        return NULL;
    }
    words.we_wordv[0] = "whatif";
    struct arguments arguments = {0};
    struct request request = request_default(run);
    request.arguments = &arguments;
    request.output = path;
    bool made =
        arguments_parse(&command, (int)words.we_wordc + 1, words.we_wordv, &arguments, error) &&
        (!arguments.operands.count || error_set(error, "'%s' is no flag of whatif", arguments.operands.items[0])) &&
        report->build(&request, document, error);
    arguments_clear(&arguments);
    wordfree(&words);
    return made ? run_open(&path, 1, NULL, error) : NULL;
}

struct run *whatif_predict_run(struct run *run, const char *settings, struct document *document, struct error *error) {
    const char *folder = getenv("TMPDIR");
    char *path = text_format("%s/memcap-XXXXXX", folder && *folder ? folder : "/tmp");
    int descriptor = mkstemp(path);
    struct run *predicted = NULL;
    if (descriptor < 0) {
        error_set(error, "cannot make the scratch file %s: %s; set TMPDIR", path, strerror(errno));
    } else {
        close(descriptor);
        predicted = predict_into(path, run, settings, document, error);
        unlink(path);
    }
    free(path);
    return predicted;
}
