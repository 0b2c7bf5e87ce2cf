#include "analyze/export/destination.h"

#include "formats/base/text.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

enum { PIECE_BYTES = 64 << 10, GZIP_WINDOW = 16 + MAX_WBITS, GZIP_LEVEL = 4, GZIP_MEMORY = 8 };
enum { FEW_EVENTS = 1 << 20, THOROUGH_LEVEL = 15, BRISK_LEVEL = 7 };

static bool put(struct destination *destination, const void *bytes, size_t size) {
    destination->size += size;
    return fwrite(bytes, 1, size, destination->output.stream) == size;
}

static bool put_deflated(struct destination *destination, const char *bytes, size_t size, int flush) {
    z_stream *deflater = destination->deflater;
    uint8_t piece[PIECE_BYTES];
    deflater->next_in = (Bytef *)bytes;
    deflater->avail_in = (uInt)size;
    do {
        deflater->next_out = piece;
        deflater->avail_out = sizeof piece;
        deflate(deflater, flush);
        if (!put(destination, piece, sizeof piece - deflater->avail_out)) return false;
    } while (!deflater->avail_out);
    return true;
}

static ssize_t take(void *cookie, const char *bytes, size_t size) {
    struct destination *destination = cookie;
    bool done =
        destination->deflater ? put_deflated(destination, bytes, size, Z_NO_FLUSH) : put(destination, bytes, size);
    return done ? (ssize_t)size : 0;
}

bool destination_open(struct destination *destination, const struct request *request, struct error *error) {
    const char *path = request->output && strcmp(request->output, "-") != 0 ? request->output : NULL;
    *destination = (struct destination){
        .name = path ? path : "standard output", .is_gzipped = path && text_ends_with(path, ".gz"), .scratch = -1};
    if (!path && isatty(STDOUT_FILENO)) return error_set(error, "name the file to write, with -o FILE");
    if (path && text_ends_with(path, ".zip"))
        return error_set(error, "%s: zip is not written; end the name in .gz", path);
    if (!output_open(&destination->output, path, error)) return false;
    bool ready = true;
    if (destination->is_gzipped) {
        destination->deflater = memory_zeroed(1, sizeof(z_stream));
        ready = deflateInit2(destination->deflater, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY,
                             Z_DEFAULT_STRATEGY) == Z_OK;
    }
    if (ready && (destination->stream = fopencookie(destination, "w", (cookie_io_functions_t){.write = take})))
        return true;
    error_set(error, "cannot write %s: %s", destination->name, strerror(ENOMEM));
    return destination_close(destination, false, error);
}

struct trace_writer *destination_writer(struct destination *destination, uint64_t events, struct error *error) {
    struct trace_writer_options options = {.level = events < FEW_EVENTS ? THOROUGH_LEVEL : BRISK_LEVEL};
    if (destination->scratch >= 0) close(destination->scratch);
    destination->scratch = file_scratch(error);
    return destination->scratch < 0 ? NULL : trace_writer_create(destination->scratch, &options);
}

static bool put_scratch(struct destination *destination, struct error *error) {
    char piece[PIECE_BYTES];
    for (off_t offset = 0;;) {
        ssize_t got = pread(destination->scratch, piece, sizeof piece, offset);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return error_set(error, "cannot read a scratch file: %s", strerror(errno));
        if (!got || fwrite(piece, 1, (size_t)got, destination->stream) != (size_t)got) return true; /* closing tells */
        offset += got;
    }
}

bool destination_close(struct destination *destination, bool done, struct error *error) {
    if (destination->scratch >= 0) {
        done = done && put_scratch(destination, error);
        close(destination->scratch);
    }
    if (destination->stream) fclose(destination->stream);
    if (destination->deflater) {
        if (done) put_deflated(destination, NULL, 0, Z_FINISH);
        deflateEnd(destination->deflater);
        free(destination->deflater);
    }
    destination->stream = destination->deflater = NULL;
    done = done && output_commit(&destination->output, error);
    output_discard(&destination->output);
    return done;
}
