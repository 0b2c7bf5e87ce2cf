/* The importers of PyTorch's own dumps. Each reads the source to its end, and adds processes to the writer. */
#pragma once

#include "formats/import/source.h"
#include "formats/trace/writer.h"

/* A pickle from torch.cuda.memory._dump_snapshot(). */
bool snapshot_import(struct source *source, struct trace_writer *writer, struct error *error);

/* Whether these bytes start a JSON object or array. */
bool profiler_recognise(const uint8_t *bytes, size_t size);
/* A Chrome trace from torch.profiler. */
bool profiler_import(struct source *source, struct trace_writer *writer, struct error *error);
