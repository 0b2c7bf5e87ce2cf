#include "formats/trace/chunk_writer.h"

#include "formats/base/file.h"
#include "formats/base/limits.h"
#include "formats/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

enum { INDEX_BYTES = 256 << 10 }; /* written in pieces, so that memory stays flat however long the run */

struct chunk_writer {
    int descriptor;
    chunk_sink *sink;
    void *owner;
    ZSTD_CCtx *compressor;
    uint64_t size, last_index;
    struct buffer stored, framed, index;
    bool failed;
    struct error failure;
};

static void write_framed(struct chunk_writer *writer) {
    if (writer->failed) return;
    if (writer->sink ? writer->sink(writer->owner, writer->framed.bytes, writer->framed.size)
                     : file_write_all(writer->descriptor, writer->framed.bytes, writer->framed.size)) {
        writer->size += writer->framed.size;
        return;
    }
    writer->failed = true;
    error_set(&writer->failure, "cannot write the trace: %s", strerror(errno));
    /* Where this fails too, readers still stop at the torn chunk. */
    if (writer->sink || ftruncate(writer->descriptor, (off_t)writer->size)) return;
}

struct chunk_writer *chunk_writer_create(int descriptor, int level, chunk_sink *sink, void *owner) {
    struct chunk_writer *writer = memory_zeroed(1, sizeof *writer);
    writer->descriptor = descriptor;
    writer->sink = sink;
    writer->owner = owner;
    writer->compressor = ZSTD_createCCtx();
    if (!writer->compressor) {
        writer->failed = true;
        error_set(&writer->failure, "no memory for compression");
        return writer;
    }
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
    trace_header_encode(&writer->framed);
    write_framed(writer);
    return writer;
}

static bool compress(struct chunk_writer *writer, const struct buffer *payload, size_t split) {
    size_t room = ZSTD_compressBound(payload->size) + 1024;
    writer->stored.size = 0;
    ZSTD_outBuffer out = {buffer_room(&writer->stored, room), room, 0};
    ZSTD_inBuffer in = {payload->bytes, split, 0};
    ZSTD_CCtx_setPledgedSrcSize(writer->compressor, payload->size);
    if (split && ZSTD_compressStream2(writer->compressor, &out, &in, ZSTD_e_flush)) return false;
    in.size = payload->size;
    if (ZSTD_compressStream2(writer->compressor, &out, &in, ZSTD_e_end)) return false;
    writer->stored.size = out.pos;
    return true;
}

static void put_chunk(struct chunk_writer *writer, struct chunk chunk, const struct chunk_totals *totals,
                      const struct buffer *payload, size_t split) {
    if (writer->failed) return;
    if (payload->size > LIMIT_CHUNK_BYTES || !compress(writer, payload, split)) {
        writer->failed = true;
        error_set(&writer->failure, "cannot compress a chunk of %zu bytes", payload->size);
        return;
    }
    chunk.size = payload->size;
    chunk.stored_size = writer->stored.size;
    writer->framed.size = 0;
    chunk_encode(&chunk, totals, &writer->framed);
    if (chunk.kind != CHUNK_INDEX) {
        buffer_put_number(&writer->index, writer->size + writer->framed.size);
        buffer_append(&writer->index, writer->framed.bytes, writer->framed.size);
    }
    buffer_append(&writer->framed, writer->stored.bytes, writer->stored.size);
    write_framed(writer);
}

static void put_index(struct chunk_writer *writer) {
    struct chunk chunk = {.kind = CHUNK_INDEX, .position = writer->last_index};
    writer->last_index = writer->size;
    put_chunk(writer, chunk, NULL, &writer->index, 0);
    writer->index.size = 0;
}

void chunk_writer_put(struct chunk_writer *writer, struct chunk chunk, const struct chunk_totals *totals,
                      const struct buffer *payload, size_t split) {
    put_chunk(writer, chunk, totals, payload, split);
    if (writer->index.size >= INDEX_BYTES) put_index(writer);
}

const struct error *chunk_writer_failure(const struct chunk_writer *writer) {
    return writer->failed ? &writer->failure : NULL;
}

uint64_t chunk_writer_size(const struct chunk_writer *writer) { return writer->size; }

bool chunk_writer_close(struct chunk_writer *writer, struct error *error) {
    put_index(writer);
    writer->framed.size = 0;
    trace_trailer_encode(writer->last_index, &writer->framed);
    write_framed(writer);
    bool done = !writer->failed || error_set(error, "%s", writer->failure.message);
    ZSTD_freeCCtx(writer->compressor);
    buffer_clear(&writer->stored);
    buffer_clear(&writer->framed);
    buffer_clear(&writer->index);
    free(writer);
    return done;
}
