#include "capture/launcher/preflight.h"
#include "capture/launcher/session.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/cli/program.h"
#include "formats/config/config.h"

#include <fcntl.h>
#include <malloc.h>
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

/* What the command reads is not known, so any file that it names counts, as in `train.py` or `--config=job.yaml`. */
static void note_inputs(char *const *words) {
    file_note_input(STDIN_FILENO);
    for (; *words; words++) {
        file_note_input_path(*words);
        if (strchr(*words, '=')) file_note_input_path(strchr(*words, '=') + 1);
    }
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
    note_inputs(words);
    return true;
}

static bool read_config(const struct arguments *arguments, struct config *config, struct error *error) {
    array_each (option, &arguments->options) {
        if (!strcmp(option->name, "config") && !config_load(config, option->value, error)) return false;
    }
    array_each (option, &arguments->options) {
        if (!strcmp(option->name, "set") && !config_set(config, option->value, error)) return false;
    }
    return config_finish(config, error);
}

static int run_unrecorded(const struct session_options *options) {
    program_say("the configuration has enabled: false, so nothing is recorded");
    if (!options->words) {
        session_answer("disabled", "", "", "");
        return 0;
    }
    struct error error;
    int status = command_become(options->words, &error);
    program_say("%s", error.message);
    return status;
}

static int run_configured(struct session_options *options, const struct config *config) {
    if (!config->values[CONFIG_ENABLED].boolean) return run_unrecorded(options);
    struct error error;
    if (config->given && options->words && !preflight_check_hooks(config, options->words, &error))
        return program_fail(&error);
    char *configuration = config->given ? config_json(config) : NULL;
    options->configuration = configuration;
    options->save_folder = config->values[CONFIG_SAVE_DIR].text;
    options->sampling.interval = config->values[CONFIG_PING_INTERVAL].number;
    options->sampling.only_once = config->values[CONFIG_ONLY_LOG_ONCE].boolean;
    int status = session_run(options);
    free(configuration);
    return status;
}

static int run(const struct arguments *arguments, char **own_words) {
    const char *output = arguments_value(arguments, "output");
    struct session_options options = {
        .output = output ? output : "trace.zst",
        .force = arguments_value(arguments, "force"),
        .quiet = arguments_value(arguments, "quiet"),
        .own_words = own_words,
    };
    struct config config = {0};
    struct error error;
    int status = EXIT_OWN_FAILURE;
    if (read_target(arguments, &options, &error) && read_config(arguments, &config, &error))
        status = run_configured(&options, &config);
    else if (options.served)
        session_answer("invalid", error.message, "", "");
    else
        program_fail(&error);
    config_clear(&config);
    free((void *)options.words);
    return status;
}

/* zstd frees and remakes its megabytes of workspace now and then. Once glibc has seen so large a block freed, it
 * would take the next from the heap, and keep the holes that they leave there. */
static void keep_large_blocks_off_the_heap(void) {
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
}

int main(int count, char **words) {
    keep_large_blocks_off_the_heap();
    fill_closed_streams();
    program_start(program.name, EXIT_OWN_FAILURE);
    struct buffer description = {0};
    buffer_print(&description, "%s\n\n", program.description);
    config_describe(&description);
    struct command_spec described = program;
    described.description = buffer_text(&description);

    struct arguments arguments = {0};
    struct error error;
    int status = 0;
    if (!arguments_parse(&described, count, words, &arguments, &error))
        status = program_fail(&error);
    else if (!arguments_answer(&described, &arguments, stdout))
        status = run(&arguments, words);
    arguments_clear(&arguments);
    buffer_clear(&description);
    return status;
}
