/* Whole reads and writes, scratch files, and output that appears whole or not at all. */
#pragma once

#include "formats/base/error.h"

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Both retry until done. They return false with errno set; at the end of the file, errno is 0. */
bool file_write_all(int descriptor, const void *bytes, size_t size);
bool file_read_at(int descriptor, void *bytes, size_t size, uint64_t offset);

/* A nameless file under TMPDIR, open for reading and writing, or -1. */
int file_scratch(struct error *error);

struct output {
    FILE *stream;
    char *path, *temporary;
};

/* NULL and "-" are standard output. Refuses a path that is one of `inputs` under any name. */
bool output_open(struct output *output, const char *path, const char *const *inputs, size_t input_count,
                 struct error *error);
/* One of these two ends every output. A failed commit has discarded it. */
bool output_commit(struct output *output, struct error *error);
void output_discard(struct output *output);
