#include "tui/model/snippet.h"

#include "analyze/replay/stacks.h"
#include "formats/base/text.h"
#include "formats/cli/display.h"
#include "formats/event/facts.h"

#include <stdio.h>
#include <sys/stat.h>

enum { MOST_FILE_BYTES = 16 << 20, MOST_LINE_BYTES = 1024, TAB_WIDTH = 4 };

/* A trace can name any path, and opening a device or a pipe could block or act. */
static FILE *open_plain(const char *folder, size_t folder_length, const char *name, struct stat *status) {
    char *path = text_format("%.*s%s%s", (int)folder_length, folder, folder_length ? "/" : "", name);
    bool plain = !stat(path, status) && S_ISREG(status->st_mode) && status->st_size > 0;
    FILE *file = plain && status->st_size <= MOST_FILE_BYTES ? fopen(path, "re") : NULL;
    free(path);
    return file;
}

/* Where it was when recorded; or, for a trace that was copied from elsewhere, here or beside the trace. */
static FILE *open_source(const struct process *process, const char *path, struct stat *status) {
    const char *directory = *path == '/' ? NULL : catalog_fact(process->catalog, FACT_DIRECTORY);
    const char *short_path = stack_short_path(process, path), *slash = strrchr(process->path, '/');
    FILE *file = open_plain(directory ? directory : "", directory ? strlen(directory) : 0, path, status);
    if (!file) file = open_plain("", 0, short_path, status);
    if (!file && slash) file = open_plain(process->path, (size_t)(slash - process->path), short_path, status);
    return file;
}

static char *tidy(const char *line) {
    struct buffer text = {0};
    size_t length = strlen(line);
    while (length && strchr(" \t\r\n", line[length - 1])) length--;
    for (size_t i = 0; i < MINIMUM(length, MOST_LINE_BYTES); i++)
        line[i] == '\t' ? display_pad(&text, ' ', TAB_WIDTH) : buffer_append(&text, &line[i], 1);
    return buffer_text(&text);
}

static void unindent(struct snippet *snippet) {
    size_t shared = SIZE_MAX;
    array_each (line, &snippet->lines) {
        if (**line) shared = MINIMUM(shared, strspn(*line, " "));
    }
    array_each (line, &snippet->lines) {
        if (**line) memmove(*line, *line + shared, strlen(*line + shared) + 1);
    }
}

bool snippet_read(struct snippet *snippet, const struct process *process, uint32_t frame, uint32_t around) {
    struct source_line where = stack_frame_line(process, frame);
    struct stat status;
    FILE *file = where.file && where.line ? open_source(process, where.file, &status) : NULL;
    if (!file) return false;
    int64_t began = catalog_fact_integer(process->catalog, FACT_WALL_CLOCK, 0);
    *snippet = (struct snippet){.first = where.line - MINIMUM(where.line - 1, around),
                                .newer = began && status.st_mtime > began / 1000000 + 1};
    char *line = NULL;
    size_t capacity = 0;
    uint64_t number = 0;
    while (number < (uint64_t)where.line + around && getline(&line, &capacity, file) >= 0)
        if (++number >= snippet->first) *array_push(&snippet->lines) = tidy(line);
    free(line);
    fclose(file);
    unindent(snippet);
    if (number < where.line) snippet_clear(snippet);
    return number >= where.line;
}

void snippet_clear(struct snippet *snippet) {
    array_each (line, &snippet->lines) free(*line);
    array_clear(&snippet->lines);
}
