#include "analyze/commands/whatif.h"

#include "analyze/commands/commands.h"
#include "analyze/report/phrases.h"
#include "formats/base/file.h"

#include <unistd.h>
#include <wordexp.h>

struct run *whatif_predict_run(struct run *run, const char *settings, struct document *document, struct error *error) {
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
    int scratch = file_scratch(error);
    bool made =
        scratch >= 0 && arguments_parse(&command, (int)words.we_wordc + 1, words.we_wordv, &arguments, error) &&
        (!arguments.operands.count || error_set(error, "'%s' is no flag of whatif", arguments.operands.items[0])) &&
        whatif_build(&request, scratch, document, error);
    arguments_clear(&arguments);
    wordfree(&words);
    struct phrase path = phrase_make("/proc/self/fd/%d", scratch);
    struct run *predicted = made ? run_open(&(const char *){path.text}, 1, NULL, error) : NULL;
    if (scratch >= 0) close(scratch);
    return predicted;
}
