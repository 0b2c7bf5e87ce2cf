#include "capture/launcher/session.h"
#include "formats/base/text.h"
#include "formats/cli/program.h"

#include <fcntl.h>
#include <unistd.h>

static const struct option_spec option_specs[] = {
    {"output", 'o', "FILE",
     "Write the trace here (trace.zst); %h is the host, %r the launcher's rank, %p memcap's pid"},
    {"force", 0, NULL, "Replace an existing FILE, instead of moving it to the first free trace.N.zst"},
    {"config", 'c', "CONFIG", "Profile the functions that this YAML file names"},
    {"set", 0, "KEY=VALUE", "Set one key of the configuration, as in schedule.max_iter=5; may be repeated"},
    {"quiet", 'q', NULL, "Print only warnings and errors"},
    {"serve", 0, "PID", "Run no command, and record this process when it asks; memcap.record() uses it"},
};

static const struct command_spec program = {
    .name = "memcap",
    .usage = "[-o FILE] [-c CONFIG.yaml] [--set KEY=VALUE]... [-q] [--] COMMAND [ARG...]",
    .about = "Record the memory of a PyTorch job",
    .description =
        "Runs COMMAND unchanged, and records every tensor allocation of every process that it starts on this host. "
        "The trace survives a crash or SIGKILL of the job. Read it with memreport or memview.\n\n"
        "    memcap -- python train.py\n"
        "    memcap -o run.%h.zst -- torchrun --nproc-per-node 8 train.py\n\n"
        "COMMAND keeps its standard streams, terminal and signals. memcap writes only to standard error, and exits "
        "with COMMAND's status: 128 + N for signal N, 126 if it cannot be run, 127 if it is not found, and 125 for a "
        "failure of memcap's own.",
    .options = option_specs,
    .option_count = COUNT_OF(option_specs),
    .stops_at_operand = true,
};

/* Or the trace could be opened as descriptor 2, and get our messages. The command still finds them closed. */
static void fill_closed_streams(void) {
    int descriptor;
    while ((descriptor = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && descriptor <= STDERR_FILENO) continue;
    if (descriptor >= 0) close(descriptor);
}

static bool read_target(const struct arguments *arguments, struct session_options *options, struct error *error) {
    const char *served = arguments_value(arguments, "serve");
    int64_t pid = 0;
    if (served && (!text_to_integer(served, &pid) || pid <= 0 || pid > INT_MAX || arguments->operands.count))
        return error_set(error, "--serve takes a process id, and no command");
    if (!served && !arguments->operands.count)
        return error_set(error, "no command to run; try: memcap -- python train.py");
    options->served = (pid_t)pid;
    if (served) return true;
    char **words = memory_zeroed(arguments->operands.count + 1, sizeof *words);
    memcpy((void *)words, (const void *)arguments->operands.items, arguments->operands.count * sizeof *words);
    options->words = words;
    return true;
}

static int run(const struct arguments *arguments, char **own_words) {
    const char *output = arguments_value(arguments, "output");
    struct session_options options = {
        .output = output ? output : "trace.zst",
        .force = arguments_value(arguments, "force"),
        .quiet = arguments_value(arguments, "quiet"),
        .own_words = own_words,
        .sampling = {.interval = 1},
    };
    struct error error;
    int status = read_target(arguments, &options, &error) ? session_run(&options) : program_fail(&error);
    free((void *)options.words);
    return status;
}

int main(int count, char **words) {
    fill_closed_streams();
    program_start(program.name, EXIT_OWN_FAILURE);
    struct arguments arguments = {0};
    struct error error;
    int status = 0;
    if (!arguments_parse(&program, count, words, &arguments, &error))
        status = program_fail(&error);
    else if (!arguments_answer(&program, &arguments, stdout))
        status = run(&arguments, words);
    arguments_clear(&arguments);
    return status;
}
