#include "formats/base/map.h"
#include "formats/trace/chunk_writer.h"
#include "tests/fuzz/harness.h"

/* An input that is no trace is descriptors, each with its payload in the clear. They are compressed and given true
 * checksums here, so that a change to any byte reaches the code that decodes it. */
static void pack(struct slice input, int file) {
    struct chunk_writer *writer = chunk_writer_create(file, -5, NULL, NULL);
    struct chunk chunk;
    struct chunk_totals totals[DEVICE_COUNT];
    while (chunk_decode(&input, &chunk, totals)) {
        size_t size = chunk.size < slice_left(&input) ? chunk.size : slice_left(&input);
        struct buffer payload = {(uint8_t *)slice_take(&input, size).next, size, size};
        if (size) chunk_writer_put(writer, chunk, totals, &payload, 0);
    }
    chunk_writer_close(writer, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    uint32_t version;
    if (size >= TRACE_HEADER_SIZE && trace_header_decode(bytes, &version))
        harness_fill_file("", bytes, size);
    else
        pack(slice_of(bytes, size), harness_empty_file());
    harness_report(map_hash(bytes, size));
    return 0;
}
