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

/* Every reader notes the file that it opened, from any thread. No output then replaces it, under any of its names. */
void file_note_input(int descriptor);
void file_note_input_path(const char *path);
/* False, with an error that says so, if `path` names an input. */
bool file_may_replace(const char *path, struct error *error);

/* "trace.2.zst" for "trace.zst". The caller frees it. */
char *file_numbered_name(const char *path, unsigned number);

struct output {
    FILE *stream;
    char *path, *temporary;
};

/* For a path that the user gave: it writes through a link, and into a pipe. NULL and "-" are standard output. */
bool output_open(struct output *output, const char *path, struct error *error);
/* For a name that we chose: whatever has it, a link too, is never written through. */
bool output_open_new(struct output *output, const char *path, struct error *error);

/* One of these three ends every output. A failed commit has discarded it. */
bool output_commit(struct output *output, struct error *error);
void output_discard(struct output *output);
/* After output_open_new(), and loses nothing. Where something else has the name, one of the two takes the first free
 * numbered name: the older if `takes_name`. A file with the same bytes counts as ours. Returns where ours is, which
 * the caller frees, or NULL. */
char *output_commit_beside(struct output *output, bool takes_name, struct error *error);
