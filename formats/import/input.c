#include "formats/import/input.h"

#include "formats/base/buffer.h"
#include "formats/base/file.h"
#include "formats/import/dumps.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct importer {
    bool (*recognise)(const uint8_t *bytes, size_t size);
    bool (*import)(struct source *source, struct trace_writer *writer, struct error *error);
    const char *name;
} importers[] = {
#define IMPORTER(...) {__VA_ARGS__},
    ALL_IMPORTERS};

/* Lists what can be read, between the two texts. */
static bool expect(struct error *error, const char *before, const char *after) {
    struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        buffer_print(&names, "%s%s", i + 1 < COUNT_OF(importers) ? ", " : " or ", importers[i].name);
    error_set(error, "%s a memcap trace%s%s", before, buffer_text(&names), after);
    buffer_clear(&names);
    return false;
}

static bool copy_trace(struct source *source, int scratch, struct error *error) {
    for (; source_fill(source, 1); source->next = source->end)
        if (!file_write_all(scratch, source->next, source_left(source)))
            return error_set(error, "cannot write a scratch file: %s; set TMPDIR", strerror(errno));
    /* The reader finds for itself where a damaged trace stops. */
    const struct error *failure = source_failure(source);
    return !failure || source_is_damaged(source) || error_set(error, "%s", failure->message);
}

static bool refuse(const struct source *source, struct error *error) {
    if (source_failure(source)) return error_set(error, "%s", source_failure(source)->message);
    if (!source_left(source)) return expect(error, "it is empty; expected", "");
    if (source_left(source) >= 4 && !memcmp(source->next, "PK\3\4", 4))
        return expect(error, "it is a zip archive (as torch.save writes, too); unzip it if it holds", "");
    return expect(error, "it is not", ", plain or compressed with gzip or zstd");
}

static bool convert(struct source *source, int scratch, struct error *error) {
    if (trace_recognise(source->next, source_left(source))) return copy_trace(source, scratch, error);
    const struct importer *importer = importers;
    while (!importer->recognise(source->next, source_left(source)))
        if (++importer == importers + COUNT_OF(importers)) return refuse(source, error);
    struct trace_writer *writer = trace_writer_create(scratch, &(struct trace_writer_options){.level = 1});
    bool done = importer->import(source, writer, error);
    return trace_writer_close(writer, done ? error : NULL) && done;
}

/* A descriptor of the input as a plain trace file, or -1. */
static int as_trace(int descriptor, struct progress *progress, struct error *error) {
    struct stat status;
    if (fstat(descriptor, &status)) return error_set(error, "%s", strerror(errno)), -1;
    if (S_ISDIR(status.st_mode)) return expect(error, "it is a directory; name", ""), -1;
    if (isatty(descriptor)) return expect(error, "it is a terminal; pipe in", ""), -1;
    uint8_t header[TRACE_HEADER_SIZE];
    if (S_ISREG(status.st_mode) && file_read_at(descriptor, header, sizeof header, 0) &&
        trace_recognise(header, sizeof header))
        return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);

    if (S_ISREG(status.st_mode)) progress_expect(progress, (uint64_t)status.st_size);
    int scratch = file_scratch(error);
    if (scratch < 0) return -1;
    struct source *source = source_open(descriptor, progress);
    bool done = convert(source, scratch, error);
    source_close(source);
    if (done) return scratch;
    close(scratch);
    return -1;
}

static struct trace_reader *open_descriptor(int descriptor, struct progress *progress, struct error *error) {
    file_note_input(descriptor);
    error_set(error, "too many files are open");
    int trace = as_trace(descriptor, progress, error);
    return trace < 0 ? NULL : trace_reader_open(trace, error);
}

struct trace_reader *input_open(const char *path, struct progress *progress, struct error *error) {
    bool is_standard = !strcmp(path, "-");
    int descriptor = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    struct trace_reader *reader = NULL;
    if (descriptor >= 0)
        reader = open_descriptor(descriptor, progress, error);
    else if (errno == ENOENT)
        expect(error, "No such file or directory; name", "");
    else
        error_set(error, "%s", strerror(errno));
    if (descriptor >= 0 && !is_standard) close(descriptor);
    if (!reader) error_prefix(error, "%s", is_standard ? "standard input" : path);
    return reader;
}
