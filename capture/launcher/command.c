#include "capture/launcher/command.h"

#include "formats/base/memory.h"
#include "formats/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int explain_failure(const char *name, int cause, struct error *error) {
    if (text_ends_with(name, ".py") && !access(name, R_OK))
        error_set(error, "cannot run %s by itself; try: memcap -- python %s", name, name);
    else if (cause == ENOENT && !strchr(name, '/'))
        error_set(error, "%s: command not found", name);
    else
        error_set(error, "cannot run %s: %s", name, strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int obstacle_to_running(const char *path) {
    struct stat status;
    if (stat(path, &status) || access(path, X_OK)) return errno;
    return S_ISREG(status.st_mode) ? 0 : EACCES;
}

static int search_path(const char *name) {
    const char *variable = getenv("PATH");
    char *folders = memory_string(variable ? variable : "/bin:/usr/bin"), *rest = folders;
    int cause = ENOENT;
    for (const char *folder; cause && (folder = strsep(&rest, ":"));) {
        char *path = text_format("%s/%s", *folder ? folder : ".", name);
        int obstacle = obstacle_to_running(path);
        if (!obstacle || (obstacle == EACCES && !access(path, F_OK))) cause = obstacle;
        free(path);
    }
    free(folders);
    return cause;
}

int command_check(const char *name, struct error *error) {
    int cause = strchr(name, '/') || !*name ? obstacle_to_running(name) : search_path(name);
    return cause ? explain_failure(name, cause, error) : 0;
}

int command_become(char *const *words, struct error *error) {
    execvp(words[0], words);
    return explain_failure(words[0], errno, error);
}

int command_start(struct command *command, char *const *words, const struct inheritance *inheritance, int output,
                  struct error *error) {
    int ends[2], cause = 0;
    pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (pid < 0) {
        error_set(error, "cannot start %s: %s", words[0], strerror(errno));
        return EXIT_OWN_FAILURE;
    }
    if (!pid) {
        if (output >= 0) dup2(output, STDOUT_FILENO);
        if (inheritance->ignores_children) signal(SIGCHLD, SIG_IGN);
        sigprocmask(SIG_SETMASK, &inheritance->blocked, NULL);
        execvp(words[0], words);
        cause = errno;
        _exit(write(ends[1], &cause, sizeof cause) > 0 ? EXIT_NOT_FOUND : EXIT_OWN_FAILURE);
    }
    close(ends[1]);
    bool failed = read(ends[0], &cause, sizeof cause) > 0;
    close(ends[0]);
    if (!failed) {
        *command = (struct command){.pid = pid};
        return 0;
    }
    waitpid(pid, NULL, 0);
    return explain_failure(words[0], cause, error);
}

int command_ending_of(int wait_status) {
    return WIFSIGNALED(wait_status) ? -WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void command_reap(struct command *command) {
    int status;
    /* As a container's first process, memcap inherits every orphan. */
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != command->pid) continue;
        command->is_stopped = WIFSTOPPED(status);
        command->has_ended = WIFEXITED(status) || WIFSIGNALED(status);
        if (command->has_ended) command->ending = command_ending_of(status);
    }
}

int command_status(const struct command *command) {
    return command->ending < 0 ? EXIT_BY_SIGNAL - command->ending : command->ending;
}

bool command_is_python(const char *word) {
    const char *name = basename(word);
    return text_starts_with(name, "python") && !name[6 + strspn(name + 6, "0123456789.t")];
}

void command_append_word(struct buffer *line, const char *word) {
    bool is_plain = *word;
    for (const char *next = word; *next; next++)
        is_plain &= isalnum((unsigned char)*next) || strchr("%+,-./:=@_", *next);
    buffer_print(line, "%s%s", line->size ? " " : "", is_plain ? "" : "'");
    for (const char *next = word; *next; next++) {
        if (*next == '\'')
            buffer_print(line, "'\\''");
        else
            buffer_append(line, next, 1);
    }
    if (!is_plain) buffer_print(line, "'");
}
