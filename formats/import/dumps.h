/* The importers of other tools' files. */
#pragma once

#include "formats/import/source.h"
#include "formats/trace/writer.h"

/* In the order in which they are tried. A line has a function that knows the format by its first bytes; one that reads
 * the source to its end, and adds processes to the writer; and what errors call the format. */
#define ALL_IMPORTERS                                                                                                  \
    IMPORTER(pickle_recognise, snapshot_import, "a PyTorch memory snapshot (pickle)")                                  \
    IMPORTER(profiler_recognise, profiler_import, "a torch.profiler trace (JSON)")

#define IMPORTER(recognise, import, name)                                                                              \
    bool recognise(const uint8_t *bytes, size_t size);                                                                 \
    bool import(struct source *source, struct trace_writer *writer, struct error *error);
ALL_IMPORTERS
#undef IMPORTER
