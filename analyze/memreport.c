#include "analyze/commands/commands.h"
#include "analyze/report/report.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/cli/program.h"

#include <unistd.h>

enum { STATUS_DONE = 0, STATUS_CHECK_FAILED = 1, STATUS_BAD_INPUT = 2 };

/* The report's own help, and then its columns'. The caller frees it. */
static char *describe(const struct report *report) {
    struct buffer text = {0};
    if (report->description) buffer_print(&text, "%s\n\n", report->description);
    for (size_t t = 0; t < REPORT_MOST_TABLES && report->tables[t]; t++) {
        const struct table_spec *table = report->tables[t];
        int width = 0;
        for (size_t i = 0; i < table->column_count; i++) width = MAXIMUM(width, (int)strlen(table->columns[i].name));
        if (table->flags & TABLE_PEOPLE_ONLY) continue;
        buffer_print(&text, "Columns of the table `%s`:\n\n", table->name);
        for (const struct column *column = table->columns; column < table->columns + table->column_count; column++)
            if (!(column->flags & COLUMN_PEOPLE_ONLY))
                buffer_print(&text, "  %-*s  %s\n", width, column->name, column->about);
        buffer_print(&text, "\n");
    }
    while (text.size && text.bytes[text.size - 1] == '\n') text.size--;
    return buffer_text(&text);
}

static struct command_spec create_program(void) {
    size_t count = 0;
    while (reports[count]) count++;
    struct command_spec *commands = memory_zeroed(count, sizeof *commands);
    for (size_t i = 0; i < count; i++) {
        const struct report *report = reports[i];
        commands[i] = (struct command_spec){report->name,    report->usage ? report->usage : "TRACE... [OPTION...]",
                                            report->about,   describe(report),
                                            report->options, report->option_count};
    }
    return (struct command_spec){
        .name = "memreport",
        .usage = "[REPORT] TRACE... [OPTION...]",
        .about = "Replay a memory trace of a PyTorch job into tables",
        .description =
            "TRACE is a trace from memcap, a snapshot from torch.cuda.memory._dump_snapshot, or a Chrome trace "
            "from torch.profiler; - is standard input. Several are the hosts of one run.\n\n"
            "In json, yaml and csv, sizes are whole bytes, and what the input cannot tell is null. The exit "
            "status is 0 when done, 1 when `check` fails or cannot tell, and 2 for bad usage or input.",
        .options = request_options,
        .option_count = request_option_count,
        .subcommands = commands,
        .subcommand_count = count,
    };
}

static void destroy_program(struct command_spec *program) {
    for (size_t i = 0; i < program->subcommand_count; i++) free((char *)program->subcommands[i].description);
    free((struct command_spec *)program->subcommands);
}

/* With no report named, a first word that is no file was most likely meant for one. */
static bool check_operands(const struct report *report, const struct arguments *arguments, struct error *error) {
    if (!arguments->operands.count)
        return report->trace_optional ||
               error_set(error, "name a trace, as in `memreport %s trace.zst`; --help lists the reports", report->name);
    const char *first = arguments->operands.items[0];
    if (arguments->subcommand || strpbrk(first, "./-") || !access(first, F_OK)) return true;
    struct buffer list = {0};
    ARRAY(const char *) names = {0};
    for (const struct report *const *known = reports; *known; known++) {
        *array_push(&names) = (*known)->name;
        buffer_print(&list, "%s%s", list.size ? ", " : "", (*known)->name);
    }
    const char *nearest = text_nearest(first, names.items, names.count);
    if (nearest)
        error_set(error, "no report or file '%s'; did you mean '%s'?", first, nearest);
    else
        error_set(error, "no report or file '%s'; the reports are %s", first, buffer_text(&list));
    array_clear(&names);
    buffer_clear(&list);
    return false;
}

static bool print(const struct document *document, struct request *request, struct output *output,
                  struct error *error) {
    struct terminal_traits terminal = program_terminal(output->stream);
    request->render.width = terminal.width;
    request->render.colour = terminal.colour;
    request->render.unicode = terminal.unicode;
    if (!render_document(document, &request->render, output->stream, error)) return false;
    if (format_is_for_people(request->render.format) && output->stream == stdout) return true;
    array_each (item, &document->items) {
        if (!item->table && item->kind == SENTENCE_WARNING) program_say("warning: %s", item->text);
    }
    return true;
}

static bool open_output(const struct report *report, const struct request *request, struct output *output,
                        struct error *error) {
    if (!output_open(output, report->writes_output ? NULL : request->output, error)) return false;
    /* A file that goes to standard output leaves the words about it to standard error. */
    if (report->writes_output && (request->output ? !strcmp(request->output, "-") : !report->output_optional))
        output->stream = stderr;
    return true;
}

static int answer(const struct arguments *arguments, struct error *error) {
    const struct report *report = report_find(arguments->subcommand ? arguments->subcommand->name : "summary");
    struct progress progress = {0};
    struct request request = request_default(NULL);
    request.paths = arguments->operands.items;
    request.path_count = arguments->operands.count;
    request.progress = &progress;
    if (report->prefers_markdown) request.render.format = FORMAT_MARKDOWN;
    struct output output;
    /* The options are read once before the trace is, so that a slip is not found only after a long import. */
    if (!check_operands(report, arguments, error) || !request_read(&request, arguments, error) ||
        !open_output(report, &request, &output, error))
        return STATUS_BAD_INPUT;

    struct document document = {0};
    struct progress_bar *bar = progress_bar_start("Reading", &progress);
    bool done = true;
    if (request.path_count && !report->opens_traces) {
        done = (request.run = run_open(request.paths, request.path_count, &progress, error));
        progress.done = progress.total = 0;
    }
    done = done && request_read(&request, arguments, error) && report_run(report, &request, &document, error);
    progress_bar_stop(bar);
    done = done && print(&document, &request, &output, error) && output_commit(&output, error);
    output_discard(&output);
    int status = document.failed ? STATUS_CHECK_FAILED : STATUS_DONE;
    document_clear(&document);
    run_close(request.run);
    return done ? status : STATUS_BAD_INPUT;
}

int main(int count, char **words) {
    program_start("memreport", STATUS_BAD_INPUT);
    struct command_spec program = create_program();
    struct arguments arguments = {0};
    struct error error;
    int status = STATUS_BAD_INPUT;
    if (arguments_parse(&program, count, words, &arguments, &error))
        status = arguments_answer(&program, &arguments, stdout) ? STATUS_DONE : answer(&arguments, &error);
    if (status == STATUS_BAD_INPUT) program_fail(&error);
    arguments_clear(&arguments);
    destroy_program(&program);
    return status;
}
