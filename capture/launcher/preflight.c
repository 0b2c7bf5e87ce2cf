#include "capture/launcher/preflight.h"

#include "capture/launcher/command.h"
#include "capture/launcher/installation.h"
#include "formats/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_own_hooks(const struct config *config) {
    for (size_t i = 0; i < CONFIG_KEY_COUNT; i++) {
        if (config_specs[i].type != CONFIG_HOOKS) continue;
        array_each (hook, &config->values[i].names.values) {
            if (!config_built_in_hook((*hook)->text)) return true;
        }
    }
    return false;
}

static char *interpreter_of(char *const *command) {
    while (*command && !command_is_python(*command)) command++;
    return *command ? memory_string(*command) : installation_program("python3");
}

/* Fills `answer` with the program's output. It stays empty if the program cannot be run. */
static void ask(const char *const *words, struct buffer *answer) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    bool started = !posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    for (ssize_t got = 1; got > 0 || (got < 0 && errno == EINTR);) {
        got = read(ends[0], buffer_room(answer, BUFSIZ), BUFSIZ);
        if (got > 0) answer->size += (size_t)got;
    }
    close(ends[0]);
    while (started && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
}

bool preflight_check_hooks(const struct config *config, char *const *command, struct error *error) {
    static const char mark[] = "memcap-hook-problem: "; /* the user's own start-up files may print too */
    if (!has_own_hooks(config)) return true;
    char *boot_folder = installation_boot_folder(error);
    if (!boot_folder) return false;
    char *script = text_format("%s/../_hooks/profiling/preflight.py", boot_folder), *json = config_json(config);
    char *python = interpreter_of(command);
    ARRAY(const char *) words = {0};
    *array_push(&words) = python;
    *array_push(&words) = script;
    *array_push(&words) = json;
    for (; *command; command++) *array_push(&words) = *command;
    *array_push(&words) = NULL;

    /* With no answer, the training process still warns of a hook that it cannot import. */
    struct buffer answer = {0};
    ask(words.items, &answer);
    const char *problem = strstr(buffer_text(&answer), mark);
    bool fine = !problem;
    if (problem) error_set(error, "%.*s", (int)strcspn(problem + strlen(mark), "\n"), problem + strlen(mark));
    buffer_clear(&answer);
    array_clear(&words);
    free(json);
    free(script);
    free(python);
    free(boot_folder);
    return fine;
}
