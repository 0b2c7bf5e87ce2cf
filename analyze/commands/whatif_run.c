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

/* In a folder of its own: a file made ahead could get the inode of an earlier prediction, and so pass for an input. */
struct run *whatif_predict_run(struct run *run, const char *settings, struct document *document, struct error *error) {
    const char *parent = getenv("TMPDIR");
    char *folder = text_format("%s/memcap-XXXXXX", parent && *parent ? parent : "/tmp");
    struct run *predicted = NULL;
    if (mkdtemp(folder)) {
        char *path = text_format("%s/predicted.zst", folder);
        predicted = predict_into(path, run, settings, document, error);
        unlink(path);
        rmdir(folder);
        free(path);
    } else {
        error_set(error, "cannot make the scratch folder %s: %s; set TMPDIR", folder, strerror(errno));
    }
    free(folder);
    return predicted;
}
