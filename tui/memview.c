#include "formats/cli/program.h"
#include "tui/app/app.h"

#include <signal.h>
#include <unistd.h>

enum { STATUS_DONE = 0, STATUS_BAD_INPUT = 2 };

static const struct option_spec own_options[] = {
    {"root", 0, "MODULE", "Start the tree at this module; Escape on it shows the rest"},
    {"follow", 'f', NULL, "Keep up with a trace that is still being written"},
    {"whatif", 0, "SETTINGS", "Draw a prediction too: memreport whatif's options in quotes, or another trace"},
};

static struct command_spec create_program(void) {
    size_t count = request_filter_count + COUNT_OF(own_options);
    struct option_spec *options = memory_zeroed(count, sizeof *options);
    memcpy(options, request_options, request_filter_count * sizeof *options);
    memcpy(options + request_filter_count, own_options, sizeof own_options);
    for (struct option_spec *option = options; option < options + count; option++) {
        if (!strcmp(option->name, "rank")) option->about = "Start with this rank (default: the worst)";
        if (!strcmp(option->name, "attempt")) option->about = "Start with this attempt of a rank that was restarted";
        if (!strcmp(option->name, "device")) option->about = "Start with this device, such as cpu or cuda:0";
    }
    return (struct command_spec){
        .name = "memview",
        .usage = "TRACE... [OPTION...]",
        .about = "Browse a memory trace in the terminal",
        .description = "TRACE is a file from memcap, a PyTorch memory snapshot or a profiler trace. Several are the "
                       "hosts of one run.\n\n"
                       "It opens at the peak. The arrow keys move the cursor and the selection, Enter opens a module "
                       "and then its blocks and their source, Tab goes to the next view, ? lists every key, and q "
                       "quits. Colour is left out if NO_COLOR is set. For text, CSV or JSON, use memreport.",
        .options = options,
        .option_count = count,
    };
}

static bool prepare(struct app *app, const struct arguments *arguments) {
    struct request *request = &app->scene.request;
    const char *what_if = arguments_value(arguments, "whatif");
    *request = request_default(NULL);
    request->paths = arguments->operands.items;
    request->path_count = arguments->operands.count;
    app->arguments = arguments;
    app->follow = arguments_value(arguments, "follow");
    if (what_if && snprintf(app->what_if, sizeof app->what_if, "%s", what_if) >= (int)sizeof app->what_if)
        return error_set(&app->failure, "--whatif is too long; put the settings in a file, and give '-c FILE'");
    if (!request->path_count) return error_set(&app->failure, "name a trace, as in: memview trace.zst");
    if (!request_read(request, arguments, &app->failure) || !screen_find(&app->failure)) return false;
    for (size_t i = 0; i < request->path_count; i++)
        if (!strcmp(request->paths[i], "-") && isatty(STDIN_FILENO))
            return error_set(&app->failure, "'-' is standard input, which is the keyboard here");
    return true;
}

int main(int count, char **words) {
    static struct app app;
    program_start("memview", STATUS_BAD_INPUT);
    struct command_spec program = create_program();
    struct arguments arguments = {0};
    bool done = arguments_parse(&program, count, words, &arguments, &app.failure) &&
                (arguments_answer(&program, &arguments, stdout) || (prepare(&app, &arguments) && app_run(&app)));
    int status = done ? STATUS_DONE : program_fail(&app.failure), ending = screen_ending();
    if (ending) {
        signal(ending, SIG_DFL);
        raise(ending);
    }
    if (tasks_are_running()) _exit(status);
    app_clear(&app);
    arguments_clear(&arguments);
    free((void *)program.options);
    return status;
}
