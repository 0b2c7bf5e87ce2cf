#include "formats/import/source.h"

#include "formats/base/memory.h"
#include "formats/import/limits.h"
#include "formats/trace/reader.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum coding { CODING_NONE, CODING_GZIP, CODING_ZSTD };

struct layer {
    struct source window;
    struct layer *below; /* NULL for the one that reads the descriptor */
    enum coding coding;
    int descriptor;
    struct progress *progress;
    z_stream gzip;
    ZSTD_DStream *zstd;
    uint64_t produced;
    bool in_frame, ended, failed, damaged;
    struct error failure;
    uint8_t bytes[SOURCE_WINDOW];
};

static size_t fail(struct layer *layer, bool damaged, const char *what, const char *detail) {
    layer->ended = layer->failed = true;
    layer->damaged = damaged;
    error_set(&layer->failure, "%s%s", what, detail);
    return 0;
}

static size_t read_descriptor(struct layer *layer, uint8_t *bytes, size_t room) {
    ssize_t got = read(layer->descriptor, bytes, room);
    if (got < 0) return errno == EINTR ? 0 : fail(layer, false, "", strerror(errno));
    layer->ended = !got;
    return progress_advance(layer->progress, (uint64_t)got) ? (size_t)got : fail(layer, false, "cancelled", "");
}

static size_t read_gzip(struct layer *layer, uint8_t *bytes, size_t room) {
    struct source *below = &layer->below->window;
    if (!layer->in_frame && source_left(below) && *below->next != 0x1f) { /* padding, which gzip ignores too */
        layer->ended = true;
        return 0;
    }
    z_stream *gzip = &layer->gzip;
    gzip->next_in = (Bytef *)below->next;
    gzip->avail_in = (uInt)source_left(below);
    gzip->next_out = bytes;
    gzip->avail_out = (uInt)room;
    int status = inflate(gzip, Z_NO_FLUSH);
    below->next = gzip->next_in;
    layer->in_frame = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(gzip);
    else if (status != Z_OK && status != Z_BUF_ERROR)
        fail(layer, true, "the gzip data is damaged: ", gzip->msg ? gzip->msg : "unknown fault");
    return room - gzip->avail_out;
}

static size_t read_zstd(struct layer *layer, uint8_t *bytes, size_t room) {
    struct source *below = &layer->below->window;
    ZSTD_inBuffer in = {below->next, source_left(below), 0};
    ZSTD_outBuffer out = {bytes, room, 0};
    size_t status = ZSTD_decompressStream(layer->zstd, &out, &in);
    below->next += in.pos;
    layer->in_frame = status != 0;
    if (ZSTD_isError(status)) fail(layer, true, "the zstd data cannot be read: ", ZSTD_getErrorName(status));
    return out.pos;
}

static bool is_past_ratio(const struct layer *layer) {
    const struct layer *file = layer;
    while (file->below) file = file->below;
    uint64_t taken = file->produced - source_left(&file->window);
    return layer->produced > LIMIT_INPUT_FREE_BYTES && layer->produced / LIMIT_INPUT_RATIO > taken;
}

static size_t decompress(struct layer *layer, uint8_t *bytes, size_t room) {
    if (is_past_ratio(layer)) {
        fail(layer, false, "", "");
        return error_set(&layer->failure, "it decompresses to over %d times its size, which is past our limit",
                         LIMIT_INPUT_RATIO);
    }
    bool has_input = source_fill(&layer->below->window, 1), was_in_frame = layer->in_frame;
    size_t made = 0;
    if (has_input || was_in_frame) made = (layer->coding == CODING_GZIP ? read_gzip : read_zstd)(layer, bytes, room);
    if (made || has_input) return made;
    layer->ended = true;
    if (layer->below->failed) return fail(layer, layer->below->damaged, "", layer->below->failure.message);
    return was_in_frame && layer->in_frame ? fail(layer, true, "the compressed data is cut short", "") : 0;
}

bool source_fill(struct source *source, size_t wanted) {
    struct layer *layer = (struct layer *)source;
    size_t size = source_left(source);
    if (size >= wanted) return true;
    memmove(layer->bytes, source->next, size);
    source->next = layer->bytes;
    while (size < wanted && size < SOURCE_WINDOW && !layer->ended) {
        size_t made = (layer->below ? decompress : read_descriptor)(layer, layer->bytes + size, SOURCE_WINDOW - size);
        layer->produced += made;
        size += made;
    }
    source->end = layer->bytes + size;
    return size >= wanted;
}

bool source_skip(struct source *source, uint64_t size) {
    while (size && source_fill(source, 1)) {
        size_t step = MINIMUM(size, source_left(source));
        source->next += step;
        size -= step;
    }
    return !size;
}

static enum coding coding_of(struct source *source) {
    source_fill(source, TRACE_HEADER_SIZE);
    const uint8_t *start = source->next;
    if (source_left(source) < 4 || trace_recognise(start, source_left(source))) return CODING_NONE;
    if (start[0] == 0x1f && start[1] == 0x8b) return CODING_GZIP;
    bool skippable = start[0] >> 4 == 5 && !memcmp(start + 1, "\x2a\x4d\x18", 3); /* as pzstd begins */
    return skippable || !memcmp(start, "\x28\xb5\x2f\xfd", 4) ? CODING_ZSTD : CODING_NONE;
}

static struct layer *add_layer(struct layer *below, enum coding coding) {
    enum { GZIP_WINDOW = 16 + MAX_WBITS };
    struct layer *layer = memory_resize(NULL, 1, sizeof *layer);
    memset(layer, 0, offsetof(struct layer, bytes));
    layer->window = (struct source){layer->bytes, layer->bytes};
    layer->below = below;
    layer->coding = coding;
    if ((coding == CODING_GZIP && inflateInit2(&layer->gzip, GZIP_WINDOW) != Z_OK) ||
        (coding == CODING_ZSTD && !(layer->zstd = ZSTD_createDStream())))
        fail(layer, false, "", strerror(ENOMEM));
    return layer;
}

struct source *source_open(int descriptor, struct progress *progress) {
    struct layer *layer = add_layer(NULL, CODING_NONE);
    layer->descriptor = descriptor;
    layer->progress = progress;
    enum coding coding;
    for (int depth = 0; (coding = coding_of(&layer->window)) != CODING_NONE; depth++) {
        layer = add_layer(layer, coding);
        if (depth < LIMIT_INPUT_LAYERS) continue;
        fail(layer, false, "", "");
        error_set(&layer->failure, "it is compressed over %d times, which is past our limit", LIMIT_INPUT_LAYERS);
    }
    return &layer->window;
}

void source_close(struct source *source) {
    for (struct layer *layer = (struct layer *)source, *below; layer; layer = below) {
        below = layer->below;
        if (layer->coding == CODING_GZIP) inflateEnd(&layer->gzip);
        ZSTD_freeDStream(layer->zstd);
        free(layer);
    }
}

const struct error *source_failure(const struct source *source) {
    const struct layer *layer = (const struct layer *)source;
    return layer->failed ? &layer->failure : NULL;
}

bool source_is_damaged(const struct source *source) { return ((const struct layer *)source)->damaged; }
